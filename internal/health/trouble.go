package health

import (
	"slices"

	"hpcanary/results"
)

// Severity is how much of a check is broken.
type Severity string

// Degraded is told, and is no downtime.
const (
	Down     Severity = "down"
	Degraded Severity = "degraded"
)

// faultsOf lists the faults that stand in a verdict. One that was imported, or stored
// by the first release, lists no troubles, and then its own finding is all that is known.
func faultsOf(finding results.Finding, troubles []results.Trouble) []results.Trouble {
	if len(troubles) == 0 && finding.IsFault() {
		return []results.Trouble{{Finding: finding}}
	}
	var faults []results.Trouble
	for _, trouble := range troubles {
		if trouble.IsFault() {
			faults = append(faults, trouble)
		}
	}
	return faults
}

// Faults lists what stands against the check.
func (s State) Faults() []results.Trouble { return faultsOf(s.Verdict.Finding, s.Verdict.Troubles) }

// departures are the faults that its round ended, because their targets had left service.
func (s State) departures() []results.Trouble {
	return slices.DeleteFunc(
		slices.Clone(s.Verdict.Troubles),
		func(trouble results.Trouble) bool { return trouble.Sighting != results.Left },
	)
}

// IsDegraded reports whether the check is up, with a fault.
func (s State) IsDegraded() bool { return s.Verdict.Status.Up() && len(s.Faults()) > 0 }

// IsDegraded reports whether the check was up, with a fault.
func (r Run) IsDegraded() bool { return r.Status.Up() && len(faultsOf(r.Finding, r.Troubles)) > 0 }

// HasFaultIn reports whether a fault of that cause stood in the run.
func (r Run) HasFaultIn(cause results.Cause) bool {
	return slices.ContainsFunc(r.Troubles, func(trouble results.Trouble) bool { return trouble.IsFault() && trouble.Cause == cause })
}

// isSighted is false for a trouble that the round only carried over.
func isSighted(trouble results.Trouble) bool {
	return trouble.Sighting == results.Seen || trouble.Sighting == results.Repeated
}

// HasFailed reports whether a round met a failure, be it only on a node that leaves its check up.
func HasFailed(verdict results.Result) bool {
	return verdict.Status == results.Fail || slices.ContainsFunc(verdict.Troubles, func(trouble results.Trouble) bool {
		return trouble.Status == results.Fail && isSighted(trouble)
	})
}

// Suspects are the targets against which a fault stands.
func (s State) Suspects() []string { return targetsOf(s.Faults()) }

func targetsOf(troubles []results.Trouble) (targets []string) {
	for _, trouble := range troubles {
		targets = append(targets, trouble.Targets...)
	}
	return sortedSet(targets)
}

func sortedSet(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}

// wholeOf gives the trouble of the check as a whole, which is zero if there is none.
func wholeOf(troubles []results.Trouble) results.Trouble {
	for _, trouble := range troubles {
		if len(trouble.Targets) == 0 && isSighted(trouble) {
			return trouble
		}
	}
	return results.Trouble{}
}

// Cause is where the fault lies that fails or blinds the check as a whole. It is zero if that is not known.
func (s State) Cause() results.Cause { return wholeOf(s.Verdict.Troubles).Cause }

// sameTroubles leaves the messages aside, since they hold figures.
func sameTroubles(a, b []results.Trouble) bool {
	return slices.EqualFunc(a, b, func(a, b results.Trouble) bool {
		isAlike := a.Status == b.Status && a.Reason == b.Reason && a.Cause == b.Cause && a.Sighting == b.Sighting
		return isAlike && slices.Equal(a.Targets, b.Targets) && slices.Equal(a.SubmitHosts, b.SubmitHosts)
	})
}

// onTheWay are the parts that a user passes through, in order.
var onTheWay = []results.Part{results.PartName, results.PartLogin, results.PartController, results.PartQueues}

// comesBefore reports whether a user must get past one part to meet the other.
func comesBefore(part, other results.Part) bool {
	at := slices.Index(onTheWay, part)
	otherAt := slices.Index(onTheWay, other)
	return at >= 0 && other != "" && other != results.PartProber && (otherAt < 0 || at < otherAt)
}

// IsSingle reports whether a cluster has one of the part, so that two checks which fail in it at once have met one fault.
func IsSingle(part results.Part) bool { return comesBefore(part, results.PartQueues) }

// Changes lists the faults that have begun from one state of a check to the next, and the causes of those that have ended.
// The prober's own blindness counts as one.
func Changes(before, after State) (begun []results.Trouble, ended []results.Cause) {
	if len(before.Verdict.Troubles)+len(after.Verdict.Troubles) == 0 {
		return nil, nil
	}
	begun = newIn(after, before)
	for _, trouble := range newIn(before, after) {
		ended = append(ended, trouble.Cause)
	}
	return begun, ended
}

// newIn lists the troubles of one state that have a target which the other lacks.
func newIn(state, other State) (found []results.Trouble) {
	known := map[Member]bool{}
	for _, trouble := range other.Verdict.Troubles {
		for _, subject := range subjectsOf(trouble) {
			known[subject] = true
		}
	}
	for _, trouble := range state.Verdict.Troubles {
		if slices.ContainsFunc(subjectsOf(trouble), func(subject Member) bool { return !known[subject] }) {
			found = append(found, trouble)
		}
	}
	return found
}

func subjectsOf(trouble results.Trouble) []Member {
	isBlindness := trouble.Status == results.Unknown && trouble.Cause.Part == results.PartProber
	switch {
	case len(trouble.Targets) == 0 && (trouble.IsFault() || isBlindness):
		return []Member{{Status: trouble.Status, Cause: trouble.Cause}}
	case trouble.IsFault():
		return membersOf("", trouble)
	}
	return nil
}
