package health

import (
	"testing"
)

func TestBlockedTimeIsDownOnlyWhileANeededCheckIs(t *testing.T) {
	for _, test := range []struct {
		name, login, batch, maintenanceOfLogin string
		isFirstEdition                         bool
		want                                   string
	}{
		{name: "all of it", login: ".xxx.", batch: ".bbb.", want: ".xxx."},
		{name: "before and after the outage", login: "..x..", batch: ".bbb.", want: ".?x?."},
		{name: "two outages", login: "x.x?x", batch: "bbbbb", want: "x?x?x"},
		{name: "unknown for another reason", login: ".xxx.", batch: ".???.", want: ".???."},
		{name: "it passed all the same", login: ".xxx.", batch: ".....", want: "....."},
		{name: "the needed check is in maintenance", login: ".xxx.", batch: ".bbb.", maintenanceOfLogin: "MMM", want: ".??x."},
		{name: "the first release's rules", login: ".xxx.", batch: ".bbb.", isFirstEdition: true, want: ".???."},
	} {
		record := recordOf(
			script{name: "login", whole: test.login},
			script{name: "batch", whole: test.batch, needs: "login"},
			script{name: "scratch", whole: test.batch, needs: "batch"},
			script{name: "other", whole: ".bbb."},
		)
		record.Windows = windowsOf(test.maintenanceOfLogin, "login")
		if test.isFirstEdition {
			record.Rules.Edition = 0
		}
		charged := record.Charged()
		for check, want := range map[string]string{"batch": test.want, "scratch": test.want, "other": ".???."} {
			if got := draw(NewTimeline(charged[check], nil, between(0, 5))); got != want {
				t.Errorf("%s, %s: want %q, got %q", test.name, check, want, got)
			}
		}
	}
}

func TestAFailureOverrunsMaintenanceOnlyIfItIsSeenAfterIt(t *testing.T) {
	expect := func(record Record, want string) {
		t.Helper()
		record.Windows = windowsOf("MMM")
		timeline := NewTimeline(record.Observed()["a"], Scheduled(record.Windows, "a", 0), between(0, 6))
		if got := draw(timeline); got != want {
			t.Errorf("want %q, got %q", want, got)
		}
	}
	expect(recordOf(script{name: "a", whole: "xxx .."}), "MMM ..")
	expect(recordOf(script{name: "a", whole: "xxxx.."}), "MMMx..")
	expect(recordOf(script{name: "a", whole: "xxx x."}), "MMMxx.")

	// Neither an import nor the first release looked again when the window ended, so their failures stand.
	imported := recordOf()
	imported.Runs["a"] = runsOf("xxx ..")
	expect(imported, "MMMx..")
	firstEdition := recordOf(script{name: "a", whole: "xxx .."})
	firstEdition.Rules.Edition = 0
	expect(firstEdition, "MMMx..")
}
