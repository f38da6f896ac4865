package health

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// describeAlarm gives the alarm of the first check, a second into its last minute.
func describeAlarm(maintenance string, checks ...script) string {
	record := recordOf(checks...)
	record.Windows = windowsOf(maintenance)
	now := justAfter(checks[0])
	states := checks[0].states()
	unclosed := slices.DeleteFunc(record.Incidents(now), func(incident Incident) bool { return incident.Standing == Closed })
	alarm := record.Alarm(states[len(states)-1].At(now).Verdict, unclosed, midnight, now)

	var words []string
	say := func(holds bool, word string) {
		if holds {
			words = append(words, word)
		}
	}
	say(len(alarm.Incidents) > 0, "incident")
	say(len(alarm.Firing) > 0, "firing")
	say(alarm.IsDown, "down")
	say(alarm.IsDegraded, "degraded")
	say(alarm.Muted, "muted")
	say(alarm.IsBlind, fmt.Sprint("blind since ", alarm.BlindSince.Minute()))
	say(!alarm.UpSince.IsZero(), fmt.Sprint("up since ", alarm.UpSince.Minute()))
	return strings.Join(words, ", ")
}

func TestWhenACheckWakesSomebody(t *testing.T) {
	expect := func(want, maintenance, minutes string) {
		t.Helper()
		if got := describeAlarm(maintenance, script{name: "a", whole: minutes}); got != want {
			t.Errorf("%q: want %q, got %q", minutes, want, got)
		}
	}
	expect("up since 0", "", "...")
	expect("", "", "..x")
	expect("incident, firing, down", "", ".xx")
	expect("incident, firing, degraded, up since 0", "", ".ww")
	expect("incident, firing, down", "", ".xx..")
	expect("up since 3", "", ".xx......")
	expect("incident, down", "", ".xx???")
	expect("incident, muted", "   MM", ".xxxx")

	expect("", "", ".??????????")
	expect("blind since 1", "", ".???????????")
	expect("blind since 2", "", ".            ")
	expect("", "", ".bbbbbbbbbbb")
	expect("", "", ".p")
	expect("blind since 1", "", ".pp")
	expect("muted", "MMMMMMMMMMMM", ".???????????")
	expect("", "MMMMM", ".???????????")
}

func TestAnAlertWaitsAWhileForTheChecksThatCouldExplainIt(t *testing.T) {
	const held, firing = "incident", "incident, firing, down"
	for _, test := range []struct {
		name         string
		check, other script
		want         string
	}{
		{
			name:  "a needed check has not run since the failure",
			check: script{name: "batch", whole: ".cc", needs: "login"},
			other: script{name: "login", whole: ".  ", holdsLong: true},
			want:  held,
		},
		{
			name:  "it has not run for five minutes",
			check: script{name: "batch", whole: ".cccccc", needs: "login"},
			other: script{name: "login", whole: ".      ", holdsLong: true},
			want:  firing,
		},
		{
			name:  "it is overdue",
			check: script{name: "batch", whole: ".cc", needs: "login"},
			other: script{name: "login", whole: ".  "},
			want:  firing,
		},
		{
			name:  "it has passed since",
			check: script{name: "batch", whole: ".cc", needs: "login"},
			other: script{name: "login", whole: "..."},
			want:  firing,
		},
		{
			name:  "it has failed once, and may yet open its own incident",
			check: script{name: "batch", whole: ".cc", needs: "login"},
			other: script{name: "login", whole: "..l"},
			want:  held,
		},
		{
			name:  "it cannot tell",
			check: script{name: "batch", whole: ".cc", needs: "login"},
			other: script{name: "login", whole: ".??"},
			want:  firing,
		},
		{
			name:  "the check of that part has yet to look",
			check: script{name: "batch", whole: ".cc"},
			other: script{name: "sched", whole: ".  ", tests: controllerCause, looksAt: controllerCause},
			want:  held,
		},
		{
			name:  "it has not looked for two minutes",
			check: script{name: "batch", whole: ".ccc"},
			other: script{name: "sched", whole: ".   ", tests: controllerCause, looksAt: controllerCause},
			want:  firing,
		},
		{
			name:  "it has looked, and found nothing",
			check: script{name: "batch", whole: ".cc"},
			other: script{name: "sched", whole: "...", tests: controllerCause, looksAt: controllerCause},
			want:  firing,
		},
	} {
		if got := describeAlarm("", test.check, test.other); got != test.want {
			t.Errorf("%s: want %q, got %q", test.name, test.want, got)
		}
	}
}
