package health

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"hpcanary/config"
	"hpcanary/results"
)

var joinRules = config.Rules{Checks: []config.CheckRule{config.DefaultCheckRule("c", time.Minute, true)}}

// joinOf takes each vantage's minutes. It gives the status in the middle of each minute by its first letter, or a space for none.
func joinOf(vantages ...string) (joint Joint, minutes string) {
	all := RunsByVantage{}
	for i, own := range vantages {
		all[fmt.Sprint("v", i)] = map[string][]Run{"c": runsOf(own)}
	}
	joint = Join(all, []string{"c"}, joinRules, minute(len(vantages[0])))
	for at := range len(vantages[0]) {
		middle := minute(at).Add(30 * time.Second)
		letter := " "
		for _, run := range During(joint.Runs["c"], results.Period{From: middle, To: middle.Add(time.Second)}) {
			letter = string(run.Status[:1])
		}
		minutes += letter
	}
	return joint, minutes
}

func TestJoin(t *testing.T) {
	for name, one := range map[string]struct {
		vantages      []string
		want          string
		disagreements int
	}{
		"both fail":                {[]string{"..lll..", "..lll.."}, "ppfffpp", 0},
		"one fails":                {[]string{"..lll..", "......."}, "ppppppp", 1},
		"two of three fail":        {[]string{"..lll..", "..lll..", "......."}, "ppppppp", 2},
		"the other is blind":       {[]string{"..lll..", "..???.."}, "ppfffpp", 0},
		"the other is dead":        {[]string{"...ll..", ".      "}, "pppffpp", 0},
		"an old pass is no answer": {[]string{"..lll..", "..     "}, "ppfffpp", 0},
		"one is dead":              {[]string{".     .", "......."}, "ppppppp", 0},
		"an outage on a bad path":  {[]string{".llllll", "...ll.."}, "pppffpp", 2},
		"alone on a bad path":      {[]string{".llllllll", "...    .."}, "pppp   pp", 2},
		"nobody sees":              {[]string{".???...", ".???..."}, "puuuppp", 0},
	} {
		joint, got := joinOf(one.vantages...)
		if got != one.want || len(joint.Disagreements["c"]) != one.disagreements {
			t.Errorf("%s: got %q and %v", name, got, joint.Disagreements)
		}
	}
}

func TestFaultsOfDifferentTargetsAtEachVantageAreThoseOfTheirPaths(t *testing.T) {
	expect := func(want string, first, second script) {
		t.Helper()
		first.name, second.name = "c", "c"
		record := recordOf(first)
		joint := Join(RunsByVantage{"v0": record.Runs, "v1": recordOf(second).Runs}, []string{"c"}, record.Rules, justAfter(first))
		got := ""
		for at := range first.minutes() {
			got += string(lastOf(During(joint.Runs["c"], between(at, at+1))).Status + " ")[:1]
		}
		for _, incident := range (Record{Runs: joint.Runs, Rules: record.Rules}).Incidents(justAfter(first)) {
			got += " " + strings.Join(incident.Targets, ",")
		}
		if got != want {
			t.Errorf("%q and %q: want %q, got %q", first.targets, second.targets, want, got)
		}
	}
	const well, long, short = "........", ".lllllll", "...lll.."
	seeing := func(targets ...string) script { return script{targets: append(targets, well)} }
	expect("pppppppp", seeing(long, well), seeing(well, short))
	expect("pppwwwpp n2", seeing(long, short), seeing(well, short))
	expect("pppwwwpp n3", seeing(long, well, short), seeing(well, long, short))
	expect("pppwwwpp n1", seeing(long, well), seeing("...???..", short))
	const untested = "????????"
	expect("pppwwwpp n1", seeing(short, well), seeing(untested, well))
	expect("pppppppp", seeing(well, short), seeing(untested, well))
	expect("pppwwwpp n2", script{targets: []string{long, "...xxx.."}}, script{targets: []string{well, untested}})
	sampled := seeing(long, well)
	sampled.samples = true
	expect("pwwwwwww n1 n2", sampled, seeing(well, short))
}

func TestJoinInventsNothingAndHidesNoFailureThatAllSaw(t *testing.T) {
	random := rand.New(rand.NewPCG(22, 1))
	for range 500 {
		vantages := make([]string, 2+random.IntN(2))
		for i := range vantages {
			for letter := "."; len(vantages[i]) < 30; vantages[i] += letter {
				if random.IntN(4) == 0 {
					letter = string("..ll? "[random.IntN(6)])
				}
			}
		}
		joint, got := joinOf(vantages...)
		for at := range got {
			isSaid, allFail := got[at] == ' ', true
			for _, own := range vantages {
				_, alone := joinOf(own)
				isSaid = isSaid || alone[at] == got[at]
				allFail = allFail && own[at] == 'l'
			}
			if !isSaid || (allFail && got[at] != 'f') {
				t.Fatalf("%q give %q, which is wrong at %d", vantages, got, at)
			}
		}
		if again, _ := joinOf(vantages...); !reflect.DeepEqual(joint, again) {
			t.Fatalf("%q do not always give the same", vantages)
		}
	}
}
