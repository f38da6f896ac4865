package engine

import (
	"cmp"
	"slices"

	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/probes"
	"hpcanary/results"
)

// spareFirstNode takes a failure away from the first node of a job that ran once for several, since any of them may be at fault.
// It is then that of the pair, if a later job can go back to those two, and otherwise that of the check as a whole.
// A trial has its own rule for such jobs.
func (r *runner) spareFirstNode(seen *probes.Observation) {
	if !r.RunsOnceForAll || r.engine.origin == results.Trial || len(seen.Parts) == 0 || seen.Parts[0].Status != results.Fail {
		return
	}
	failed := &seen.Parts[0]
	list, _ := seen.Result.Notes.Get(results.NoteNodes)
	nodes, _ := hostlist.Expand(list) // without it, no node is named
	if len(nodes) == 2 && r.MayPin {
		*failed = results.WithScope(*failed, results.ScopeLink)
		failed.Target = results.LinkName(nodes[0], nodes[1])
		failed.Notes = slices.DeleteFunc(failed.Notes, func(note results.Entry[string]) bool { return note.Name == results.NoteGroup })
		return
	}
	whole := &seen.Result
	whole.Finding = failed.Finding
	whole.Phase = cmp.Or(failed.Phase, results.PhaseRun)
	whole.Message = "on " + cmp.Or(plaintext.Cut(list, 200), failed.Target+" and others") + ", " + failed.Message
	whole.Values = failed.Values
	whole.Units = failed.Units
	seen.Parts = nil
}
