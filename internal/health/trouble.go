package health

import (
	"slices"

	"hpcanary/results"
)

// faultsOf lists the faults that stand in a verdict. A verdict that was imported, or stored
// by the first release, lists no troubles, and then its own finding is all that is known.
func faultsOf(finding results.Finding, troubles []results.Trouble) []results.Trouble {
	if len(troubles) == 0 && finding.IsFault() {
		return []results.Trouble{{Finding: finding}}
	}
	return faultsAmong(troubles)
}

func faultsAmong(troubles []results.Trouble) (faults []results.Trouble) {
	for _, trouble := range troubles {
		if trouble.IsFault() {
			faults = append(faults, trouble)
		}
	}
	return faults
}

// Faults lists the faults that stand against the check, whether or not its last round saw them.
func (s State) Faults() []results.Trouble { return faultsOf(s.Verdict.Finding, s.Verdict.Troubles) }

// departures lists the faults that the last round ended because their targets had left service.
func (s State) departures() (left []results.Trouble) {
	for _, trouble := range s.Verdict.Troubles {
		if trouble.Sighting == results.Left {
			left = append(left, trouble)
		}
	}
	return left
}

// WithHeldFaultsOf adds the targets' faults that another state holds, and that were last seen after this state's round.
func (s State) WithHeldFaultsOf(other State) State {
	last := indexByTarget(other.Targets)
	known := s.Suspects()
	isOld := func(target string) bool {
		return !last[target].Start.After(s.Verdict.Start) || slices.Contains(known, target)
	}
	for _, trouble := range other.Faults() {
		trouble.Targets = slices.DeleteFunc(slices.Clone(trouble.Targets), isOld)
		if trouble.Sighting != results.Held || len(trouble.Targets) == 0 {
			continue
		}
		s.Verdict.Troubles = append(slices.Clip(s.Verdict.Troubles), trouble)
		isReplaced := func(own results.Result) bool { return slices.Contains(trouble.Targets, own.Target) }
		s.Targets = slices.DeleteFunc(slices.Clone(s.Targets), isReplaced)
		for _, target := range trouble.Targets {
			s.Targets = append(s.Targets, last[target])
		}
	}
	return s
}

// Suspects lists the targets against which a fault stands, sorted.
func (s State) Suspects() []string { return targetsOf(s.Faults()) }

// HeldTargets lists the suspects that the last round did not see, sorted.
func (s State) HeldTargets() []string {
	return targetsOf(slices.DeleteFunc(s.Faults(), func(trouble results.Trouble) bool { return trouble.Sighting != results.Held }))
}

// Cause is where the fault lies that fails or blinds the check as a whole. It is zero if that is not known.
func (s State) Cause() results.Cause { return wholeOf(s.Verdict.Troubles).Cause }

// Cause is where the fault lay that failed or blinded the check as a whole. It is zero if that is not known.
func (r Run) Cause() results.Cause { return wholeOf(r.Troubles).Cause }

// IsDegraded reports whether the check is up, with a fault.
func (s State) IsDegraded() bool { return s.Verdict.Status.Up() && len(s.Faults()) > 0 }

// IsDegraded reports whether the check was up, with a fault.
func (r Run) IsDegraded() bool { return r.Status.Up() && len(faultsOf(r.Finding, r.Troubles)) > 0 }

// HasFaultIn reports whether a fault of that cause stood in the run.
func (r Run) HasFaultIn(cause results.Cause) bool {
	return slices.ContainsFunc(r.Troubles, func(trouble results.Trouble) bool { return trouble.IsFault() && trouble.Cause == cause })
}

// isSighted reports whether a trouble comes from its round's own results, and was not carried over from an earlier round.
func isSighted(trouble results.Trouble) bool {
	return trouble.Sighting == results.Seen || trouble.Sighting == results.Repeated
}

func isSightedFailure(trouble results.Trouble) bool {
	return trouble.Status == results.Fail && isSighted(trouble)
}

// HasFailed reports whether a round met a failure, even one on a single node that leaves the check up.
func HasFailed(verdict results.Result) bool {
	return verdict.Status == results.Fail || slices.ContainsFunc(verdict.Troubles, isSightedFailure)
}

// onlyWaits reports whether a finding says no more than that a job has yet to run or to end.
func onlyWaits(finding results.Finding) bool {
	return finding.Reason == results.ReasonBusy || finding.Reason == results.ReasonWaiting
}

func targetsOf(troubles []results.Trouble) (targets []string) {
	for _, trouble := range troubles {
		targets = append(targets, trouble.Targets...)
	}
	return sortedSet(targets)
}

// sortedSet sorts names in place, and keeps each once.
func sortedSet(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}

// wholeOf returns the trouble that the round found in the check as a whole. It is zero if there is none.
func wholeOf(troubles []results.Trouble) results.Trouble {
	for _, trouble := range troubles {
		if len(trouble.Targets) == 0 && isSighted(trouble) {
			return trouble
		}
	}
	return results.Trouble{}
}

// sameTroubles does not compare the messages, since the figures in them differ from round to round.
func sameTroubles(a, b []results.Trouble) bool {
	return slices.EqualFunc(a, b, func(a, b results.Trouble) bool {
		isAlike := a.Status == b.Status && a.Reason == b.Reason && a.Cause == b.Cause && a.Sighting == b.Sighting
		return isAlike && slices.Equal(a.Targets, b.Targets) && slices.Equal(a.SubmitHosts, b.SubmitHosts)
	})
}

// wayIn lists the parts that a user passes through, in order. Any other part, such as a mount, comes after them all.
var wayIn = []results.Part{results.PartName, results.PartLogin, results.PartController, results.PartQueues}

// comesBefore reports whether a user must get past one part to meet the other.
func comesBefore(part, other results.Part) bool {
	at := slices.Index(wayIn, part)
	if at < 0 || other == "" || other == results.PartProber {
		return false
	}
	otherAt := slices.Index(wayIn, other)
	return otherAt < 0 || at < otherAt
}

// IsSingle reports whether a cluster has only one of the part: its name, its logins or its controller.
// Two checks that fail in such a part at the same time have met the same fault.
func IsSingle(part results.Part) bool { return comesBefore(part, results.PartQueues) }

// Changes compares two states of a check. It lists the faults that have begun, and the causes of those that have ended.
// Here, the prober's own blindness counts as a fault.
func Changes(before, after State) (begun []results.Trouble, ended []results.Cause) {
	if len(before.Verdict.Troubles) == 0 && len(after.Verdict.Troubles) == 0 {
		return nil, nil
	}
	begun = troublesOnlyIn(after, before)
	for _, trouble := range troublesOnlyIn(before, after) {
		ended = append(ended, trouble.Cause)
	}
	return begun, ended
}

// troublesOnlyIn lists the troubles of a state that have some subject which the other state's troubles lack.
func troublesOnlyIn(state, other State) (found []results.Trouble) {
	inOther := map[Member]bool{}
	for _, trouble := range other.Verdict.Troubles {
		for _, subject := range subjectsOf(trouble) {
			inOther[subject] = true
		}
	}
	isNew := func(subject Member) bool { return !inOther[subject] }
	for _, trouble := range state.Verdict.Troubles {
		if slices.ContainsFunc(subjectsOf(trouble), isNew) {
			found = append(found, trouble)
		}
	}
	return found
}

// subjectsOf says what a fault is about: each of its targets, or else the check as a whole, with the status and the cause.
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
