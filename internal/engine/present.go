package engine

import (
	"slices"
	"sync"
	"time"

	"hpcanary/canary"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/remote"
	"hpcanary/probes"
	"hpcanary/results"
)

// judge sets what a round saw beside the check's present, and gives the new one. The round's own state differs
// from it only for a person who is waiting: to them, a job that fails on its one node is a failure.
func (r *runner) judge(seen sight, round probes.Round) (state, present health.State, isNews bool) {
	var before health.State
	if r.before != nil {
		before = r.before()
	}
	if seen.whole != nil && seen.whole.Skipped {
		return state, present, false
	}
	if seen.isPartial {
		seen.targets, isNews = withOthers(seen.targets, before)
		if !isNews {
			return state, present, false
		}
	}
	saw := r.stateOf(seen, round)

	var was, ledger canary.Coverage
	if r.InJob {
		was, ledger = r.noteCoverage(saw, before)
	}
	if r.before == nil {
		return saw, saw, true
	}
	next := health.Round{
		State: saw, Repeated: seen.repeated, CauseOf: r.CauseOf, Matters: r.Matters,
		HasLeft: r.departures(saw, &ledger), LastGood: lastGoodIn(before, &was), IsSample: r.isSample(saw, before, &ledger),
	}
	present = next.After(before)
	switch {
	case r.engine.origin == results.Scheduled:
		return present, present, true
	case r.isSweep:
		return saw, present, true
	}
	next.IsSample = false
	return next.After(before), present, true
}

// withOthers adds the targets that a partial round left out. It is false if any of them is no longer known to pass.
func withOthers(seen []results.Result, before health.State) (all []results.Result, holds bool) {
	fresh := make(map[string]results.Result, len(seen))
	for _, result := range seen {
		fresh[result.Target] = result
	}
	all = make([]results.Result, 0, len(before.Targets)+1)
	for _, earlier := range before.Targets {
		result, isFresh := fresh[earlier.Target]
		if !isFresh {
			result = earlier
		}
		if !isFresh && earlier.Status != results.Pass {
			return nil, false
		}
		all = append(all, result)
	}
	return all, before.Verdict.Status.Up()
}

// stateOf gives the round its verdict. Login nodes that do not let us in are left to the check of logins, unless they decide the verdict.
func (r *runner) stateOf(seen sight, round probes.Round) health.State {
	isShut := func(target results.Result) bool {
		return r.LeavesLogins && target.Status == results.Fail &&
			(remote.StopsLogin(target.Phase) || target.Reason == results.ReasonNoLogin)
	}
	judges := seen.targets
	if slices.ContainsFunc(seen.targets, isShut) {
		open := slices.DeleteFunc(slices.Clone(seen.targets), isShut)
		hasOwnFailure := slices.ContainsFunc(open, func(target results.Result) bool { return target.Status == results.Fail })
		if all := health.Judge(seen.targets, r.Quorum).Status; all.Up() || (hasOwnFailure && health.Judge(open, r.Quorum).Status == all) {
			judges = open
		}
	}
	state := health.State{Targets: seen.targets, Verdict: r.verdict(seen.started, seen.took, seen.whole, judges)}
	if len(judges) < len(seen.targets) {
		var shut []string
		for i, target := range state.Targets {
			if isShut(target) {
				shut = append(shut, target.Target)
				state.Targets[i].Finding = fault.Unknown(
					results.ReasonBlocked,
					target.Phase,
					"not tested, for lack of a login: "+target.Message,
				).Finding
			}
		}
		state.Verdict.Message += "; not tested, for lack of a login: " + plaintext.Cut(hostlist.Fold(shut), 200)
	}
	if r.amend != nil && state.Verdict.Status.Up() {
		r.amend(&state.Verdict)
	}
	if round.Aim.IsExtra {
		state.Verdict.Notes.Set(results.NoteExtra, "yes")
	}
	if round.Reservation != "" && (r.InJob || r.JudgedOn != "") {
		state.Verdict.Notes.Set(results.NoteReservation, round.Reservation)
	}
	return state
}

// noteCoverage returns the check's ledger from before the round, and from after it.
func (r *runner) noteCoverage(saw, before health.State) (was, ledger canary.Coverage) {
	was = canary.LoadCoverage(r.engine.store, r.Name)
	_, ran := saw.Verdict.Notes.Get(results.NoteNode)
	if r.engine.unrecorded || (!ran && len(saw.Targets) == 0) {
		return was, was
	}
	canary.UpdateCoverage(r.engine.store, r.Name, func(kept *canary.Coverage) {
		kept.Note(saw.Verdict, saw.Targets)
		wasFailing := hostlist.SetOf(slices.Concat(nodesOf(before.Targets, kept, results.Fail)...))
		begun := slices.DeleteFunc(
			slices.Concat(nodesOf(saw.Targets, kept, results.Fail)...),
			func(node string) bool { return wasFailing[node] },
		)
		kept.NoteSpread(begun, hasWorkingNode(saw, kept))
		ledger = *kept
	})
	return was, ledger
}

// nodesOf gives the node, or the pair of nodes, of each target with one of those statuses.
func nodesOf(targets []results.Result, ledger *canary.Coverage, statuses ...results.Status) (nodes [][]string) {
	for _, target := range targets {
		if own := ledger.NodesOf(target); own != nil && slices.Contains(statuses, target.Status) {
			nodes = append(nodes, own)
		}
	}
	return nodes
}

func hasWorkingNode(saw health.State, ledger *canary.Coverage) bool {
	hasRun := saw.Verdict.Status.Up() && !health.IsOngoing(saw.Verdict)
	return hasRun || len(nodesOf(saw.Targets, ledger, results.Pass, results.Warn)) > 0
}

// isSample reports whether a job's failure is confined to its nodes, as far as is known.
func (r *runner) isSample(saw, before health.State, ledger *canary.Coverage) bool {
	isShared := func(target results.Result) bool {
		return target.Status == results.Fail && ledger.NodesOf(target) == nil
	}
	if !r.Rule.Samples || slices.ContainsFunc(saw.Targets, isShared) {
		return false
	}
	failing := nodesOf(slices.Concat(saw.Targets, before.Targets), ledger, results.Fail)
	return hasWorkingNode(saw, ledger) || ledger.OthersMayWork(slices.Concat(failing...))
}

// departures says which targets have left service, among those with a fault that the round did not see.
func (r *runner) departures(saw health.State, ledger *canary.Coverage) func(last results.Result) bool {
	const longestUnseen = 24 * time.Hour
	hasDeparted := sync.OnceValue(ledger.Departed)
	return func(last results.Result) bool {
		unseen := saw.Verdict.Start.Sub(last.Start)
		if nodes := ledger.NodesOf(last); r.MayPin && nodes != nil {
			return slices.ContainsFunc(nodes, hasDeparted())
		}
		if !r.InJob && results.ScopeOf(last) == results.ScopeNode { // one answer of a resolver may be a part of the addresses
			return len(saw.Targets) > 0 && unseen > 3*r.Schedule.Usual()
		}
		return saw.Verdict.Status.Up() && unseen > longestUnseen
	}
}

// lastGoodIn goes by the ledger for the nodes that no recent job has had.
func lastGoodIn(before health.State, ledger *canary.Coverage) func(target string) time.Time {
	starts := sync.OnceValue(func() map[string]time.Time {
		up := map[string]time.Time{}
		for _, result := range before.Targets {
			if result.Status.Up() {
				up[result.Target] = result.Start
			}
		}
		return up
	})
	return func(target string) time.Time {
		if visit := ledger.Visits[target]; visit.Status.Up() {
			return time.Unix(visit.Tested, 0).UTC()
		}
		return starts()[target]
	}
}

// suspectsIn lists the nodes and pairs against which a fault stands.
func (r *runner) suspectsIn(state health.State) [][]string {
	isSuspect := hostlist.SetOf(state.Suspects())
	if !r.MayPin || len(isSuspect) == 0 {
		return nil
	}
	ledger := canary.LoadCoverage(r.engine.store, r.Name)
	suspects := slices.DeleteFunc(slices.Clone(state.Targets), func(target results.Result) bool { return !isSuspect[target.Target] })
	return nodesOf(suspects, &ledger, results.Statuses()...)
}
