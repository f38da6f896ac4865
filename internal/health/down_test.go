package health

import "testing"

func TestChecksThatAreDownByOneFaultShareOneIncident(t *testing.T) {
	for _, test := range []struct {
		name   string
		checks []script
		want   string
	}{
		{
			name: "it belongs to the check that tests the part, though another failed a little sooner",
			checks: []script{
				{name: "batch", whole: ".cccc"},
				{name: "sched", whole: "..ccc", tests: controllerCause},
			},
			want: "sched down 2-4 open +batch",
		},
		{
			name: "or else to the first that failed",
			checks: []script{
				{name: "batch", whole: "..ccc"},
				{name: "gpu", whole: ".cccc"},
			},
			want: "gpu down 1-4 open +batch",
		},
		{
			name: "different causes are different incidents, however close in time",
			checks: []script{
				{name: "batch", whole: ".ccc"},
				{name: "scratch", whole: ".mmm"},
			},
			want: "batch down 1-3 open; scratch down 1-3 open",
		},
		{
			name: "a check that goes on failing once the incident has settled gets its own",
			checks: []script{
				{name: "batch", whole: ".cccccccccccc"},
				{name: "sched", whole: ".ccc.........", tests: controllerCause},
			},
			want: "sched down 1-3 closed +batch; batch down 9-12 open",
		},
		{
			name: "checks that lose a mount together have met one fault",
			checks: []script{
				{name: "read", whole: ".mmmm"},
				{name: "write", whole: ". mmm"},
			},
			want: "read down 1-4 open +write",
		},
		{
			name: "but not if one has been seen to use the mount since the other lost it",
			checks: []script{
				{name: "read", whole: ".mmmm"},
				{name: "write", whole: "...mm"},
			},
			want: "read down 1-4 open; write down 3-4 open",
		},
		{
			name: "a check that is blocked is listed under the one that it needs",
			checks: []script{
				{name: "login", whole: "..lll", tests: loginCause},
				{name: "batch", whole: "..lbb", needs: "login"},
			},
			want: "login down 2-4 open +batch",
		},
	} {
		if got := describeIncidents(test.checks...); got != test.want {
			t.Errorf("%s: want %q, got %q", test.name, test.want, got)
		}
	}
}

func TestAFailureOfAnotherCauseEndsAFaultOnlyIfItGotFurther(t *testing.T) {
	for minutes, want := range map[string]string{
		".llcc": "batch down 1-2 recovering; batch down 3-4 open",
		".ccll": "batch down 1-2 unseen; batch down 3-4 open",
	} {
		if got := describeIncidents(script{name: "batch", whole: minutes}); got != want {
			t.Errorf("%q: want %q, got %q", minutes, want, got)
		}
	}
}

func TestOneFailedLoginOfAJobIsHeldToTheRuleOfTheLoginCheck(t *testing.T) {
	for failure, want := range map[string]int{".l.": 0, ".c.": 1} {
		batch := script{name: "batch", whole: failure, needs: "login"}
		record := recordOf(batch, script{name: "login", whole: "...", tests: loginCause})
		record.Rules.Checks[0].After = 1
		if got := record.Incidents(justAfter(batch)); len(got) != want {
			t.Errorf("%q: want %d incidents, got %+v", failure, want, got)
		}
	}
}
