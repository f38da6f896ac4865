package agent

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

// An MPI test is the one payload that the agent does not run on each node. It is built on the login node
// before the submit, and the job's script starts it once, through the site's MPI launcher.

// launchesMPI reports whether the task is an MPI test in a job that is wide enough for one.
func (j *Job) launchesMPI(task payload.Task) bool { return task.UsesMPI() && j.Nodes > 1 }

func mpiFilesOf(folder string, task int) payload.MPIFiles {
	return payload.MPIFiles(filepath.Join(folder, fmt.Sprint("mpi.", task)))
}

// buildMPI compiles the job's MPI tests. For each task that cannot be built, it returns why.
func (f *jobFolder) buildMPI(ctx context.Context, env environment) map[int]string {
	unbuilt := map[int]string{}
	for i, task := range f.job.Tasks {
		if !f.job.launchesMPI(task) {
			continue
		}
		err := task.Fabric.BuildMPI(ctx, mpiFilesOf(f.path, i), task.Limit, f.dialect.Node, f.askedGPUs(), env)
		if err != nil {
			unbuilt[i] = err.Error()
		}
	}
	return unbuilt
}

// mpiCommands returns the shell commands with which the job's script starts its MPI tests.
func (f *jobFolder) mpiCommands() []string {
	var commands []string
	for i, task := range f.job.Tasks {
		if f.job.launchesMPI(task) {
			command := fmt.Sprintf(`"$agent" agent mpi "$folder" %d "%s"`, i, f.dialect.Nodes)
			if task.Fabric.Launcher == f.dialect.MPILauncher || task.Fabric.Launcher == f.dialect.PairLauncher {
				command = f.dialect.MPISetup + command
			}
			commands = append(commands, command)
		}
	}
	return commands
}

// RunMPI launches the MPI program of one task from the job's first node.
// Allocated is a host list of the job's nodes, in the order of their ranks.
func RunMPI(folder string, taskIndex int, allocated string, out io.Writer) error {
	order, err := readOrder(folder)
	if err != nil {
		return err
	}
	if taskIndex < 0 || taskIndex >= len(order.Tasks) || !order.Tasks[taskIndex].UsesMPI() {
		return fmt.Errorf("task %d of the job in %s is no MPI test", taskIndex, folder)
	}
	report := Report{Task: &taskIndex}
	if why, unbuilt := order.Unbuilt[taskIndex]; unbuilt {
		failure := fault.Unknown(results.ReasonAgent, results.PhaseSubmit, why)
		report.Results = []results.Result{fault.Result(failure)}
		return WriteReport(out, order.Token, report)
	}
	task := order.Tasks[taskIndex]
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	clock := process.StartClock(ctx)
	links := task.Fabric.RunMPI(ctx, mpiFilesOf(folder, taskIndex), task.Limit, mpiNodes(order.Nodes, order.NodeList, allocated))
	_, suspended := clock.Read()
	report.Results = task.Discount(links, suspended)
	return WriteReport(out, order.Token, report)
}

// mpiNodes returns the job's nodes in the order in which they were requested, each with the rank that it will get.
// Unless both host lists name the same nodes, they are in the order of their ranks.
func mpiNodes(count int, requestedList, allocatedList string) []payload.MPINode {
	requested, _ := hostlist.Expand(requestedList) // a list that cannot be read names no node
	allocated, _ := hostlist.Expand(allocatedList)
	sameNodes := len(requested) == count && hostlist.Fold(requested) == hostlist.Fold(allocated)
	nodes := make([]payload.MPINode, count)
	for i := range nodes {
		nodes[i].Rank = i
		if sameNodes {
			nodes[i].Rank = slices.Index(allocated, requested[i])
		}
		if len(allocated) == count {
			nodes[i].Name = allocated[nodes[i].Rank]
		}
	}
	return nodes
}
