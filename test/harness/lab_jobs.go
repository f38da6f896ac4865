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
	list := "squeue -h -u canary -o %i"
	switch l.batchSystem {
	case "gridengine":
		list = "set -o pipefail; qstat -u canary | awk 'NR > 2 { print $1 }'"
	case "pbs":
		list = "qselect -u canary"
	}
	return strings.Fields(l.On("ctl", list))
}

// AwaitCanaries waits until the account has exactly so many jobs, and returns their ids.
func (l *Lab) AwaitCanaries(count int) (ids []string) {
	l.T.Helper()
	Eventually(l.T, fmt.Sprint(count, " canaries in the queue"), func() bool {
		ids = l.Canaries()
		return len(ids) == count
	})
	return ids
}

// AwaitSleepOn waits until a job's sleep command runs on the node.
func (l *Lab) AwaitSleepOn(node string) {
	l.T.Helper()
	Eventually(l.T, "the job to run on "+node, func() bool {
		return l.Try(node, "pgrep -u canary sleep").Code == 0
	})
}

// ExpectNothingLeft requires that hpcanary has left no job, file or process on the cluster.
// Only the staged agent and a policy's counters may remain.
func (l *Lab) ExpectNothingLeft() {
	l.T.Helper()
	l.AwaitCanaries(0)
	files := l.On("sw", `cd $LAB
		find home back -path '*/.hpcanary*' ! -name .hpcanary ! -name '.*_per_*' ! -regex '.*/hpcanary-agent-[0-9a-f]*\(-gpu\)?'`)
	if files != "" {
		l.T.Fatalf("files were left behind:\n%s", files)
	}
	// The host sw sees the processes of all hosts, but knows the account only by its number.
	Eventually(l.T, "the account's processes to end", func() bool {
		return l.Try("sw", "pgrep -u 47001").Stdout == ""
	})
	l.ExpectEmptyJournal()
}

// JobsEverSubmitted counts the account's Slurm jobs, including those that have ended.
func (l *Lab) JobsEverSubmitted() int {
	l.T.Helper()
	ids := l.On("ctl", "squeue -h -t all -u canary -o %i")
	return len(strings.Fields(ids))
}

// ControllerCalls returns how often the account has called Slurm's controller, by the controller's own count.
func (l *Lab) ControllerCalls() int {
	l.T.Helper()
	text := l.On("ctl", `sdiag | sed -n 's/^\s*canary .*count:\([0-9]*\).*/\1/p'`)
	count, _ := strconv.Atoi(text) // an account without calls has no row
	return count
}

// Occupy runs another user's job with these options of sbatch, until EmptyCluster is called.
func (l *Lab) Occupy(options string) {
	l.T.Helper()
	l.On("ctl", "sbatch -J filler "+options+" -t 30 -o /dev/null --wrap 'sleep 1800'")
	Eventually(l.T, "another user's job to run", func() bool {
		return l.On("ctl", "squeue -h -n filler -o %T") == "RUNNING"
	})
}

// OccupyPBS is Occupy with options of PBS's qsub.
func (l *Lab) OccupyPBS(options string) {
	l.T.Helper()
	qsub := "setpriv --reuid other --regid other --clear-groups qsub -f -k n -j oe -o localhost:/dev/null "
	id := l.On("login1", "echo sleep 1800 | "+qsub+options)
	Eventually(l.T, "another user's job to run", func() bool {
		return strings.Contains(l.On("ctl", "qstat -f "+id), "substate = 42")
	})
}

// Qmgr gives commands to PBS's server.
func (l *Lab) Qmgr(commands ...string) {
	l.T.Helper()
	l.On("ctl", "echo "+process.Quote(strings.Join(commands, "\n"))+" | qmgr -a")
}

// FillCluster occupies every core.
func (l *Lab) FillCluster() {
	l.T.Helper()
	if l.batchSystem == "pbs" {
		l.OccupyPBS("-l select=4:ncpus=4")
		return
	}
	l.Occupy("-N4 --exclusive")
}

// EmptyCluster cancels the job of Occupy or FillCluster.
func (l *Lab) EmptyCluster() {
	l.T.Helper()
	if l.batchSystem == "pbs" {
		l.On("ctl", "qdel -W force $(qselect -u other)")
		return
	}
	l.On("ctl", "scancel -n filler")
}

// ReserveForMaintenance puts every node in the reservation maint, which only these users may use.
func (l *Lab) ReserveForMaintenance(users string) {
	l.T.Helper()
	l.On("ctl", "scontrol create reservation ReservationName=maint StartTime=now Duration=60 "+
		"Flags=maint,ignore_jobs Nodes=ALL Users="+users)
}

// SetSlurmConf puts a line into slurm.conf, in place of the one that sets the same key, and restarts the controller.
func (l *Lab) SetSlurmConf(line string) {
	l.T.Helper()
	key, _, _ := strings.Cut(line, "=")
	l.On("ctl", "sed -i '/^"+key+"=/d' conf/slurm.conf")
	l.On("ctl", "echo "+process.Quote(line)+" >>conf/slurm.conf")
	l.RestartService("ctl", "slurmctld")
	l.AwaitIdle(4)
}

// AwaitIdle waits until exactly so many nodes are idle.
func (l *Lab) AwaitIdle(nodes int) {
	l.T.Helper()
	want := fmt.Sprint(nodes, " idle\n")
	count := "sinfo -h -p standard -t idle -o '%D %t'"
	if l.batchSystem == "pbs" {
		count = `echo $(pbsnodes -aSj | grep -c ' free  *0 ') idle`
	}
	Eventually(l.T, "the nodes to be idle", func() bool {
		return l.Try("ctl", count).Stdout == want
	})
}
