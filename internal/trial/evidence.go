package trial

import (
	"slices"
	"strings"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/hostlist"
	"hpcanary/internal/scope"
	"hpcanary/results"
)

// The notes of each result of a trial's workload.
const (
	NoteTrial = "trial"
	NoteShape = "shape"
)

// run is the last that was seen of one job, or one round of a check that has no job.
type run struct {
	// shape is empty for a check on its own schedule.
	shape   string
	verdict results.Result
	targets []results.Result
}

// runsOf reads a check's runs in the attempt: its workload's, or else those of its schedule. It leaves out
// a job that had not ended, unless it was failing, and a failure that the terms excuse.
func (j *judging) runsOf(check string) (runs []run, err error) {
	origin := results.Scheduled
	if slices.Contains(j.Loaded(), check) {
		origin = results.Trial
	}
	rounds, places := map[string][]results.Result{}, map[string]int{}
	err = j.books.Store.ScanOrigin(check, j.Trial.Vantage, origin, j.elapsed, func(result results.Result) {
		name, _ := result.Notes.Get(NoteTrial)
		shape, _ := result.Notes.Get(NoteShape)
		token, _ := result.Notes.Get("token")
		switch place, isKnown := places[token]; {
		case origin == results.Trial && name != j.Name, scope.Of(result) == scope.Workload:
		case !result.IsVerdict():
			rounds[shape] = append(rounds[shape], health.Clean(result))
		case isKnown && token != "":
			runs[place], rounds[shape] = run{shape, health.Clean(result), rounds[shape]}, nil
		default:
			places[token] = len(runs)
			runs, rounds[shape] = append(runs, run{shape, health.Clean(result), rounds[shape]}), nil
		}
	})
	scheduled := j.books.Scheduled(check)
	return slices.DeleteFunc(runs, func(one run) bool {
		verdict := one.verdict
		_, isJob := verdict.Notes.Get("token")
		if origin == results.Trial && !isJob && (verdict.Status != results.Fail || verdict.Phase != "submit") {
			return true // it never got as far as a submit
		}
		return health.IsOngoing(verdict) || (!verdict.Status.Up() && j.isExcused(verdict, scheduled))
	}), err
}

// isExcused holds for a failure in scheduled time, for an excluded reason, or during an incident that is put on an excluded party.
func (j *judging) isExcused(failure results.Result, scheduled []health.Period) bool {
	by := j.books.Rules
	return slices.Contains(by.ExcusedReasons, failure.Reason) ||
		slices.ContainsFunc(scheduled, func(window health.Period) bool { return window.Holds(failure.Start) }) ||
		slices.ContainsFunc(j.books.Incidents, func(incident health.Incident) bool {
			ruling, noted := incident.Ruling()
			return noted && !ruling.Disputed && slices.Contains(by.Excused, ruling.Responsible) && incident.Period().Holds(failure.Start)
		})
}

// hasFailed counts a job that someone else cancelled: a trial's jobs must be let run.
func (r run) hasFailed() bool {
	return r.verdict.Status == results.Fail || r.verdict.Reason == results.ReasonLost
}

// nodes sorts those that the run speaks of. A job that fails as a whole blames a node only if it had no other.
func (r run) nodes() (passed []string, failed []results.Result) {
	for _, target := range r.targets {
		switch a, b := scope.Ends(target.Target); {
		case health.IsOngoing(target):
		case target.Status == results.Fail:
			failed = append(failed, target)
		case target.Status.Up() && scope.Of(target) == scope.Node:
			passed = append(passed, target.Target)
		case target.Status.Up() && scope.Of(target) == scope.Link && len(r.targets) == 1:
			passed = append(passed, a, b)
		}
	}
	all, _ := r.verdict.Notes.Get("nodes")
	node, ran := r.verdict.Notes.Get("node")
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
