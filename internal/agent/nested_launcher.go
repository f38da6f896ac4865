package agent

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// runRefusingLaunchers runs a site's program while every node of the job does, and stops it if it calls a launcher.
// That would wait for the CPUs which our own step holds, or run on other nodes, and neither says anything about this one.
func runRefusingLaunchers(ctx context.Context, task payload.Task, node payload.Node, policyLog string) []results.Result {
	const message = "it calls %s, itself or through another program, while every node of the job runs it. " +
		"For a job of its own, its command must have the word %[1]s, if only in a comment, and the check must not have each_node"
	slurmJob := os.Getenv("SLURM_JOB_ID")
	launchers := []string{"srun"} // on Slurm the others call this one
	if slurmJob == "" {
		if node.Nodes == 1 || node.Loopback {
			return runTask(ctx, task, node, policyLog)
		}
		launchers = payload.Launchers
	}
	var stray string
	hasStray := func() bool {
		stray = strayLauncher(launchers, slurmJob, node.Place)
		return stray != ""
	}
	ctx, stop := context.WithCancel(ctx)
	wasCalled := make(chan bool)
	watch := watchPrograms()
	go func() {
		isSeen := watch.await(ctx, time.Second, hasStray)
		stop()
		wasCalled <- isSeen
	}()
	found := runTask(ctx, task, node, policyLog)
	stop()
	if !<-wasCalled {
		return found
	}
	result := fault.Result(fault.Unknown(results.ReasonUntested, "", fmt.Sprintf(message, stray)))
	result.Notes.Set(results.NoteLauncher, stray)
	return []results.Result{result}
}

// strayLauncher names one of the launchers that runs under this process and does not keep to this node, or is empty.
func strayLauncher(launchers []string, slurmJob string, place payload.Place) string {
	for _, pid := range descendantsOf("self") {
		name := launcherOf(pid, launchers)
		if name == "" {
			continue
		}
		call := launch{arguments: wordsOfProcess(pid, "cmdline"), environment: wordsOfProcess(pid, "environ")}
		if call.strays(slurmJob, place) {
			return name
		}
	}
	return ""
}

// launcherOf goes by the name that a process was called by, and by that of its file, to which a link may have led.
func launcherOf(pid string, launchers []string) string {
	file, _ := os.Readlink(filepath.Join("/proc", pid, "exe")) // it may have just ended
	for _, name := range []string{strings.TrimSpace(readOfProcess(pid, "comm")), filepath.Base(file)} {
		name, _, _ = strings.Cut(name, ".") // as in mpiexec.hydra
		if slices.Contains(launchers, name) {
			return name
		}
	}
	return ""
}

// launch is a call of a launcher.
type launch struct{ arguments, environment []string }

// oneHost fits an argument that names a host. Its group is the short name.
var oneHost = regexp.MustCompile(`^(?:-w|--?\w+=)?(127\.0\.0\.1|[\w-]+)(?:\.[\w.-]+)?(?::\d+)?$`)

// strays is false of a call that names this node alone. On Slurm that must also overlap our step, unless it is for another job.
func (l launch) strays(slurmJob string, place payload.Place) bool {
	if len(l.arguments) == 0 || l.onlyPrints() { // one that has ended has no arguments
		return false
	}
	shortName, _, _ := strings.Cut(place.Node, ".")
	namesThisNode := func(argument string) bool {
		match := oneHost.FindStringSubmatch(argument)
		return match != nil && slices.Contains([]string{"localhost", "127.0.0.1", shortName}, match[1])
	}
	staysHere := place.Nodes == 1 || slices.ContainsFunc(l.arguments, namesThisNode)
	if slurmJob == "" {
		return !staysHere
	}
	overlaps := slices.Contains(l.arguments, "--overlap") || slices.Contains(l.environment, "SLURM_OVERLAP=1")
	return slices.Contains(l.environment, "SLURM_JOB_ID="+slurmJob) && (!overlaps || !staysHere)
}

// onlyPrints allows for a launcher that is a script, whose arguments begin with its shell.
func (l launch) onlyPrints() bool {
	last := l.arguments[len(l.arguments)-1]
	return len(l.arguments) <= 3 && slices.Contains([]string{"--version", "-version", "-V", "--help", "-help", "-h", "--usage"}, last)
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

func readOfProcess(pid, name string) string {
	text, _ := os.ReadFile(filepath.Join("/proc", pid, name)) // it may have just ended
	return string(text)
}

func wordsOfProcess(pid, name string) []string {
	return strings.FieldsFunc(readOfProcess(pid, name), func(letter rune) bool { return letter == 0 })
}
