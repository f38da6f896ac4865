package engine

import (
	"slices"
	"sync"
	"time"

	"hpcanary/canary"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

// A job tests only a few nodes. The check's coverage remembers the others, and says here what a round means for them.

// updateCoverage adds a job's round to the check's coverage, and returns that as it was and as it is now.
func (r *runner) updateCoverage(saw, before health.State, isRotation bool) (old, updated canary.Coverage) {
	old = canary.LoadCoverage(r.engine.store, r.Name)
	_, ran := saw.Verdict.Notes.Get(results.NoteNode)
	sawNoNode := !ran && len(saw.Targets) == 0
	if r.engine.unrecorded || sawNoNode {
		return old, old
	}
	canary.UpdateCoverage(r.engine.store, r.Name, func(coverage *canary.Coverage) {
		coverage.Note(saw.Verdict, saw.Targets)
		wasFailing := hostlist.SetOf(failingNodes(before.Targets, coverage))
		newlyFailing := slices.DeleteFunc(failingNodes(saw.Targets, coverage), func(node string) bool { return wasFailing[node] })
		if isRotation { // its nodes may all be in one rack
			newlyFailing = newlyFailing[:min(len(newlyFailing), 1)]
		}
		if sets := results.InScope(results.ScopeNodeSet, saw.Targets); len(sets) > 0 {
			coverage.NoteSetFailure(sets[0], saw.Verdict)
		} else {
			coverage.NoteSpread(newlyFailing, hasWorkingNode(saw, coverage))
		}
		updated = *coverage
	})
	return old, updated
}

// nodesOf gives the node, or the pair of nodes, of each target with one of those statuses.
func nodesOf(targets []results.Result, coverage *canary.Coverage, statuses ...results.Status) (nodes [][]string) {
	for _, target := range targets {
		own := coverage.NodesOf(target)
		if own != nil && slices.Contains(statuses, target.Status) {
			nodes = append(nodes, own)
		}
	}
	return nodes
}

func failingNodes(targets []results.Result, coverage *canary.Coverage) []string {
	return slices.Concat(nodesOf(targets, coverage, results.Fail)...)
}

func hasWorkingNode(saw health.State, coverage *canary.Coverage) bool {
	hasRun := saw.Verdict.Status.Up() && !health.IsOngoing(saw.Verdict)
	return hasRun || len(nodesOf(saw.Targets, coverage, results.Pass, results.Warn)) > 0
}

// isConfinedToItsNodes reports whether a job's failure says nothing of the rest of the machine, as far as is known.
func (r *runner) isConfinedToItsNodes(saw, before health.State, coverage *canary.Coverage) bool {
	isSharedFailure := func(target results.Result) bool {
		return target.Status == results.Fail && coverage.NodesOf(target) == nil
	}
	if !r.Rule.Samples || slices.ContainsFunc(saw.Targets, isSharedFailure) {
		return false
	}
	earlier := slices.DeleteFunc(slices.Clone(before.Targets), isSet) // most of a set's nodes may be good
	failing := failingNodes(slices.Concat(saw.Targets, earlier), coverage)
	return hasWorkingNode(saw, coverage) || coverage.OthersMayWork(failing)
}

// hasLeftService returns a test for a target that has a fault and that this round did not see. It takes the target's last result.
func (r *runner) hasLeftService(saw health.State, coverage *canary.Coverage) func(last results.Result) bool {
	const longestUnseen = 24 * time.Hour
	hasDeparted := sync.OnceValue(coverage.Departed)
	return func(last results.Result) bool {
		if isSet(last) {
			return coverage.SetOf(last).HasLeft(saw.Verdict.Start)
		}
		nodes := coverage.NodesOf(last)
		if r.MayPin && nodes != nil {
			return slices.ContainsFunc(nodes, hasDeparted())
		}
		unseen := saw.Verdict.Start.Sub(last.Start)
		if !r.InJob && results.ScopeOf(last) == results.ScopeNode { // one answer of a resolver may have only some of the addresses
			return len(saw.Targets) > 0 && unseen > 3*r.Schedule.TypicalInterval()
		}
		return saw.Verdict.Status.Up() && unseen > longestUnseen
	}
}

// lastGoodIn returns a function that says when a target was last up. The coverage knows that for nodes which no recent job has had.
func lastGoodIn(before health.State, coverage *canary.Coverage) func(target string) time.Time {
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
		if visit := coverage.Visits[target]; visit.Status.Up() {
			return time.Unix(visit.Tested, 0).UTC()
		}
		return starts()[target]
	}
}

// suspectTargets are the last results of the targets against which a fault stands.
func suspectTargets(state health.State) []results.Result {
	isSuspect := hostlist.SetOf(state.Suspects())
	return slices.DeleteFunc(slices.Clone(state.Targets), func(target results.Result) bool { return !isSuspect[target.Target] })
}

// aimAtSuspects has the nodes and pairs against which a fault stands. It has none if the job cannot be sent to chosen nodes.
func (r *runner) aimAtSuspects(state health.State) (aim canary.Aim) {
	if !r.MayPin || len(state.Suspects()) == 0 {
		return aim
	}
	coverage := canary.LoadCoverage(r.engine.store, r.Name)
	targets := suspectTargets(state)
	aim.Suspects = nodesOf(targets, &coverage, results.Statuses()...)
	for _, target := range results.InScope(results.ScopeNodeSet, targets) {
		aim.Sets = append(aim.Sets, coverage.SetOf(target))
	}
	return aim
}

// aimToClear is for a person who has mended something. It narrows no set down, so that one job can clear each.
func (r *runner) aimToClear(state health.State) canary.Aim {
	aim := r.aimAtSuspects(state)
	aim.At = canary.AtSuspects
	for i, set := range aim.Sets {
		aim.Sets[i] = canary.SuspectSet{Common: set.Common, Uncleared: set.Nodes()}
	}
	return aim
}
