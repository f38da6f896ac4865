package health

import (
	"slices"
	"testing"
)

func TestATargetsFaultIsADegradedIncidentUntilItIsSeenUpOrLeaves(t *testing.T) {
	// The last target of each is always up, which keeps the check up.
	expect := func(want string, targets ...string) {
		t.Helper()
		if got := describeIncidents(script{name: "a", targets: targets}); got != want {
			t.Errorf("%q: want %q, got %q", targets, want, got)
		}
	}
	expect("", ".x...", ".....")
	expect("", ".qqq.", ".....")
	expect("", ".???.", ".....")
	expect("a degraded 1-2 open n1", ".xx", "...")
	expect("a degraded 1-2 open n1", ".ww", "...")
	expect("a degraded 1-2 recovering n1", ".xx.", "....")
	expect("a degraded 1-2 closed n1", ".xx......", ".........")

	// Other targets' passes neither confirm the fault nor end it.
	expect("", ".x       ", ".........")
	expect("a degraded 1-2 open n1", ".xx      ", ".........")
	expect("a degraded 1-2 closed n1", ".xx-", "....")

	// Targets share an incident if they may have failed at the same moment.
	expect("a degraded 1-4 open n1 n2", ".xxxx", ".xx..", ".....")
	expect("a degraded 1-4 open n1 n2", ".xxxx", ".  xx", ".....")
	expect("a degraded 1-4 open n1; a degraded 3-4 open n2", ".xxxx", "...xx", ".....")
	expect("a degraded 1-2 open n1; a degraded 1-2 open n2", ".xx", ".mm", "...")
}

func TestTargetsThatFailInAnOutageBelongToItUntilItHasSettled(t *testing.T) {
	expect := func(want string, targets ...string) {
		t.Helper()
		if got := describeIncidents(script{name: "a", targets: targets}); got != want {
			t.Errorf("%q: want %q, got %q", targets, want, got)
		}
	}
	expect("a down 1-2 closed n1 n2", ".xxxxx......", ".xx.........")
	expect("a down 1-2 closed n1 n2; a degraded 1-11 open n1", ".xxxxxxxxxxx", ".xx.........")
}

func TestAFaultThatHadStoppedSpreadingOutlastsAnOutageUntested(t *testing.T) {
	expect := func(want string, targets ...string) {
		t.Helper()
		check := script{name: "a", targets: targets, samples: true, isDownAt: 4, opensAtOnce: true}
		if got := describeIncidents(check); got != want {
			t.Errorf("%q: want %q, got %q", targets, want, got)
		}
	}
	expect("a degraded 2-2 open n1; a down 4-4 closed n1 n2", "..x          ", "....x........")
	expect("a down 4-4 closed n1 n2", "..x   .      ", "....x........")
	expect("a down 4-4 closed n1 n2 n3", "..x          ", "..  x........", ".. x         ")
}

func TestOneBadNodeThatTwoChecksSeeIsOneIncident(t *testing.T) {
	got := describeIncidents(
		script{name: "login", targets: []string{".llll", "....."}, tests: loginCause},
		script{name: "home", targets: []string{"...ll", "....."}},
	)
	if want := "login degraded 1-4 open n1 +home"; got != want {
		t.Errorf("want %q, got %q", want, got)
	}
}

func TestATargetThatHasRecoveredAndSettledNoLongerRemains(t *testing.T) {
	check := script{name: "a", targets: []string{".xxxxxxxxx", ".xx.......", ".........."}}
	incidents := recordOf(check).Incidents(justAfter(check))
	if len(incidents) != 1 || !slices.Equal(incidents[0].Remaining(), []string{"n1"}) {
		t.Errorf("got %+v", incidents)
	}
}
