package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// State is how a check stands at one moment.
type State struct {
	// Verdict has a zero Start if the check has never run.
	Verdict results.Result
	Targets []results.Result
}

// StateOf splits a round, which is its targets' results and then its verdict.
func StateOf(round []results.Result) State {
	last := len(round) - 1
	return State{Verdict: round[last], Targets: round[:last]}
}

// Untested returns the state of a check that has no result.
func Untested(check, message string) State {
	finding := fault.Unknown(results.ReasonUntested, "", message).Finding
	return State{Verdict: results.Result{Check: check, Finding: finding}}
}

// Results lists the targets' results and then the verdict.
func (s State) Results() []results.Result { return append(slices.Clone(s.Targets), s.Verdict) }

// AllUp reports whether the verdict and every target are up, and every login node that was tried can submit.
func (s State) AllUp() bool {
	hasTargetNotUp := slices.ContainsFunc(s.Targets, func(target results.Result) bool { return !target.Status.Up() })
	return s.Verdict.Status.Up() && !hasTargetNotUp && len(ListedLoginNodes(s.Verdict, results.NoteCannotSubmit)) == 0
}

// HasMoreToTest reports whether anything has failed, has gone untested, or has a warning that users would suffer from.
func (s State) HasMoreToTest() bool {
	return !s.AllUp() || slices.ContainsFunc(s.Results(), results.Result.IsFault)
}

// ListedLoginNodes returns the login nodes in a verdict's NoteCanSubmit or NoteCannotSubmit.
func ListedLoginNodes(verdict results.Result, note string) []string {
	names, _ := verdict.Notes.Get(note)
	return strings.Fields(names)
}

// holdsAt reports whether something that is valid from start to until holds now.
// What starts over a minute from now does not hold, since the clock must have been set back.
func holdsAt(now, start, until time.Time) bool {
	return now.Before(until) && start.Before(now.Add(time.Minute))
}

func holds(result results.Result, now time.Time) bool {
	return holdsAt(now, result.Start, result.ValidUntil)
}

// At returns the state as of now. A result that is overdue turns unknown, so that silence is never green.
func (s State) At(now time.Time) State {
	if s.Verdict.Start.IsZero() {
		return s
	}
	isOverdue := func(result results.Result) bool { return !holds(result, now) }
	if !isOverdue(s.Verdict) && !slices.ContainsFunc(s.Targets, isOverdue) {
		return s
	}
	round := s.Results()
	for i, result := range round {
		if isOverdue(result) {
			age := units.FormatWholeSeconds(now.Sub(result.Start).Abs())
			message := fmt.Sprintf("no result for %s; the last was %s", age, result.Status)
			round[i].Finding = fault.Unknown(results.ReasonStale, "", message).Finding
		}
	}
	return StateOf(round)
}

// Present chooses which of a check's latest states to show, given one from each origin.
// It takes the newest of those that say the most about the present.
func Present(now time.Time, states ...State) (present State) {
	for _, state := range states {
		byRelevance := cmp.Compare(state.relevance(now), present.relevance(now))
		byStart := state.Verdict.Start.Compare(present.Verdict.Start)
		if cmp.Or(byRelevance, byStart) > 0 {
			present = state
		}
	}
	return present
}

// relevance ranks how much a state says about what users meet now.
func (s State) relevance(now time.Time) int {
	const (
		neverRan = iota
		overdue
		// inconclusive is a run by hand or in a trial that could not tell, or that used a reservation.
		inconclusive
		conclusive
	)
	_, isReserved := s.Verdict.Notes.Get(results.NoteReservation)
	switch {
	case s.Verdict.Start.IsZero():
		return neverRan
	case !holds(s.Verdict, now):
		return overdue
	case s.Verdict.Origin != results.Scheduled && (isReserved || s.Verdict.Status == results.Unknown):
		return inconclusive
	}
	return conclusive
}

// Current returns the state of each named check as of now, from the latest round of each origin.
func Current(checks []string, rounds [][]results.Result, now time.Time) []State {
	latest := map[string]State{}
	for _, round := range rounds {
		state := StateOf(round)
		check := state.Verdict.Check
		latest[check] = Present(now, latest[check], state)
	}
	states := make([]State, len(checks))
	for i, check := range checks {
		state, found := latest[check]
		if !found {
			state = Untested(check, "no result yet")
		}
		states[i] = state.At(now)
	}
	return states
}

// Overall returns the worst status among the verdicts.
func Overall(states []State) results.Status {
	worst := results.Pass
	for _, state := range states {
		if state.Verdict.Status.WorseThan(worst) {
			worst = state.Verdict.Status
		}
	}
	return worst
}

// Latest returns the newer of two states, which is the one whose faults the next round carries on.
// Unlike Present, it may choose one that is overdue, since a fault stands until its target is seen again.
func Latest(a, b State) State {
	if b.Verdict.Start.After(a.Verdict.Start) {
		return b
	}
	return a
}
