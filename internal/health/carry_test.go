package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/results"
)

// describeState gives the verdict's status, and then each trouble's targets, status and sighting.
func describeState(state State) string {
	parts := []string{string(state.Verdict.Status)}
	for _, trouble := range state.Verdict.Troubles {
		subject := cmp.Or(strings.Join(trouble.Targets, ","), "whole")
		parts = append(parts, fmt.Sprintf("%s %s %s", subject, trouble.Status, cmp.Or(trouble.Sighting, "seen")))
	}
	return strings.Join(parts, "; ")
}

func TestAFaultStandsUntilARoundGetsAsFarAsIt(t *testing.T) {
	for _, test := range []struct {
		name  string
		check script
		want  string
	}{
		{name: "another node's pass does not clear it", check: script{targets: []string{"x ", ".."}}, want: "warn; n1 fail held"},
		{name: "its own pass does", check: script{targets: []string{"x .", "..."}}, want: "pass"},
		{name: "its own unknown does not", check: script{targets: []string{"x?", ".."}}, want: "warn; n1 fail held; n1 unknown seen"},
		{name: "it leaves service", check: script{targets: []string{"x-", ".."}}, want: "pass; n1 fail left"},
		{name: "and that is said once", check: script{targets: []string{"x--", "..."}}, want: "pass"},
		{name: "targets that fail alike are one trouble", check: script{targets: []string{"x", "x", "."}}, want: "warn; n1,n2 fail seen"},
		{name: "a failed login hides it", check: script{targets: []string{"ml", ".."}}, want: "warn; n1 fail seen; n1 fail held"},
		{name: "one that gets further replaces it", check: script{targets: []string{"lm", ".."}}, want: "warn; n1 fail seen"},
		{name: "all targets fail", check: script{targets: []string{"x"}}, want: "fail; n1 fail seen; whole fail seen"},
		{name: "a sample of many nodes fails", check: script{targets: []string{"x"}, samples: true}, want: "warn; n1 fail seen"},
		{name: "a job that waits does not show that jobs run", check: script{whole: "rq"}, want: "unknown; whole fail held"},
		{name: "it does show that the controller answers", check: script{whole: "cq"}, want: "warn"},
		{name: "a failed login does not show that jobs run", check: script{whole: "rl"}, want: "fail; whole fail seen; whole fail held"},
		{name: "a job that passes does", check: script{whole: "rq."}, want: "pass"},
	} {
		states := test.check.states()
		if got := describeState(states[len(states)-1]); got != test.want {
			t.Errorf("%s: want %q, got %q", test.name, test.want, got)
		}
	}
}

func TestATargetThatWasNotSeenKeepsItsLastResultAndIsNamedInTheVerdict(t *testing.T) {
	state := script{targets: []string{"m ", ".."}}.states()[1]
	kept := state.Targets[len(state.Targets)-1]
	if kept.Target != "n1" || !kept.Start.Equal(minute(0)) || !kept.ValidUntil.Equal(state.Verdict.ValidUntil) {
		t.Errorf("it kept %+v", kept)
	}
	verdict := state.Verdict
	if verdict.Reason != results.ReasonHung || !strings.HasPrefix(verdict.Message, "n1: it hangs (as last seen); ") {
		t.Errorf("the verdict is %+v", verdict.Finding)
	}
}

func TestAHeldTargetDoesNotKeepTheWordsOfOneThatHasRecovered(t *testing.T) {
	after := func(before State, findings map[string]results.Finding) State {
		round := Round{CauseOf: causeOf, Matters: func(results.Result) bool { return true }}
		round.HasLeft = func(results.Result) bool { return false }
		round.LastGood = func(string) time.Time { return time.Time{} }
		round.Verdict = verdictAt(0, '.')
		for _, target := range slices.Sorted(maps.Keys(findings)) {
			round.Targets = append(round.Targets, results.Result{Target: target, Finding: findings[target]})
		}
		return round.After(before)
	}
	state := after(State{}, map[string]results.Finding{
		"n1": {Status: results.Fail, Message: "the first"},
		"n2": {Status: results.Fail, Message: "the second"},
	})
	state = after(state, map[string]results.Finding{"n1": {Status: results.Pass}})
	if !strings.HasPrefix(state.Verdict.Message, "n2: the second (as last seen)") {
		t.Errorf("it says %q", state.Verdict.Message)
	}
}
