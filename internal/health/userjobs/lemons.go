package userjobs

import (
	"fmt"
	"slices"

	"hpcanary/internal/lib/ledger"
)

// LemonWindow is the time over which a node's failures add up, in seconds.
const LemonWindow = 28 * 24 * ledger.Hour

// Lemons finds the nodes that fail jobs again and again. The zero value is ready to be given each run of the LemonWindow.
type Lemons struct {
	nodes map[string]*lemon
}

// tally counts the hours in which a user's jobs ended on a node, and those in which one failed. The jobs of an array fail together.
type tally struct {
	hours, failures int
	// lastHour and lastFailure are the latest of each.
	lastHour, lastFailure int64
}

type lemon struct {
	users map[string]tally
	// crashes are the runs that the batch system says that it has failed, and failures those that failed on it in any way.
	crashes, failures []ledger.Job
}

func (l *Lemons) node(name string) *lemon {
	if l.nodes[name] == nil {
		l.nodes[name] = &lemon{users: map[string]tally{}}
	}
	return l.nodes[name]
}

// Add takes the runs that failed or completed hour by hour, and the others in any order.
func (l *Lemons) Add(job Judged) {
	if l.nodes == nil {
		l.nodes = map[string]*lemon{}
	}
	if job.Blame == System && job.Node != "" {
		l.node(job.Node).crashes = append(l.node(job.Node).crashes, job.Job)
	}
	hasFailed := job.State == ledger.Failed
	if !hasFailed && job.State != ledger.Completed {
		return
	}
	for _, name := range witnessedNodes(job.Job) {
		node := l.node(name)
		node.users[job.User] = node.users[job.User].with(ledger.HourOf(job.End), hasFailed)
		if hasFailed {
			node.failures = append(node.failures, job.Job)
		}
	}
}

func (t tally) with(hour int64, hasFailed bool) tally {
	if hour != t.lastHour {
		t.hours++
		t.lastHour = hour
	}
	if hasFailed && hour != t.lastFailure {
		t.failures++
		t.lastFailure = hour
	}
	return t
}

// Suspects lists them by name. If many nodes are accused, it was something that they share, and it lists none.
func (l *Lemons) Suspects() (suspects []Suspect) {
	const fewestCrashUsers, fewestOccasions = 2, 3
	users := map[string]tally{}
	for _, node := range l.nodes {
		for user, here := range node.users {
			users[user] = tally{hours: users[user].hours + here.hours, failures: users[user].failures + here.failures}
		}
	}
	for name, node := range l.nodes {
		slices.SortFunc(node.crashes, byEnd)
		failures := l.unusualFailures(node, users)
		switch {
		case occasionsOf(node.crashes) >= fewestOccasions && len(usersOf(node.crashes)) >= fewestCrashUsers:
			says := fmt.Sprintf("has gone down under users' jobs %d times", occasionsOf(node.crashes))
			suspects = append(suspects, Suspect{Node: name, Says: says, Jobs: node.crashes})
		case occasionsOf(failures) >= fewestOccasions:
			says := fmt.Sprintf("has failed %d jobs of %d users whose jobs seldom fail elsewhere", len(failures), len(usersOf(failures)))
			suspects = append(suspects, Suspect{Node: name, Says: says, Jobs: failures})
		}
	}
	if len(suspects) > max(2, len(l.nodes)/20) {
		return nil
	}
	slices.SortFunc(suspects, byNode)
	return suspects
}

// unusualFailures are those of the users who fail far more on the node than elsewhere, if there are too many such users for chance.
func (l *Lemons) unusualFailures(node *lemon, users map[string]tally) []ledger.Job {
	const unlikely, fewestFailures = 0.01, 2
	isWitness := map[string]bool{}
	for user, here := range node.users {
		everywhere := users[user]
		shareElsewhere := float64(everywhere.failures-here.failures+1) / float64(everywhere.hours-here.hours+2)
		if here.failures >= fewestFailures && chanceOfAtLeast(here.failures, shareElsewhere*float64(here.hours)) < unlikely {
			isWitness[user] = true
		}
	}
	byChance := chanceOfAtLeast(len(isWitness), unlikely*float64(len(node.users)))
	if len(isWitness) < fewestWitnesses || byChance*float64(len(l.nodes)) >= unlikely {
		return nil
	}
	failures := slices.DeleteFunc(slices.Clone(node.failures), func(job ledger.Job) bool { return !isWitness[job.User] })
	slices.SortFunc(failures, byEnd)
	return failures
}

// occasionsOf counts the runs that ended more than an hour after the one before.
func occasionsOf(jobs []ledger.Job) (occasions int) {
	for i, job := range jobs {
		if i == 0 || job.End-jobs[i-1].End > ledger.Hour {
			occasions++
		}
	}
	return occasions
}
