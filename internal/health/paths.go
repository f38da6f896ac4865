package health

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// Twins gives, for a check through a compute element, the checks that run the same canary directly.
type Twins map[string][]Twin

// Twin is a check that runs a canary directly.
type Twin struct {
	Check     string
	SameQueue bool
}

// Blame returns those of the states that are shown, with a word on each failure that only the way through
// an element has. All holds the states that it may go by.
func (t Twins) Blame(shown, all []State) []State {
	shown = slices.Clone(shown)
	for i, state := range shown {
		note, _ := state.Verdict.Notes.Get(results.NoteFailingSince)
		since, err := time.Parse(time.RFC3339, note)
		mayBeQueue := state.Verdict.Reason == results.ReasonRejected || state.Verdict.Phase == "queue"
		direct := slices.DeleteFunc(slices.Clone(all), func(other State) bool {
			return !slices.ContainsFunc(t[state.Verdict.Check], func(twin Twin) bool { return twin.Check == other.Verdict.Check && (twin.SameQueue || !mayBeQueue) })
		})
		if err != nil || state.Verdict.Status != results.Fail || slices.ContainsFunc(direct, func(twin State) bool { return twin.Verdict.Status == results.Fail }) {
			continue
		}
		direct = slices.DeleteFunc(direct, func(twin State) bool { return !twin.clears(state) })
		if len(direct) == 0 {
			continue
		}
		twin := slices.MaxFunc(direct, func(a, b State) int { return a.Verdict.Start.Compare(b.Verdict.Start) }).Verdict
		verdict := &shown[i].Verdict
		verdict.Notes = slices.Clone(verdict.Notes)
		if twin.Start.Before(since) {
			verdict.Notes.Set(results.NoteFaultIn, "probably the CE's path")
			verdict.Message += fmt.Sprintf(". Probably the fault lies in the CE's path: the same canary passed directly (%s) %s before this began",
				twin.Check, units.FormatWholeSeconds(since.Sub(twin.Start)))
		} else {
			verdict.Notes.Set(results.NoteFaultIn, "the CE's path")
			verdict.Message += ". The fault lies in the CE's path: the same canary passes directly (" + twin.Check + ")"
		}
	}
	return shown
}

// clears reports whether this direct check rules the cluster out. What failed on a node is
// cleared only by a pass on that node.
func (s State) clears(failing State) bool {
	if s.Verdict.Status != results.Pass {
		return false
	}
	if failing.Verdict.Phase != "run" && !slices.ContainsFunc(failing.Targets, func(target results.Result) bool { return target.Status == results.Fail }) {
		return true
	}
	there, _ := failing.Verdict.Notes.Get(results.NoteNode)
	here, _ := s.Verdict.Notes.Get(results.NoteNode)
	there, _, _ = strings.Cut(there, ".")
	here, _, _ = strings.Cut(here, ".")
	return there != "" && here == there
}
