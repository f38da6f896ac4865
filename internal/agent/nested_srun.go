package agent

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

// runRefusingSrun runs a site's program inside a job's step, and stops it if it calls srun. That would wait until the timeout
// for the CPUs that our own step holds, which is no fault of the node.
func runRefusingSrun(ctx context.Context, task payload.Task, node payload.Node, policyLog string) []results.Result {
	const message = "it calls srun, which cannot run inside the step that tests each node. " +
		"Write the word srun in its command, if only in a comment, and leave out each_node. It then keeps to a job of its own"
	ctx, stop := context.WithCancel(ctx)
	wasCalled := make(chan bool)
	go func() {
		isWaiting := awaitNestedSrun(ctx)
		stop()
		wasCalled <- isWaiting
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

// awaitNestedSrun reports false if ctx ends first. An srun must be seen twice, since one that only prints its version does no harm.
func awaitNestedSrun(ctx context.Context) bool {
	job := os.Getenv("SLURM_JOB_ID")
	var seen []string
	for job != "" && process.Pause(ctx, time.Second) {
		waiting := slices.DeleteFunc(descendantsOf("self"), func(pid string) bool { return !wantsCPUsOf(job, pid) })
		if slices.ContainsFunc(waiting, func(pid string) bool { return slices.Contains(seen, pid) }) {
			return true
		}
		seen = waiting
	}
	return false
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

// wantsCPUsOf reports whether the process is an srun that asks the job for CPUs of its own.
func wantsCPUsOf(job, pid string) bool {
	if readOfProcess(pid, "comm") != "srun\n" {
		return false
	}
	words := strings.Split(readOfProcess(pid, "cmdline")+readOfProcess(pid, "environ"), "\x00")
	needsNone := func(word string) bool {
		name, _, _ := strings.Cut(word, "=")
		return slices.Contains([]string{"--overlap", "SLURM_OVERLAP", "--external-launcher", "--jobid"}, name)
	}
	return slices.Contains(words, "SLURM_JOB_ID="+job) && !slices.ContainsFunc(words, needsNone)
}

func readOfProcess(pid, name string) string {
	text, _ := os.ReadFile(filepath.Join("/proc", pid, name)) // it may have just ended
	return string(text)
}
