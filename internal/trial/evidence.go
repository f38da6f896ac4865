package trial

import (
	"slices"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

// checkRun is the last that was seen of one job, or one round of a check that has no job.
type checkRun struct {
	// shape is empty for a check that ran on its own schedule.
	shape   string
	verdict results.Result
	targets []results.Result
}

// evidence is what one check did in the attempt that counts.
type evidence struct {
	runs []checkRun
	// excused counts, by shape, the failures that the terms excuse. They are not among the runs.
	excused map[string]int
	// unreachable holds, by shape, the times in which the cluster could not be reached.
	unreachable map[string][]results.Period
}

// evidenceOf reads a check's workload, or else its scheduled rounds. It leaves out a job that had not ended, unless it was failing.
func (j *judging) evidenceOf(check string) (evidence, error) {
	reader := evidenceReader{
		judging: j,
		origin:  results.Scheduled,
		found:   evidence{excused: map[string]int{}, unreachable: map[string][]results.Period{}},
		targets: map[string][]results.Result{},
		runOf:   map[string]int{},
	}
	if j.isInWorkload(check) {
		reader.origin = results.Trial
	}
	err := j.history.Store.ScanOrigin(check, j.Trial.Vantage, reader.origin, j.elapsed, reader.add)

	found := reader.found
	found.runs = nil
	for _, run := range reader.found.runs {
		wentWrong := !run.verdict.Status.Up() || run.hasFailed()
		switch {
		case health.IsOngoing(run.verdict):
		case wentWrong && j.isExcused(run.verdict):
			found.excused[run.shape]++
		default:
			found.runs = append(found.runs, run)
		}
	}
	return found, err
}

// evidenceReader turns a check's results into runs. Each round's targets come before its verdict.
type evidenceReader struct {
	judging *judging
	origin  results.Origin
	found   evidence
	// targets holds, by shape, the results that wait for their round's verdict.
	targets map[string][]results.Result
	// runOf gives, by a job's token, its place among the runs.
	runOf map[string]int
}

func (r *evidenceReader) add(result results.Result) {
	trialName, _ := result.Notes.Get(results.NoteTrial)
	shape, _ := result.Notes.Get(results.NoteShape)
	isOfOtherTrial := r.origin == results.Trial && trialName != r.judging.Name
	isCopyOfVerdict := results.ScopeOf(result) == results.ScopeWorkload
	switch {
	case isOfOtherTrial || isCopyOfVerdict:
	case result.IsVerdict():
		r.addVerdict(shape, result)
		r.targets[shape] = nil
	default:
		r.targets[shape] = append(r.targets[shape], health.Clean(result))
	}
}

func (r *evidenceReader) addVerdict(shape string, verdict results.Result) {
	unreachable := r.found.unreachable[shape]
	if len(unreachable) > 0 { // any verdict ends the last such time
		last := &unreachable[len(unreachable)-1]
		last.To = results.Earlier(last.To, verdict.Start)
	}

	token, _ := verdict.Notes.Get(results.NoteToken)
	hasNotBuilt := verdict.Reason == results.ReasonExit || verdict.Reason == results.ReasonMismatch // as a journey's step on the login node
	isRefusedJob := verdict.Status == results.Fail && (verdict.Phase == results.PhaseSubmit || hasNotBuilt)
	isAboutNoJob := r.origin == results.Trial && token == "" && !isRefusedJob
	if isAboutNoJob {
		if !r.judging.isExcused(verdict) {
			r.found.unreachable[shape] = append(unreachable, results.Period{From: verdict.Start, To: r.judging.elapsed.To})
		}
		return
	}

	run := checkRun{shape: shape, verdict: health.Clean(verdict), targets: r.targets[shape]}
	at, isKnown := r.runOf[token]
	if isKnown && token != "" { // a later verdict on a job replaces the earlier ones
		r.found.runs[at] = run
		return
	}
	r.runOf[token] = len(r.found.runs)
	r.found.runs = append(r.found.runs, run)
}

// isExcused reports whether the terms excuse a failure: for its reason, for maintenance, or because an incident
// is put on an excluded party. That incident must be of the same check, or of one that it needs.
func (j *judging) isExcused(failure results.Result) bool {
	rules := j.history.Rules
	if slices.Contains(rules.ExcusedReasons, failure.Reason) {
		return true
	}
	holdsFailure := func(window results.Period) bool { return window.Holds(failure.Start) }
	if rules.Scheduled != config.CountAsDown && slices.ContainsFunc(j.history.Scheduled(failure.Check), holdsFailure) {
		return true
	}
	underlying := rules.UnderlyingChecks([]string{failure.Check})
	return slices.ContainsFunc(j.history.Incidents, func(incident health.Incident) bool {
		return j.history.Excuses(incident, failure.Start) && slices.Contains(underlying, incident.Check)
	})
}

// hasFailed also counts a job that someone else cancelled, since a trial's jobs must be left to run.
func (r checkRun) hasFailed() bool {
	return health.HasFailed(r.verdict) || r.verdict.Reason == results.ReasonLost
}

// nodes gives the nodes that passed in the run, and the results of the targets that failed.
func (r checkRun) nodes() (passed []string, failed []results.Result) {
	if len(r.targets) == 0 {
		return r.nodesOfPlainJob()
	}
	for _, target := range r.targets {
		scope := results.ScopeOf(target)
		switch {
		case health.IsOngoing(target):
		case target.Status == results.Fail && scope == results.ScopeNode && len(r.targets) == 1 && r.shape != "" && !hasWidth(r.shape, 1):
			// It ran once for all of the job's nodes, and any of them may be at fault.
		case target.Status == results.Fail:
			failed = append(failed, target)
		case target.Status.Up() && scope == results.ScopeNode:
			passed = append(passed, target.Target)
		case target.Status.Up() && scope == results.ScopeLink && len(r.targets) == 1:
			a, b := results.LinkEnds(target.Target)
			passed = append(passed, a, b)
		}
	}
	return passed, failed
}

// nodesOfPlainJob is for a job that has only a verdict. If it fails, it blames a node only if it had no other.
func (r checkRun) nodesOfPlainJob() (passed []string, failed []results.Result) {
	all, _ := r.verdict.Notes.Get(results.NoteNodes)
	first, ran := r.verdict.Notes.Get(results.NoteNode)
	switch {
	case !ran:
	case r.verdict.Status.Up() && all != "":
		passed, _ = hostlist.Expand(all) // a list that cannot be read covers nothing
	case r.verdict.Status.Up():
		passed = []string{first}
	case r.hasFailed() && hasWidth(r.shape, 1):
		failed = []results.Result{{Target: first, Finding: r.verdict.Finding, Start: r.verdict.Start}}
	}
	return passed, failed
}
