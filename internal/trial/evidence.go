package trial

import (
	"slices"
	"strings"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

// run is the last that was seen of one job, or one round of a check that has no job.
type run struct {
	// shape is empty for a check on its own schedule.
	shape   string
	verdict results.Result
	targets []results.Result
}

// evidence is what a check did in the attempt.
type evidence struct {
	runs []run
	// By shape: how many failures the terms excuse, and when the cluster could not be reached.
	excused     map[string]int
	unreachable map[string][]results.Period
}

// evidenceOf reads a check's workload, or else its schedule. It leaves out a job that had not ended, unless it was failing.
func (j *judging) evidenceOf(check string) (evidence, error) {
	origin := results.Scheduled
	if slices.Contains(j.loaded(), check) {
		origin = results.Trial
	}
	found := evidence{excused: map[string]int{}, unreachable: map[string][]results.Period{}}
	rounds := map[string][]results.Result{}
	places := map[string]int{}
	err := j.books.Store.ScanOrigin(check, j.Trial.Vantage, origin, j.elapsed, func(result results.Result) {
		name, _ := result.Notes.Get(results.NoteTrial)
		shape, _ := result.Notes.Get(results.NoteShape)
		token, _ := result.Notes.Get(results.NoteToken)
		if (origin == results.Trial && name != j.Name) || results.ScopeOf(result) == results.ScopeWorkload {
			return
		}
		if !result.IsVerdict() {
			rounds[shape] = append(rounds[shape], health.Clean(result))
			return
		}
		if before := found.unreachable[shape]; before != nil {
			before[len(before)-1].To = results.Earlier(before[len(before)-1].To, result.Start)
		}
		one := run{shape, health.Clean(result), rounds[shape]}
		switch place, isKnown := places[token]; {
		case origin == results.Trial && token == "" && (result.Status != results.Fail || result.Phase != "submit"): // it got no word of any job
			if !j.isExcused(result) {
				found.unreachable[shape] = append(found.unreachable[shape], results.Period{From: result.Start, To: j.elapsed.To})
			}
		case isKnown && token != "":
			found.runs[place] = one
		default:
			places[token] = len(found.runs)
			found.runs = append(found.runs, one)
		}
		rounds[shape] = nil
	})
	found.runs = slices.DeleteFunc(found.runs, func(one run) bool {
		isOngoing := health.IsOngoing(one.verdict)
		isExcused := !isOngoing && (!one.verdict.Status.Up() || one.hasFailed()) && j.isExcused(one.verdict)
		if isExcused {
			found.excused[one.shape]++
		}
		return isOngoing || isExcused
	})
	return found, err
}

// isExcused holds only by the terms: for scheduled time, for a reason, or for a party on whom an incident
// is put, if that is of the same check or of one that it needs.
func (j *judging) isExcused(failure results.Result) bool {
	by := j.books.Rules
	return slices.Contains(by.ExcusedReasons, failure.Reason) ||
		(by.Scheduled != config.CountAsDown && slices.ContainsFunc(j.books.Scheduled(failure.Check), func(window results.Period) bool { return window.Holds(failure.Start) })) ||
		slices.ContainsFunc(j.books.Incidents, func(incident health.Incident) bool {
			return j.books.Excuses(incident, failure.Start) && slices.Contains(by.RestOn([]string{failure.Check}), incident.Check)
		})
}

// hasFailed counts a job that someone else cancelled: a trial's jobs must be let run.
func (r run) hasFailed() bool {
	return health.HasFailed(r.verdict) || r.verdict.Reason == results.ReasonLost
}

// nodes sorts those that the run speaks of. A job that fails as a whole blames a node only if it had no other.
func (r run) nodes() (passed []string, failed []results.Result) {
	for _, target := range r.targets {
		switch a, b := results.LinkEnds(target.Target); {
		case health.IsOngoing(target):
		case target.Status == results.Fail:
			failed = append(failed, target)
		case target.Status.Up() && results.ScopeOf(target) == results.ScopeNode:
			passed = append(passed, target.Target)
		case target.Status.Up() && results.ScopeOf(target) == results.ScopeLink && len(r.targets) == 1:
			passed = append(passed, a, b)
		}
	}
	all, _ := r.verdict.Notes.Get(results.NoteNodes)
	node, ran := r.verdict.Notes.Get(results.NoteNode)
	switch {
	case len(r.targets) > 0 || !ran:
	case r.verdict.Status.Up() && all != "":
		passed, _ = hostlist.Expand(all) // a list that cannot be read covers nothing
	case r.verdict.Status.Up():
		passed = []string{node}
	case r.hasFailed() && strings.HasPrefix(r.shape, "1-"):
		failed = []results.Result{{Target: node, Finding: r.verdict.Finding, Start: r.verdict.Start}}
	}
	return passed, failed
}

// NodeFailure is a node, link or storage target that failed.
type NodeFailure struct {
	Node     string           `json:"node"`
	Failures int              `json:"failures"`
	Passes   int              `json:"passes"`
	Reasons  []results.Reason `json:"reasons"`
	Last     time.Time        `json:"last"`
	Message  string           `json:"message"`
}
