package agent

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// runRefusingSrun runs a site's program inside a job's step, and stops it if it calls srun. That would wait for the CPUs which
// our own step holds, or with --overlap run on other nodes, and neither says anything about this one.
func runRefusingSrun(ctx context.Context, task payload.Task, node payload.Node, policyLog string) []results.Result {
	const message = "it calls srun, itself or through mpirun, while every node of the job runs it. " +
		"For a job of its own, its command must have the word srun, if only in a comment, and the check must not have each_node"
	job := os.Getenv("SLURM_JOB_ID")
	if job == "" {
		return runTask(ctx, task, node, policyLog)
	}
	ctx, stop := context.WithCancel(ctx)
	hasStray := func() bool {
		return slices.ContainsFunc(descendantsOf("self"), func(pid string) bool { return isStraySrun(pid, job, node.Place) })
	}
	wasCalled := make(chan bool)
	watch := watchProgram("srun")
	go func() {
		isSeen := watch.await(ctx, hasStray)
		stop()
		wasCalled <- isSeen
	}()
	found := runTask(ctx, task, node, policyLog)
	stop()
	if !<-wasCalled {
		return found
	}
	result := fault.Result(fault.Unknown(results.ReasonUntested, "", message))
	result.Notes.Set(results.NoteLauncher, "srun")
	return []results.Result{result}
}

func descendantsOf(pid string) (descendants []string) {
	threads, _ := os.ReadDir(filepath.Join("/proc", pid, "task")) // it may have just ended
	for _, thread := range threads {
		for child := range strings.FieldsSeq(readOfProcess(pid, "task/"+thread.Name()+"/children")) {
			descendants = append(descendants, child)
			descendants = append(descendants, descendantsOf(child)...)
		}
	}
	return descendants
}

// isStraySrun reports whether the process is an srun that starts a step of the job, other than an overlapping one on this node alone.
func isStraySrun(pid, job string, place payload.Place) bool {
	if readOfProcess(pid, "comm") != "srun\n" {
		return false
	}
	words := strings.Split(readOfProcess(pid, "cmdline")+readOfProcess(pid, "environ"), "\x00")
	has := func(wanted ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(wanted, word) })
	}
	staysHere := place.Nodes == 1 || has(place.Node, "-w"+place.Node, "--nodelist="+place.Node)
	overlaps := has("--overlap", "SLURM_OVERLAP=1")
	onlyPrints := len(words) > 1 && slices.Contains([]string{"--version", "-V", "--help", "-h", "--usage"}, words[1])
	return has("SLURM_JOB_ID="+job) && !onlyPrints && (!overlaps || !staysHere)
}

func readOfProcess(pid, name string) string {
	text, _ := os.ReadFile(filepath.Join("/proc", pid, name)) // it may have just ended
	return string(text)
}
