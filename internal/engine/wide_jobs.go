package engine

import (
	"cmp"
	"slices"

	"hpcanary/canary"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/probes"
	"hpcanary/results"
)

// spareFirstNode takes a failure away from the first node of a job that ran once for several, since any of them may be at fault.
// It is then that of the pair or the set, if a later job can go back to those nodes, and otherwise that of the check as a whole.
// A trial has its own rule for such jobs.
func (r *runner) spareFirstNode(seen *probes.Observation) {
	if !r.RunsOnceForAll || r.engine.origin == results.Trial || len(seen.Parts) == 0 || seen.Parts[0].Status != results.Fail {
		return
	}
	failed := &seen.Parts[0]
	list, _ := seen.Result.Notes.Get(results.NoteNodes)
	nodes, _ := hostlist.Expand(list) // without it, no node is named
	switch {
	case len(nodes) < 2 || !r.MayPin || len(list) > health.LongestName:
		whole := &seen.Result
		whole.Finding = failed.Finding
		whole.Phase = cmp.Or(failed.Phase, results.PhaseRun)
		whole.Message = "on " + cmp.Or(plaintext.Cut(list, 200), failed.Target+" and others") + ", " + failed.Message
		whole.Values = failed.Values
		whole.Units = failed.Units
		seen.Parts = nil
		return
	case len(nodes) == 2:
		*failed = results.WithScope(*failed, results.ScopeLink)
		failed.Target = results.LinkName(nodes[0], nodes[1])
	default:
		*failed = results.WithScope(*failed, results.ScopeNodeSet)
		failed.Target = list
		r.joinKnownSet(failed, nodes)
	}
	failed.Notes = slices.DeleteFunc(failed.Notes, func(note results.Entry[string]) bool { return note.Name == results.NoteGroup })
}

// joinKnownSet gives a failure to the set that explains it, if there is one, so that one bad node makes one target.
func (r *runner) joinKnownSet(failed *results.Result, nodes []string) {
	if r.currentState == nil {
		return
	}
	coverage := canary.LoadCoverage(r.engine.store, r.Name)
	for _, known := range results.InScope(results.ScopeNodeSet, suspectTargets(r.currentState())) {
		suspects := hostlist.Fold(coverage.SetOf(known).Explaining(nodes))
		if suspects == "" {
			continue
		}
		if suspects != known.Target {
			failed.Message = "suspect " + suspects + ", as a job on " + failed.Target + " failed too: " + failed.Message
		}
		failed.Target = known.Target
		failed.Notes.Set(results.NoteNodes, suspects)
		return
	}
}

func isSet(target results.Result) bool { return results.ScopeOf(target) == results.ScopeNodeSet }
