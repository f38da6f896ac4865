package payload

import (
	"slices"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// leastSuspension is more than a node that is merely overloaded is likely to keep a process waiting.
const leastSuspension = 2 * time.Second

// reasonsOfTime are the failures that a network test can come to only because its nodes stood still.
var reasonsOfTime = []results.Reason{results.ReasonTimeout, results.ReasonUnreachable, results.ReasonRefused, results.ReasonExit}

// Discount takes from a task's results what a suspension of its job may have falsified: every time and rate,
// and every failure of a link. Other failures stand, as their time limits count only the time that the job ran.
func (t Task) Discount(found []results.Result, suspended time.Duration) []results.Result {
	if suspended < leastSuspension || t.Soak != nil || t.GPU != nil { // a soak makes up for the time, and a GPU has its own clock
		return found
	}
	message := "its job was suspended for " + units.FormatWholeSeconds(suspended) + " during the test"
	untested := fault.Unknown(results.ReasonUntested, results.PhaseRun, message).Finding
	isLink := func(result results.Result) bool { return results.ScopeOf(result) == results.ScopeLink }
	found = slices.DeleteFunc(found, isLink)
	for i, result := range found {
		hasFigures := len(result.Values) > 0 || len(result.Phases) > 0
		isFabricsOwnFault := !result.Status.Up() && (result.Phase == PhasePort || !slices.Contains(reasonsOfTime, result.Reason))
		isSpoiled := result.Status.Up() && hasFigures
		if t.Fabric != nil {
			isSpoiled = !isFabricsOwnFault
		}
		found[i].Seconds = max(units.Measured(result.Seconds-suspended.Seconds()), 0)
		if isSpoiled {
			isUnread := func(note results.Entry[string]) bool { return note.Name == results.NoteUnread }
			found[i] = results.Result{Target: result.Target, Finding: untested, Notes: slices.DeleteFunc(result.Notes, isUnread)}
		}
	}
	if len(found) == 0 {
		return []results.Result{{Finding: untested}}
	}
	return found
}
