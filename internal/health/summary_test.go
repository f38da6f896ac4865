package health

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"hpcanary/results"
)

func summaryOf(all ...results.Result) Summary {
	var summariser Summariser
	for _, result := range all {
		summariser.Add(result)
	}
	return summariser.Summary()
}

func TestOfTwoVerdictsOfOneMomentTheWorseHolds(t *testing.T) {
	pass := verdictAt(0, '.')
	fail := verdictAt(0, 'x')
	for _, tied := range [][]results.Result{{pass, fail}, {fail, pass}} {
		runs := InOrder(summaryOf(tied...).Runs)
		if got := draw(NewTimeline(runs, nil, between(0, 2))); got != "xx" {
			t.Errorf("got %q", got)
		}
	}
}

func TestLatencyIsOfWhatWasUpAndTimeoutsAreCountedApart(t *testing.T) {
	timed := func(at int, target string, letter rune, seconds float64) results.Result {
		result := verdictAt(at, letter)
		result.Target = target
		result.Seconds = seconds
		return result
	}
	job := timed(0, "", '.', 90)
	job.Notes.Set(results.NoteToken, "a")
	for _, test := range []struct {
		name string
		all  []results.Result
		want string
	}{
		{
			name: "a round's times are its targets', in whatever order they come",
			all:  []results.Result{timed(0, "", '.', 9), timed(0, "n1", '.', 1), timed(0, "n2", '.', 2)},
			want: "2 times up to 2, 0 timeouts",
		},
		{
			name: "a verdict without targets has its own, over several hours",
			all:  []results.Result{timed(0, "", '.', 3), timed(70, "", 'w', 4)},
			want: "2 times up to 4, 0 timeouts",
		},
		{
			name: "a failure has no time, and one that timed out counts once",
			all:  []results.Result{timed(0, "n1", '.', 1), timed(0, "n2", 'x', 7), timed(0, "n3", 'l', 20), timed(0, "", 'l', 20)},
			want: "1 times up to 1, 1 timeouts",
		},
		{
			name: "a job that still waits has no time",
			all:  []results.Result{timed(0, "", 'q', 600), timed(1, "", '.', 5)},
			want: "1 times up to 5, 0 timeouts",
		},
		{
			name: "a job's time is its own, and not its nodes'",
			all:  []results.Result{timed(0, "n1", '.', 1), timed(0, "n2", '.', 2), job},
			want: "1 times up to 90, 0 timeouts",
		},
		{
			name: "a round that midnight cut off from its verdict counts",
			all:  []results.Result{timed(0, "n1", '.', 1)},
			want: "1 times up to 1, 0 timeouts",
		},
	} {
		timings := summaryOf(test.all...).Timings()
		whole := timings.Measures[0]
		if got := fmt.Sprintf("%d times up to %g, %d timeouts", whole.Count(), whole.Max, timings.Timeouts); got != test.want {
			t.Errorf("%s: want %s, got %s", test.name, test.want, got)
		}
	}
}

func TestOnlyASoundCountOfNodesIsBelieved(t *testing.T) {
	for _, test := range []struct {
		name                      string
		total, available, unknown float64
		unit                      results.Unit
		want                      NodeCount
	}{
		{name: "nodes", total: 10, available: 7, unknown: 1, unit: results.Nodes, want: NodeCount{Total: 10, Available: 7, Unknown: 1}},
		{name: "no units, as the first release wrote it", total: 10, available: 7, want: NodeCount{Total: 10, Available: 7}},
		{name: "another unit", total: 10, available: 7, unit: results.Bytes},
		{name: "more than all", total: 10, available: 7, unknown: 4},
		{name: "fewer than none", total: 10, available: -1},
		{name: "too many", total: MostNodes + 1, available: 1},
	} {
		machine := verdictAt(0, '.')
		machine.Target = WholeMachine
		machine.Values.Set("total", test.total)
		machine.Values.Set("available", test.available)
		machine.Values.Set("unknown", test.unknown)
		if test.unit != "" {
			machine.Units.Set("total", test.unit)
		}
		runs := summaryOf(machine, verdictAt(0, '.'), verdictAt(1, 'x')).Runs
		if runs[0].Nodes != test.want || runs[1].Nodes != (NodeCount{}) {
			t.Errorf("%s: want %+v and then none, got %+v and %+v", test.name, test.want, runs[0].Nodes, runs[1].Nodes)
		}
	}
}

func TestAJobCountsOnceByTheLastThatWasSeenOfItInThePeriod(t *testing.T) {
	job := func(at int, token string, letter rune) results.Result {
		verdict := verdictAt(at, letter)
		verdict.Notes.Set(results.NoteToken, token)
		return verdict
	}
	refused := verdictAt(1, 'x')
	refused.Phase = "submit"
	outOfTurn := job(1, "a", 'x')
	outOfTurn.Notes.Set(results.NoteExtra, "yes")
	onBadNode := job(1, "a", 'w')
	onBadNode.Troubles = []results.Trouble{{Targets: []string{"n1"}, Finding: findings['x']}}
	besideBadNode := job(1, "a", 'w')
	besideBadNode.Troubles = []results.Trouble{{Targets: []string{"n1"}, Finding: findings['x'], Sighting: results.Held}}

	// Each verdict is summed up alone, as if it were of another day.
	expect := func(name string, want JobCount, verdicts ...results.Result) {
		t.Helper()
		var jobs []JobSummary
		for _, verdict := range slices.Backward(verdicts) {
			jobs = append(jobs, summaryOf(verdict).Jobs...)
		}
		if got := CountJobs(jobs, between(0, 10)); got != want {
			t.Errorf("%s: want %+v, got %+v", name, want, got)
		}
	}
	expect("it waited, stalled and ran", JobCount{Passed: 1}, job(1, "a", 'q'), job(2, "a", 'x'), job(3, "a", '.'))
	expect("two jobs", JobCount{Passed: 1, Failed: 1}, job(1, "a", '.'), job(2, "b", 'x'))
	expect("one is unknown, and one waits", JobCount{Undecided: 2}, job(1, "a", '?'), job(2, "b", 'q'))
	expect("it ran after the period", JobCount{Undecided: 1}, job(9, "a", 'q'), job(10, "a", '.'))
	expect("it ran before the period", JobCount{}, job(-1, "a", '.'))
	expect("each failed submit is a job", JobCount{Failed: 2}, refused, refused)
	expect("a failed login is no job", JobCount{}, verdictAt(1, 'l'))
	expect("it ran out of turn", JobCount{}, outOfTurn)
	expect("it failed on a node, which only degrades the check", JobCount{Failed: 1}, onBadNode)
	expect("it passed while another node was bad", JobCount{Passed: 1}, besideBadNode)

	if jobs := summaryOf(job(1, "a", 'q'), job(2, "a", '.')).Jobs; len(jobs) != 1 || jobs[0].Status != results.Pass {
		t.Errorf("a summary of one job has %+v", jobs)
	}
}

func TestASummaryCoversItsRunsAndNotTheLongGapsBetweenThem(t *testing.T) {
	summary := summaryOf(verdictAt(0, '.'), verdictAt(1, '.'), verdictAt(30, '.'))
	for at, want := range map[int]bool{-1: false, 0: true, 2: true, 3: false, 25: false, 26: true, 30: true, 31: false} {
		if got := summary.Covers(minute(at)); got != want {
			t.Errorf("minute %d: want %v", at, want)
		}
	}
	if summary.Overlaps(summaryOf(verdictAt(10, '.'))) || !summary.Overlaps(summaryOf(verdictAt(1, '.'))) {
		t.Error("only a summary that lies in a gap holds other results")
	}
}

func TestInTimeThatAClockRepeatedAFailureOfEitherPassHolds(t *testing.T) {
	secondPass := verdictAt(0, '.')
	secondPass.Start = secondPass.Start.Add(time.Second)
	runs := summaryOf(verdictAt(0, 'x'), secondPass, verdictAt(1, '.'), verdictAt(2, '.'), verdictAt(3, '.')).Runs
	if got := draw(NewTimeline(InOrder(runs, between(0, 4)), nil, between(0, 4))); got != "xx.." {
		t.Errorf("got %q", got)
	}
}
