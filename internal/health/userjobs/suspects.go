package userjobs

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/ledger"
)

const (
	// fewestWitnesses is how many users' jobs must accuse a node. One user's broken script fails anywhere.
	fewestWitnesses = 3
	// widestWitness is the most nodes of a job whose failure says something about each of them.
	widestWitness = 8
	// Standing is how long a suspicion outlasts its last evidence, in seconds.
	Standing = 24 * ledger.Hour
)

// Suspect is a node that users' jobs accuse.
type Suspect struct {
	Node string
	// Says gives the evidence, after the node's name. Jobs are the runs that failed, oldest first.
	Says string
	Jobs []ledger.Job
}

// Last is when the last of its runs failed.
func (s Suspect) Last() int64 { return s.Jobs[len(s.Jobs)-1].End }

// Describe is a sentence with all of the evidence.
func (s Suspect) Describe(zone *time.Location) string {
	const mostIDs = 5
	var ids []string
	for _, job := range s.Jobs[max(len(s.Jobs)-mostIDs, 0):] {
		ids = append(ids, job.ID)
	}
	since := ledger.Time(s.Jobs[0].End).In(zone).Format("2006-01-02 15:04 MST")
	return fmt.Sprintf("%s %s, since %s; the last were jobs %s", s.Node, s.Says, since, strings.Join(ids, ", "))
}

func byEnd(a, b ledger.Job) int { return cmp.Compare(a.End, b.End) }

func byNode(a, b Suspect) int { return strings.Compare(a.Node, b.Node) }

func usersOf(jobs []ledger.Job) []string {
	users := map[string]bool{}
	for _, job := range jobs {
		users[job.User] = true
	}
	return slices.Collect(maps.Keys(users))
}

// witnessedNodes are those on which a run's end is evidence.
func witnessedNodes(job ledger.Job) []string {
	if job.FailedNode == "" && job.Width > widestWitness {
		return nil
	}
	nodes, _ := hostlist.Expand(cmp.Or(job.FailedNode, job.Nodes)) // a page has been checked
	return nodes
}

// quickSeconds is how soon after its start a run fails "within seconds".
const quickSeconds = 30

func failedQuickly(job ledger.Job) bool {
	hasFailed := job.State == ledger.Failed || job.State == ledger.Requeued || job.State.IsSystemFailure()
	return hasFailed && job.End-job.Start <= quickSeconds
}

func hasWorked(job ledger.Job) bool {
	return job.State == ledger.Completed || job.End-job.Start > 2*quickSeconds
}

// BlackHoles finds the nodes on which several users' jobs have failed within seconds, and none has worked since.
// It takes the runs of the last day, and the moments at which nodes left service.
func BlackHoles(jobs []ledger.Job, departures []Fault) (suspects []Suspect) {
	slices.SortStableFunc(jobs, byEnd)
	streaks, activeNodes := streaksOf(jobs, departures)
	if len(streaks) > 1 && 2*len(streaks) > activeNodes { // it is something that they share
		return nil
	}
	evidence := NewEvidence(departures, nil)
	unexplained := slices.DeleteFunc(slices.Clone(jobs), func(job ledger.Job) bool {
		return len(streaks) == 0 || (failedQuickly(job) && evidence.Judge(job).Blame != User)
	})
	for node, streak := range streaks {
		isBroken := failingElsewhere(unexplained, streaks, streak[0].End-Before)
		streak = slices.DeleteFunc(slices.Clone(streak), func(job ledger.Job) bool { return isBroken[job.User] })
		if users := len(usersOf(streak)); users >= fewestWitnesses {
			says := fmt.Sprintf("has failed %d jobs of %d users within seconds, and has run none well", len(streak), users)
			suspects = append(suspects, Suspect{Node: node, Says: says, Jobs: streak})
		}
	}
	return withoutBystanders(suspects)
}

// streaksOf gives each node's quick failures since it last worked or left service, if they are of several users.
func streaksOf(jobs []ledger.Job, departures []Fault) (streaks map[string][]ledger.Job, activeNodes int) {
	cleared := map[string]int64{}
	for _, departure := range departures {
		for _, node := range departure.Nodes {
			cleared[node] = max(cleared[node], departure.From)
		}
	}
	streaks = map[string][]ledger.Job{}
	for _, job := range jobs {
		if hasWorked(job) { // only its start counts, since a job that began before the fault may well end after it
			for node := range hostlist.Set(job.Nodes) {
				cleared[node] = max(cleared[node], job.Start)
			}
		}
	}
	for _, job := range jobs {
		for _, node := range witnessedNodes(job) {
			since := cleared[node]
			cleared[node] = since // so that it counts as active
			if failedQuickly(job) && job.Start >= since {
				streaks[node] = append(streaks[node], job)
			}
		}
	}
	maps.DeleteFunc(streaks, func(_ string, streak []ledger.Job) bool { return len(usersOf(streak)) < fewestWitnesses })
	return streaks, len(cleared)
}

// failingElsewhere finds the users whose jobs since a moment have mostly failed as quickly on nodes that have no streak.
func failingElsewhere(jobs []ledger.Job, streaks map[string][]ledger.Job, since int64) map[string]bool {
	balance := map[string]int{}
	hasStreak := func(node string) bool { return streaks[node] != nil }
	for _, job := range jobs {
		switch {
		case job.End < since || slices.ContainsFunc(witnessedNodes(job), hasStreak):
		case failedQuickly(job):
			balance[job.User]++
		case hasWorked(job):
			balance[job.User]--
		}
	}
	isBroken := map[string]bool{}
	for user, failures := range balance {
		isBroken[user] = failures > 0
	}
	return isBroken
}

// withoutBystanders drops a node whose runs all had another suspect too, which has more of them.
func withoutBystanders(suspects []Suspect) []Suspect {
	kept := slices.DeleteFunc(slices.Clone(suspects), func(one Suspect) bool {
		return slices.ContainsFunc(suspects, func(other Suspect) bool {
			lacksOther := func(job ledger.Job) bool { return !slices.Contains(witnessedNodes(job), other.Node) }
			return len(other.Jobs) > len(one.Jobs) && !slices.ContainsFunc(one.Jobs, lacksOther)
		})
	})
	slices.SortFunc(kept, byNode)
	return kept
}
