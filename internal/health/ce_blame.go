package health

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// Twins gives, for each check through a compute element, the checks that run the same canary directly.
type Twins map[string][]Twin

// Twin is a check that submits a canary straight to the batch system.
type Twin struct {
	Check string
	// SameQueue means that it uses the queue which the compute element submits to.
	SameQueue bool
}

// Blame returns a copy of the shown states. Where a check through a compute element fails while
// its twin passes, the verdict says that the fault lies in the element's path. It looks for twins among all.
func (t Twins) Blame(shown, all []State) []State {
	shown = slices.Clone(shown)
	for i, state := range shown {
		note, _ := state.Verdict.Notes.Get(results.NoteFailingSince)
		failingSince, err := time.Parse(time.RFC3339, note)
		if err != nil || state.Verdict.Status != results.Fail {
			continue
		}
		if pass, isFound := t.directPass(state, all); isFound {
			blamePath(&shown[i].Verdict, failingSince, pass)
		}
	}
	return shown
}

// directPass finds the newest verdict of a twin that rules the cluster out. There is none if any twin fails too.
func (t Twins) directPass(failing State, all []State) (newest results.Result, isFound bool) {
	for _, other := range all {
		if !t.areComparable(failing.Verdict, other.Verdict.Check) {
			continue
		}
		if other.Verdict.Status == results.Fail {
			return results.Result{}, false
		}
		isNewer := !isFound || other.Verdict.Start.After(newest.Start)
		if isNewer && rulesOutCluster(other.Verdict, failing) {
			newest = other.Verdict
			isFound = true
		}
	}
	return newest, isFound
}

// areComparable reports whether a check is a twin of the failing one. If the queue may be at fault, it must use the same queue.
func (t Twins) areComparable(failing results.Result, check string) bool {
	mayBeQueue := failing.Reason == results.ReasonRejected || failing.Phase == results.PhaseQueue
	return slices.ContainsFunc(t[failing.Check], func(twin Twin) bool {
		return twin.Check == check && (twin.SameQueue || !mayBeQueue)
	})
}

// rulesOutCluster reports whether a twin's verdict shows that the cluster is not at fault.
// If the failure was on a node, only a pass on that same node does.
func rulesOutCluster(direct results.Result, failing State) bool {
	if direct.Status != results.Pass {
		return false
	}
	hasFailedTarget := slices.ContainsFunc(failing.Targets, func(target results.Result) bool { return target.Status == results.Fail })
	if failing.Verdict.Phase != results.PhaseRun && !hasFailedTarget {
		return true
	}
	node := shortNodeName(failing.Verdict)
	return node != "" && node == shortNodeName(direct)
}

// shortNodeName returns the node on which a job ran, without its domain.
func shortNodeName(verdict results.Result) string {
	node, _ := verdict.Notes.Get(results.NoteNode)
	short, _, _ := strings.Cut(node, ".")
	return short
}

// blamePath adds the blame to a verdict. It is only probable if the direct pass is older than the failure.
func blamePath(verdict *results.Result, failingSince time.Time, pass results.Result) {
	verdict.Notes = slices.Clone(verdict.Notes)
	if pass.Start.Before(failingSince) {
		const probably = ". Probably the fault lies in the CE's path: the same canary passed directly (%s) %s before this began"
		verdict.Notes.Set(results.NoteFaultIn, "probably the CE's path")
		verdict.Message += fmt.Sprintf(probably, pass.Check, units.FormatWholeSeconds(failingSince.Sub(pass.Start)))
		return
	}
	verdict.Notes.Set(results.NoteFaultIn, "the CE's path")
	verdict.Message += ". The fault lies in the CE's path: the same canary passes directly (" + pass.Check + ")"
}
