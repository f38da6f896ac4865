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
	return State{Verdict: round[len(round)-1], Targets: round[:len(round)-1]}
}

// Untested is the state of a check that has no result.
func Untested(check, message string) State {
	return State{Verdict: results.Result{Check: check, Finding: fault.Unknown(results.ReasonUntested, "", message).Finding}}
}

// Results lists the targets' results and then the verdict.
func (s State) Results() []results.Result { return append(slices.Clone(s.Targets), s.Verdict) }

// AllUp reports whether the verdict and every target are up, so that nothing is left to repeat.
func (s State) AllUp() bool {
	hasTargetDown := slices.ContainsFunc(s.Targets, func(target results.Result) bool { return !target.Status.Up() })
	return s.Verdict.Status.Up() && !hasTargetDown && len(Listed(s.Verdict, results.NoteCannotSubmit)) == 0
}

// Listed gives the login nodes in a NoteCanSubmit or NoteCannotSubmit.
func Listed(verdict results.Result, note string) []string {
	names, _ := verdict.Notes.Get(note)
	return strings.Fields(names)
}

// holdsAt is false for what begins in the future too: the clock has been set back since.
func holdsAt(now, start, until time.Time) bool {
	return now.Before(until) && start.Before(now.Add(time.Minute))
}

func holds(result results.Result, now time.Time) bool {
	return holdsAt(now, result.Start, result.ValidUntil)
}

// At returns the state as of now. What is overdue turns unknown, so that silence is never green.
func (s State) At(now time.Time) State {
	if s.Verdict.Start.IsZero() || (holds(s.Verdict, now) && !slices.ContainsFunc(s.Targets, func(target results.Result) bool { return !holds(target, now) })) {
		return s
	}
	round := s.Results()
	for i, result := range round {
		if !holds(result, now) {
			round[i].Finding = fault.Unknown(results.ReasonStale, "", fmt.Sprintf("no result for %s; the last was %s",
				units.FormatWholeSeconds(now.Sub(result.Start).Abs()), result.Status)).Finding
		}
	}
	return StateOf(round)
}

// Present chooses among the latest states of one check, one from each origin: the newest that holds and that saw anything.
func Present(now time.Time, states ...State) (present State) {
	weight := func(state State) int {
		_, isReserved := state.Verdict.Notes.Get(results.NoteReservation)
		switch {
		case state.Verdict.Start.IsZero():
			return 0
		case !holds(state.Verdict, now):
			return 1
		case state.Verdict.Origin != results.Scheduled && (isReserved || state.Verdict.Status == results.Unknown):
			return 2 // it says nothing of what users meet
		}
		return 3
	}
	for _, state := range states {
		if cmp.Or(weight(state)-weight(present), state.Verdict.Start.Compare(present.Verdict.Start)) > 0 {
			present = state
		}
	}
	return present
}

// Current returns the state of each named check as of now, from the latest round of each origin.
func Current(checks []string, rounds [][]results.Result, now time.Time) []State {
	latest := map[string]State{}
	for _, round := range rounds {
		state := StateOf(round)
		latest[state.Verdict.Check] = Present(now, latest[state.Verdict.Check], state)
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

// Overall is the worst of the verdicts.
func Overall(states []State) results.Status {
	worst := results.Pass
	for _, state := range states {
		if state.Verdict.Status.WorseThan(worst) {
			worst = state.Verdict.Status
		}
	}
	return worst
}

// Latest is the one whose faults the next round carries on. It may be overdue, since a fault stands until its target is seen.
func Latest(a, b State) State {
	if b.Verdict.Start.After(a.Verdict.Start) {
		return b
	}
	return a
}
