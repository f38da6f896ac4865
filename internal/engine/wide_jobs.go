package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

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
	case len(nodes) < 2 || !r.MayPin:
		whole := &seen.Result
		whole.Finding = failed.Finding
		whole.Phase = cmp.Or(failed.Phase, results.PhaseRun)
		whole.Message = "on " + cmp.Or(plaintext.Cut(list, health.LongestName), failed.Target+" and others") + ", " + failed.Message
		whole.Values = failed.Values
		whole.Units = failed.Units
		seen.Parts = nil
		return
	case len(nodes) == 2:
		*failed = results.WithScope(*failed, results.ScopeLink)
		failed.Target = results.LinkName(nodes[0], nodes[1])
	default:
		*failed = health.AsSet(*failed, nodes)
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
		set := coverage.SetOf(known)
		suspects := set.Explaining(nodes)
		if len(suspects) == 0 {
			continue
		}
		list := hostlist.Fold(suspects)
		members := health.NodesOfSet(known)
		switch {
		case len(set.Across) > 0 && len(set.Uncleared) == 0 && slices.Equal(suspects, set.Common):
			groups := plaintext.Cut(strings.Join(set.Across, " and "), health.LongestName)
			failed.Message = "suspect the network between " + groups + ", as the nodes have passed apart: " + failed.Message
		case len(suspects) < len(members): // jobs of several nodes cannot tell a node from its way to the others
			const format = "suspect %s, or the network there, as a job on %s failed too: %s"
			failed.Message = fmt.Sprintf(format, plaintext.Cut(list, health.LongestName), failed.Target, failed.Message)
		}
		*failed = health.AsSet(*failed, members)
		failed.Notes.Set(results.NoteNodes, list)
		return
	}
}

// rewordSet takes back the accusation of suspects that have passed, while other nodes keep their set open.
func rewordSet(last results.Result, coverage *canary.Coverage) string {
	if !isSet(last) {
		return ""
	}
	set := coverage.SetOf(last)
	if !set.HasPassedTogether || len(set.Uncleared) == 0 {
		return ""
	}
	return "a job failed on these nodes, and " + plaintext.Cut(hostlist.Fold(set.Uncleared), health.LongestName) + " must still pass"
}

func isSet(target results.Result) bool { return results.ScopeOf(target) == results.ScopeNodeSet }
