package health

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/config"
	"hpcanary/results"
)

// stateLetters draws each TimeState, in the order of their constants.
// A space is missing time, and then come unknown, up, busy (queued), degraded, down, excused and maintenance.
const stateLetters = " ?.qdxeM"

// draw gives a letter for each whole minute of a timeline.
func draw(timeline Timeline) string {
	var drawing strings.Builder
	timeline.Each(results.AllTime(), func(from, to int64, state TimeState) {
		minutes := (to - from) / time.Minute.Milliseconds()
		drawing.WriteString(strings.Repeat(stateLetters[state:state+1], int(minutes)))
	})
	return drawing.String()
}

// timelineOf undoes draw. The timeline begins at midnight.
func timelineOf(drawing string) Timeline {
	timeline := Timeline{From: midnight.UnixMilli()}
	for i, letter := range drawing {
		timeline.extend(minute(i+1).UnixMilli(), TimeState(strings.IndexRune(stateLetters, letter)))
	}
	return timeline
}

func TestATimelineHoldsEachVerdictUntilTheNextOrUntilItExpires(t *testing.T) {
	for _, test := range []struct{ name, verdicts, maintenance, want string }{
		{name: "each holds until the next", verdicts: "..xx..", want: "..xx.."},
		{name: "a pass expires after two minutes", verdicts: ".    .", want: "..   ."},
		{name: "so does a failure", verdicts: "x    .", want: "xx   ."},
		{name: "nothing is known before the first", verdicts: "   ...", want: "   ..."},
		{name: "nothing was ever seen", verdicts: "    ", want: "    "},
		{name: "unknown ends a pass", verdicts: ".??..", want: ".??.."},
		{name: "blocked time is unknown until it is charged", verdicts: ".bb.", want: ".??."},
		{name: "a full queue is busy, and another warning degraded", verdicts: ".qqww.", want: ".qqdd."},
		{name: "maintenance lies over whatever was seen", verdicts: "..x?   .x", maintenance: " MMMMMM", want: ".MMMMMM.x"},
		{name: "maintenance is cut to the period", verdicts: "xxx", maintenance: "M MMMM", want: "MxM"},
	} {
		scheduled := Scheduled(windowsOf(test.maintenance), "a", 0)
		timeline := NewTimeline(runsOf(test.verdicts), scheduled, between(0, len(test.verdicts)))
		if got := draw(timeline); got != test.want {
			t.Errorf("%s: want %q, got %q", test.name, test.want, got)
		}
	}
}

func TestTimeIsWeighedAndVerdictsAreNotCounted(t *testing.T) {
	var runs []Run
	add := func(status results.Status, start time.Time) {
		verdict := results.Result{Finding: results.Finding{Status: status}, Start: start, ValidUntil: start.Add(time.Hour)}
		runs = Extend(runs, verdict, NodeCount{})
	}
	add(results.Pass, minute(0))
	for second := range time.Duration(60) {
		add(results.Fail, minute(9).Add(second*time.Second))
	}
	period := between(0, 10)
	tally := NewTimeline(InOrder(runs), nil, period).Tally(period)
	if got := tally.Availability(config.DefaultRules()).String(); got != "90%" {
		t.Errorf("one pass of nine minutes and 60 failures in one minute gave %s", got)
	}
}

func TestAPeriodCutsTheRunsAtItsEdges(t *testing.T) {
	runs := runsOf("xxx...xxx")
	if got := draw(NewTimeline(runs, nil, between(2, 7))); got != "x...x" {
		t.Errorf("got %q", got)
	}
	tally := NewTimeline(runs, nil, between(0, 9)).Tally(between(2, 7))
	if want := (Tally{TimeUp: 180_000, TimeDown: 120_000}); tally != want {
		t.Errorf("want %v, got %v", want, tally)
	}
}

func TestAWindowIsScheduledTimeOnlyForItsChecksAndWithEnoughNotice(t *testing.T) {
	for _, test := range []struct {
		name   string
		window Window
		notice time.Duration
		want   string
	}{
		{name: "declared late, where no notice is needed", window: Window{Declared: minute(9)}, want: "xMMMx"},
		{name: "just enough notice", window: Window{Declared: minute(-59)}, notice: time.Hour, want: "xMMMx"},
		{name: "too little notice", window: Window{Declared: minute(-58)}, notice: time.Hour, want: "xxxxx"},
		{name: "for this check", window: Window{Checks: []string{"a"}}, want: "xMMMx"},
		{name: "for another check", window: Window{Checks: []string{"b"}}, want: "xxxxx"},
		{name: "ended early", window: Window{Ended: minute(2)}, want: "xMxxx"},
		{name: "called off", window: Window{Ended: minute(0)}, want: "xxxxx"},
	} {
		test.window.Period = between(1, 4)
		scheduled := Scheduled([]Window{test.window}, "a", test.notice)
		if got := draw(NewTimeline(runsOf("xxxxx"), scheduled, between(0, 5))); got != test.want {
			t.Errorf("%s: want %q, got %q", test.name, test.want, got)
		}
	}
}

func TestEachViewOfATimelineChangesOnlyItsOwnStates(t *testing.T) {
	all := timelineOf(" ?.qdxMx")
	for want, changed := range map[string]Timeline{
		" ?.qdeMx": all.Excusing([]results.Period{between(0, 7)}),
		"...qdxMx": all.Supposing(TimeUp),
		"xx.qdxMx": all.Supposing(TimeDown),
		" ?.q.xMx": all.WithoutDegraded(),
	} {
		if got := draw(changed); got != want {
			t.Errorf("want %q, got %q", want, got)
		}
	}
}

func TestAServiceTakesTheFirstStateInItsOrderThatAnyMemberHas(t *testing.T) {
	for _, test := range []struct {
		members      []string
		allOf, anyOf string
	}{
		{members: []string{".....", ".xM? "}, allOf: ".xM? ", anyOf: "....."},
		{members: []string{"xxxx", "xM? "}, allOf: "xxxx", anyOf: "xxxx"},
		{members: []string{"MMM", "M? "}, allOf: "MMM", anyOf: "M?M"},
		{members: []string{"?? ", "?  "}, allOf: "?  ", anyOf: "?? "},
		{members: []string{"qdd", "..q"}, allOf: "qdd", anyOf: "..q"},
		{members: []string{"eee", "x.M"}, allOf: "xee", anyOf: "e.e"},
		{members: []string{"x..x", ".x.x", "..xx"}, allOf: "xxxx", anyOf: "...x"},
		{members: []string{".x?M"}, allOf: ".x?M", anyOf: ".x?M"},
	} {
		var members []Timeline
		for _, drawing := range test.members {
			members = append(members, timelineOf(drawing))
		}
		for range 2 {
			allOf := draw(CombineTimelines(members, false))
			anyOf := draw(CombineTimelines(members, true))
			if allOf != test.allOf || anyOf != test.anyOf {
				t.Errorf("%q: want %q and %q, got %q and %q", test.members, test.allOf, test.anyOf, allOf, anyOf)
			}
			slices.Reverse(members)
		}
	}
}

func TestAServicesOutageLastsUntilItIsSeenUp(t *testing.T) {
	outages := timelineOf(".xx?Me.dx ").Outages()
	if len(outages) != 2 {
		t.Fatalf("got %+v", outages)
	}
	if first := outages[0]; !first.FirstBad.Equal(minute(1)) || !first.FirstGood.Equal(minute(6)) || !first.LastBad.IsZero() {
		t.Errorf("the first is %+v", first)
	}
	if second := outages[1]; !second.FirstBad.Equal(minute(8)) || !second.FirstGood.IsZero() {
		t.Errorf("the second is %+v", second)
	}
}

func TestNodeTimeWeighsEachMomentByItsNodes(t *testing.T) {
	// Each run is the verdict of one minute.
	run := func(at int, status results.Status, nodes NodeCount) Run {
		return Run{From: minute(at), Until: minute(at + 1), Finding: results.Finding{Status: status}, Nodes: nodes}
	}
	nineOfTen := NodeCount{Total: 10, Available: 9}
	for _, test := range []struct {
		name               string
		runs               []Run
		scheduled, excused []results.Period
		// want is in node-minutes, over two minutes.
		want Tally
	}{
		{
			name: "a check that counts no nodes has none",
			runs: []Run{run(0, results.Pass, NodeCount{})},
		},
		{
			name: "the machine grows",
			runs: []Run{run(0, results.Pass, nineOfTen), run(1, results.Pass, NodeCount{Total: 20, Available: 15, Unknown: 2})},
			want: Tally{TimeUp: 24, TimeDown: 4, TimeUnknown: 2},
		},
		{
			name: "a dead controller takes all down",
			runs: []Run{run(0, results.Pass, nineOfTen), run(1, results.Fail, NodeCount{})},
			want: Tally{TimeUp: 9, TimeDown: 11},
		},
		{
			name: "before the first count there are as many as it finds",
			runs: []Run{run(0, results.Fail, NodeCount{}), run(1, results.Pass, nineOfTen)},
			want: Tally{TimeUp: 9, TimeDown: 11},
		},
		{
			name: "in a gap all are unknown",
			runs: []Run{run(0, results.Pass, nineOfTen)},
			want: Tally{TimeUp: 9, TimeDown: 1, TimeUnknown: 10},
		},
		{
			name: "a count is not believed while the check is unknown",
			runs: []Run{run(0, results.Unknown, nineOfTen), run(1, results.Pass, NodeCount{})},
			want: Tally{TimeUnknown: 20},
		},
		{
			name:      "in maintenance all are scheduled",
			runs:      []Run{run(0, results.Pass, nineOfTen), run(1, results.Pass, nineOfTen)},
			scheduled: []results.Period{between(1, 2)},
			want:      Tally{TimeUp: 9, TimeDown: 1, TimeScheduled: 10},
		},
		{
			name:    "an excuse does not cover the node that was down before",
			runs:    []Run{run(0, results.Pass, nineOfTen), run(1, results.Fail, NodeCount{})},
			excused: []results.Period{between(1, 2)},
			want:    Tally{TimeUp: 9, TimeDown: 2, TimeExcused: 9},
		},
	} {
		period := between(0, 2)
		timeline := NewTimeline(test.runs, test.scheduled, period).Excusing(test.excused)
		for state := range test.want {
			test.want[state] *= time.Minute.Milliseconds()
		}
		if got := timeline.NodeTally(test.runs, period); got != test.want {
			t.Errorf("%s: want %v, got %v", test.name, test.want, got)
		}
	}
}

// randomPeriod lies in the first two hours or so, and has edges at any millisecond.
func randomPeriod(random *rand.Rand, longest time.Duration) results.Period {
	from := minute(-10).Add(time.Duration(random.Int64N(int64(2 * time.Hour))))
	to := from.Add(time.Duration(random.Int64N(int64(longest))))
	return results.Period{From: from.Truncate(time.Millisecond), To: to.Truncate(time.Millisecond)}
}

// randomRuns have gaps and verdicts of every kind. Some count the nodes of a machine of that size.
func randomRuns(random *rand.Rand, nodes int) (runs []Run) {
	const letters = "..xxwq?b"
	for start := midnight; start.Before(minute(100)); start = start.Add(time.Duration(random.Int64N(int64(3 * time.Minute)))) {
		verdict := results.Result{
			Finding:    findings[rune(letters[random.IntN(len(letters))])],
			Start:      start,
			ValidUntil: start.Add(time.Duration(random.Int64N(int64(4 * time.Minute)))),
		}
		var count NodeCount
		if len(runs) == 0 || random.IntN(2) == 0 {
			count = NodeCount{Total: nodes, Available: random.IntN(nodes), Unknown: random.IntN(2)}
		}
		runs = Extend(runs, verdict, count)
	}
	return InOrder(runs)
}

func TestTheFourTimesAddUpToThePeriod(t *testing.T) {
	const nodes = 7
	rules := config.DefaultRules()
	rules.Checks = []config.CheckRule{{Name: "b", Needs: []string{"a"}}}
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 1))
		record := Record{Rules: rules, Runs: map[string][]Run{"a": randomRuns(random, nodes), "b": randomRuns(random, nodes)}}
		for range random.IntN(4) {
			record.Windows = append(record.Windows, Window{Period: randomPeriod(random, 20*time.Minute)})
		}
		period := randomPeriod(random, 2*time.Hour)
		excused := []results.Period{randomPeriod(random, time.Hour)}
		expectSum := func(what string, tally Tally, weight int64) {
			t.Helper()
			down := tally[TimeDown] + tally[TimeExcused]
			sum := tally.Up() + down + tally[TimeScheduled] + tally.Unknown()
			if want := weight * period.Length().Milliseconds(); sum != want || tally.Total() != want || slices.Min(tally[:]) < 0 {
				t.Fatalf("seed %d, %s: %v does not add up to %d", seed, what, tally, want)
			}
		}

		var members []Timeline
		for check, runs := range record.Charged() {
			timeline := NewTimeline(runs, Scheduled(record.Windows, check, 0), period).Excusing(excused)
			members = append(members, timeline)
			expectSum(check, timeline.Tally(period), 1)
			expectSum("the worst case of "+check, timeline.Supposing(TimeDown).Tally(period), 1)
			expectSum("the nodes of "+check, timeline.NodeTally(runs, period), nodes)
		}
		allOf := CombineTimelines(members, false).Tally(period)
		anyOf := CombineTimelines(members, true).Tally(period)
		expectSum("all of", allOf, 1)
		expectSum("any of", anyOf, 1)
		for _, member := range members {
			if up := member.Tally(period).Up(); allOf.Up() > up || anyOf.Up() < up {
				t.Fatalf("seed %d: a member is up for %d, all for %d, and any for %d", seed, up, allOf.Up(), anyOf.Up())
			}
		}
	}
}
