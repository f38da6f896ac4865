package engine

import (
	"slices"
	"time"

	"hpcanary/canary"
	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/remote"
	"hpcanary/probes"
	"hpcanary/results"
)

// judge gives a round its verdict, and adds the faults that still stand from earlier rounds.
// Current is the check's new state. State is what the round's caller gets, and differs from it only for a person
// who is waiting: to them, a job that fails on its one node is a failure, and a sweep is only what it saw.
// IsNews is false for an extra round that has nothing to add.
func (r *runner) judge(seen roundResults, round probes.Round) (state, current health.State, isNews bool) {
	var before health.State
	if r.currentState != nil {
		before = r.currentState()
	}
	if seen.whole != nil && seen.whole.Skipped {
		return state, current, false
	}
	if seen.isPartial {
		seen.targets, isNews = withSkippedTargets(seen.targets, before)
		if !isNews {
			return state, current, false
		}
	}
	saw := r.stateOf(seen, round)

	var oldCoverage, coverage canary.Coverage
	if r.InJob {
		oldCoverage, coverage = r.updateCoverage(saw, before, seen.isRotation)
	}
	if r.currentState == nil {
		return saw, saw, true
	}
	next := health.Round{
		State:    saw,
		Repeated: seen.repeated,
		CauseOf:  r.CauseOf,
		Matters:  r.Matters,
		HasLeft:  r.hasLeftService(saw, &coverage),
		IsOver: func(last results.Result) bool {
			return isSet(last) && coverage.SetOf(last).IsCleared(saw.Verdict.Start)
		},
		Reword:   func(last results.Result) string { return rewordSet(last, &coverage) },
		LastGood: lastGoodIn(before, &oldCoverage),
		IsSample: seen.isRotation || r.isConfinedToItsNodes(saw, before, &coverage),

		SawOnlyTargets: seen.isRotation,
	}
	current = next.After(before)
	switch {
	case r.engine.origin == results.Scheduled:
		return current, current, true
	case r.isSweep:
		return saw, current, true
	}
	next.IsSample = false
	return next.After(before), current, true
}

// withSkippedTargets fills in the targets that a partial round left out, from the state before it.
// That is not valid if the check, or any of those targets, has ceased to pass in the meantime.
func withSkippedTargets(seen []results.Result, before health.State) (all []results.Result, isValid bool) {
	fresh := make(map[string]results.Result, len(seen))
	for _, result := range seen {
		fresh[result.Target] = result
	}
	all = make([]results.Result, 0, len(before.Targets)+1)
	for _, earlier := range before.Targets {
		result, isFresh := fresh[earlier.Target]
		switch {
		case isFresh:
			all = append(all, result)
		case earlier.Status == results.Pass:
			all = append(all, earlier)
		default:
			return nil, false
		}
	}
	return all, before.Verdict.Status.Up()
}

// stateOf gives the round's own state, with nothing carried over.
func (r *runner) stateOf(seen roundResults, round probes.Round) health.State {
	deciding := r.decidingTargets(seen.targets)
	state := health.State{Targets: seen.targets, Verdict: r.verdict(seen, deciding)}
	if len(deciding) < len(seen.targets) {
		r.markFailedLoginsUntested(&state)
	}
	if r.InJob {
		r.watcher.reviewVerdict(&state.Verdict, seen.targets)
	}
	if r.amend != nil && state.Verdict.Status.Up() {
		r.amend(&state.Verdict)
	}
	if r.engine.hasPeers.Load() {
		state.Verdict.Notes.Set(results.NoteCriteria, r.Criteria)
	}
	if round.Aim.IsExtra {
		state.Verdict.Notes.Set(results.NoteExtra, "yes")
	}
	if round.Reservation != "" && (r.InJob || r.JudgedOn != "") {
		state.Verdict.Notes.Set(results.NoteReservation, round.Reservation)
	}
	return state
}

// isFailedLogin is true of a login node that did not let us in, if another check is there to report that.
func (r *runner) isFailedLogin(target results.Result) bool {
	if !r.LeavesLogins || target.Status != results.Fail {
		return false
	}
	return remote.StopsLogin(target.Phase) || target.Reason == results.ReasonNoLogin
}

// decidingTargets leaves out the failed logins, unless they are the reason that the check is not up.
func (r *runner) decidingTargets(targets []results.Result) []results.Result {
	if !slices.ContainsFunc(targets, r.isFailedLogin) {
		return targets
	}
	reached := slices.DeleteFunc(slices.Clone(targets), r.isFailedLogin)
	withAll := health.Judge(targets, r.Quorum).Status
	hasOwnFailure := slices.ContainsFunc(reached, func(target results.Result) bool { return target.Status == results.Fail })
	failsAnyway := hasOwnFailure && health.Judge(reached, r.Quorum).Status == withAll
	if withAll.Up() || failsAnyway {
		return reached
	}
	return targets
}

func (r *runner) markFailedLoginsUntested(state *health.State) {
	const untested = "not tested, for lack of a login: "
	var nodes []string
	for i, target := range state.Targets {
		if r.isFailedLogin(target) {
			nodes = append(nodes, target.Target)
			state.Targets[i].Finding = fault.Unknown(results.ReasonBlocked, target.Phase, untested+target.Message).Finding
		}
	}
	state.Verdict.Message += "; " + untested + plaintext.Cut(hostlist.Fold(nodes), 200)
}

// verdict joins what was seen of the check as a whole, if anything, with the results of the targets that decide.
func (r *runner) verdict(seen roundResults, targets []results.Result) results.Result {
	var verdict results.Result
	if seen.whole == nil {
		verdict = results.Result{Finding: r.judgeTargets(targets), Seconds: units.Elapsed(seen.took)}
	} else {
		verdict = seen.whole.Result
		verdict.Notes = slices.Clone(verdict.Notes) // a round that overlaps this one may hold the same result
	}
	if seen.whole != nil && len(targets) > 0 {
		ofTargets := r.judgeTargets(targets)
		if seen.isRotation { // the check's quorum is for a job of its own width
			ofTargets = health.Judge(targets, config.Quorum{Count: 1})
		}
		addsNothing := verdict.Status == results.Pass && len(verdict.Values) == 0
		if ofTargets.Status.WorseThan(verdict.Status) || (ofTargets.Status == verdict.Status && addsNothing) {
			verdict.Finding = ofTargets
		}
	}
	started := r.verdictStart(results.Later(seen.started, verdict.Start), targets)
	r.complete(&verdict, nil, started, time.Time{})
	r.lastVerdict = verdict.Start
	return verdict
}

// judgeTargets applies the quorum. If the check is judged on one target, and that has a result, the others do not count.
func (r *runner) judgeTargets(targets []results.Result) results.Finding {
	at := slices.IndexFunc(targets, func(target results.Result) bool { return target.Target == r.JudgedOn })
	if at >= 0 {
		targets = targets[at : at+1]
	}
	return health.Judge(targets, r.Quorum)
}

// verdictStart dates a verdict no earlier than any of its targets, since it ends its round.
// Rounds overlap, so it also moves a verdict to after the last one. The store keeps no order among verdicts of one moment.
func (r *runner) verdictStart(started time.Time, targets []results.Result) time.Time {
	for _, target := range targets {
		started = results.Later(started, target.Start)
	}
	lag := r.lastVerdict.Sub(started.Truncate(time.Millisecond))
	if lag >= 0 && lag < time.Minute { // a longer lag means that the clock was set back
		return r.lastVerdict.Add(time.Millisecond)
	}
	return started
}
