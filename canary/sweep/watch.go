package sweep

import (
	"slices"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/hostlist"
)

// A job's goroutine asks the tests in this file whether to go on with it. They read nothing of the run that changes.

// giveUpTest returns Order.GiveUp, which ends a job's wait when one of its nodes is holding up the others.
func (r *run) giveUpTest(job agent.Job, isOnSuspect bool) func(*batch.Machine, time.Duration) bool {
	const patience = 45 * time.Second
	inJob := hostlist.Set(job.NodeList)
	return func(machine *batch.Machine, waited time.Duration) bool {
		if isOnSuspect && waited > 2*patience {
			return true
		}
		for _, node := range machine.NodesFor(job.Reservation, job.Walltime) {
			staysBusy := node.State == batch.NodeBusy && waited > patience
			if inJob[node.Name] && (staysBusy || r.obstacle(node, true) != nil) {
				return true
			}
		}
		return false
	}
}

// stuckTest follows the reports of one running job.
type stuckTest struct {
	job agent.Job
	// launch is the time allowed before the first task.
	launch time.Duration
	// reports is how many there were at the last look, and lastNews how long the job had run when that last changed.
	reports  int
	lastNews time.Duration
}

func newStuckTest(job agent.Job, launch time.Duration) *stuckTest {
	for _, task := range job.Tasks {
		if task.UsesMPI() { // MPI runs before all else
			launch += task.Longest(job.Nodes)
		}
	}
	return &stuckTest{job: job, launch: launch}
}

// isStuck is true once every node has either ended its tasks or outlasted the one that it is on.
func (t *stuckTest) isStuck(reports []agent.Report, running time.Duration) bool {
	if len(reports) != t.reports || running < t.lastNews { // a suspension starts the count afresh
		t.reports = len(reports)
		t.lastNews = running
	}
	counts := map[string]int{}
	for _, report := range reports {
		counts[report.Node]++
	}
	var unfinished []int
	for node := range hostlist.Set(t.job.NodeList) {
		if counts[node] <= len(t.job.Tasks) {
			unfinished = append(unfinished, counts[node])
		}
	}
	return !slices.ContainsFunc(unfinished, func(reports int) bool { return running < t.allowed(reports, len(unfinished)) })
}

// allowed is how long the job may run before a node that has written so many reports must write another.
// The nodes that have finished can no longer keep it waiting.
func (t *stuckTest) allowed(reports, unfinished int) time.Duration {
	const (
		toReport = 5 * time.Second
		// leastSilence allows for a network file system that is slow to show what a node has written.
		leastSilence = 40 * time.Second
	)
	if reports <= 1 { // its first report is a greeting, after which it must still load the agent
		return t.launch + inventoryLimit
	}
	sinceStart := t.launch
	for _, task := range t.job.Tasks[:reports] {
		sinceStart += task.Longest(t.job.Nodes)
	}
	current := t.job.Tasks[reports-1]
	return min(sinceStart, t.lastNews+max(current.Longest(unfinished)+toReport, leastSilence))
}
