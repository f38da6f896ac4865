package harness

import (
	"fmt"
	"strconv"
	"strings"

	"hpcanary/internal/lib/process"
)

// Canaries lists the ids of the account's jobs that have not ended.
func (l *Lab) Canaries() []string {
	l.T.Helper()
	if l.gridEngine {
		return strings.Fields(l.On("ctl", "set -o pipefail; qstat -u canary | awk 'NR > 2 { print $1 }'"))
	}
	return strings.Fields(l.On("ctl", "squeue -h -u canary -o %i"))
}

func (l *Lab) AwaitCanaries(count int) (ids []string) {
	l.T.Helper()
	Eventually(l.T, fmt.Sprint(count, " canaries in the queue"), func() bool { ids = l.Canaries(); return len(ids) == count })
	return ids
}

// AwaitSleepOn waits until a job's sleep command runs on the node.
func (l *Lab) AwaitSleepOn(node string) {
	l.T.Helper()
	Eventually(l.T, "the job to run on "+node, func() bool { return l.Try(node, "pgrep -u canary sleep").Code == 0 })
}

// ExpectNothingLeft allows only the staged agent and a policy's counters to remain.
func (l *Lab) ExpectNothingLeft() {
	l.T.Helper()
	l.AwaitCanaries(0)
	if files := l.On("sw", "cd $LAB; find home back -path '*/.hpcanary*' ! -name .hpcanary ! -name '.*_per_*' ! -regex '.*/hpcanary-agent-[0-9a-f]*'"); files != "" {
		l.T.Fatalf("files were left behind:\n%s", files)
	}
	Eventually(l.T, "the account's processes to end", func() bool { return l.Try("sw", "pgrep -u 47001").Stdout == "" })
	Contains(l.T, l.Run("cleanup", "--dry-run").Stdout, "no jobs")
}

// FillCluster takes every core with another user's job.
func (l *Lab) FillCluster() {
	l.T.Helper()
	l.Occupy("-N4 --exclusive")
}

// Occupy runs another user's job with these options of sbatch, until empty is called.
func (l *Lab) Occupy(options string) {
	l.T.Helper()
	l.On("ctl", "sbatch -J filler "+options+" -t 30 -o /dev/null --wrap 'sleep 1800'")
	Eventually(l.T, "another user's job to run", func() bool { return l.On("ctl", "squeue -h -n filler -o %T") == "RUNNING" })
}

// SetSlurmConf restarts the controller with a line in place of the one that sets the same key.
func (l *Lab) SetSlurmConf(line string) {
	l.T.Helper()
	key, _, _ := strings.Cut(line, "=")
	l.On("ctl", fmt.Sprintf("sed -i '/^%s=/d' conf/slurm.conf; echo %s >>conf/slurm.conf", key, process.Quote(line)))
	l.StopService("ctl", "slurmctld")
	l.StartService("ctl", "slurmctld")
	l.AwaitIdle(4)
}

func (l *Lab) AwaitIdle(nodes int) {
	l.T.Helper()
	Eventually(l.T, "the nodes to be idle", func() bool {
		return l.Try("ctl", "sinfo -h -p standard -t idle -o '%D %t'").Stdout == fmt.Sprint(nodes, " idle\n")
	})
}

// ControllerCalls is the account's calls to the controller, by the controller's own count.
func (l *Lab) ControllerCalls() int {
	l.T.Helper()
	count, _ := strconv.Atoi(l.On("ctl", `sdiag | sed -n 's/^\s*canary .*count:\([0-9]*\).*/\1/p'`)) // an account without calls has no row
	return count
}

// JobsEverSubmitted counts the account's jobs, with those that have ended.
func (l *Lab) JobsEverSubmitted() int {
	l.T.Helper()
	return len(strings.Fields(l.On("ctl", "squeue -h -t all -u canary -o %i")))
}

func (l *Lab) EmptyCluster() {
	l.T.Helper()
	l.On("ctl", "scancel -n filler")
}

func (l *Lab) ReserveForMaintenance(users string) {
	l.T.Helper()
	l.On("ctl", "scontrol create reservation ReservationName=maint StartTime=now Duration=60 Flags=maint,ignore_jobs Nodes=ALL Users="+users)
}
