package report

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"hpcanary/config"
	"hpcanary/results"
)

// stateAt says what a moment counts as, from nothing but the definitions.
func stateAt(verdicts []results.Result, windows []results.Period, at time.Time) string {
	var last results.Result
	for _, verdict := range verdicts {
		holdsLonger := verdict.Status == last.Status && verdict.ValidUntil.After(last.ValidUntil)
		winsTie := verdict.Status.WorseThan(last.Status) || holdsLonger
		isLater := verdict.Start.After(last.Start) || (verdict.Start.Equal(last.Start) && winsTie)
		if !verdict.Start.After(at) && isLater {
			last = verdict
		}
	}
	switch {
	case slices.ContainsFunc(windows, func(window results.Period) bool { return window.Holds(at) }):
		return "scheduled"
	case !at.Before(last.ValidUntil):
		return "missing"
	case last.Status.Up():
		return "up"
	case last.Status == results.Fail:
		return "down"
	}
	return "unknown"
}

// firstOf returns the first state in the order that is among the states.
func firstOf(states []string, order ...string) string {
	return order[slices.IndexFunc(order, func(state string) bool { return slices.Contains(states, state) })]
}

// addRandomHistory stores a history that lies around a midnight, and has gaps, ties and a clock that is stepped either way.
func (f *fixture) addRandomHistory(random *rand.Rand, check string) (verdicts []results.Result, windows []results.Period) {
	seconds := func(most int) time.Duration { return time.Duration(random.IntN(most)) * time.Second }
	status := results.Pass
	for at := day - 600*time.Second; at < day+600*time.Second; at += seconds(30) {
		if random.IntN(4) == 0 {
			status = results.Statuses()[random.IntN(4)]
		}
		if random.IntN(30) == 0 {
			at += seconds(400) - 200*time.Second
		}
		verdicts = append(verdicts, f.verdict(check, status, at, at+seconds(70)))
		f.Store.Add(verdicts[len(verdicts)-1])
		noise := f.verdict(check, results.Fail, at, at+hour)
		noise.Target = "t"
		if random.IntN(2) == 0 {
			noise.Target = ""
			noise.Origin = results.Adhoc
		}
		f.Store.Add(noise)
	}
	for range random.IntN(3) {
		from := day - 700*time.Second + seconds(1400)
		windows = append(windows, span(from, from+time.Second+seconds(200)))
		f.window(windows[len(windows)-1], 0, check)
	}
	return verdicts, windows
}

// times are a line's four times, and the downtime in its outages.
type times struct{ up, down, scheduled, unknown, inOutages Millis }

func timesOf(line Line) times {
	found := times{up: line.Up, down: line.Down, scheduled: line.Scheduled, unknown: line.Unknown}
	for _, outage := range line.Outages {
		found.inOutages += outage.Down
	}
	return found
}

func (t times) withSecond(state string) times {
	switch state {
	case "up":
		t.up += 1000
	case "down":
		t.down += 1000
		t.inOutages += 1000
	case "scheduled":
		t.scheduled += 1000
	case "unknown", "missing":
		t.unknown += 1000
	}
	return t
}

func TestTheFiguresAgreeWithASecondBySecondModelBeforeAndAfterPruning(t *testing.T) {
	f := newFixture(t)
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 6))
		a := fmt.Sprint("a", seed)
		b := fmt.Sprint("b", seed)
		f.Checks = []string{a, b}
		f.Rules.Services = []config.Service{{Name: "all", Members: []string{a, b}}, {Name: "any", Any: true, Members: []string{a, b}}}
		aVerdicts, aWindows := f.addRandomHistory(random, a)
		bVerdicts, bWindows := f.addRandomHistory(random, b)
		period := span(day-time.Duration(random.IntN(800))*time.Second, day+time.Duration(1+random.IntN(800))*time.Second)
		want := map[string]times{}
		for at := period.From; at.Before(period.To); at = at.Add(time.Second) {
			members := []string{stateAt(aVerdicts, aWindows, at), stateAt(bVerdicts, bWindows, at)}
			for name, state := range map[string]string{
				a:     members[0],
				b:     members[1],
				"all": firstOf(members, "down", "scheduled", "missing", "unknown", "up"),
				"any": firstOf(members, "up", "down", "unknown", "scheduled", "missing"),
			} {
				want[name] = want[name].withSecond(state)
			}
		}
		var first []byte
		for _, prunedUntil := range []time.Duration{0, 0, day, 2 * day} { // raw, from summaries, half pruned, all pruned
			f.must(f.Store.Prune(t.Context(), epoch.Add(prunedUntil)))
			figures := f.report(period)
			for _, line := range figures.Lines() {
				if got := timesOf(line); got != want[line.Name()] {
					t.Fatalf("seed %d, pruned for %v, %s: got %v, want %v", seed, prunedUntil, line.Name(), got, want[line.Name()])
				}
			}
			text, _ := json.Marshal(figures)
			if first == nil {
				first = text
			} else if string(text) != string(first) {
				t.Fatalf("seed %d: pruning for %v changed\n%s\nto\n%s", seed, prunedUntil, first, text)
			}
		}
		f.must(f.Store.Scan(a, f.Vantage, results.AllTime(), func(results.Result) { t.Fatal("a raw result was left") }))
	}
}
