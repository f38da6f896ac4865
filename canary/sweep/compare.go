package sweep

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"hpcanary/internal/agent/payload"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// Comparison holds a run against a saved one.
type Comparison struct {
	Name    string    `json:"name"`
	Started time.Time `json:"started"`
	Changes []Change  `json:"changes"`
	// Before holds the saved run by check.
	Before map[string]health.State `json:"-"`
}

// Change is one way in which a target is not as it was.
type Change struct {
	Check  string `json:"check"`
	Target string `json:"target"`
	// What is "status", a fact such as "kernel", or a measure that has become slower.
	What   string `json:"what"`
	Before string `json:"before"`
	Now    string `json:"now"`
}

const (
	// whatStatus is Change.What for a change of status.
	whatStatus = "status"
	// absent is Change.Now for a target that has gone missing.
	absent = "absent"
)

// Compare fills in the changes. Whole means that a node which is not there now has gone missing.
func (c *Comparison) Compare(checks []CheckOutcome, whole bool) {
	c.Changes = []Change{}
	for _, check := range checks {
		saved, ran := c.Before[check.Verdict.Check]
		if !ran {
			continue
		}
		before := map[string]results.Result{}
		for _, result := range saved.Targets {
			before[result.Target] = result
		}
		now := check.Targets
		if len(now) == 0 || len(saved.Targets) == 0 {
			before = map[string]results.Result{"": saved.Verdict}
			now = []results.Result{check.Verdict}
		}
		for _, result := range now {
			if earlier, seen := before[result.Target]; seen {
				c.Changes = append(c.Changes, changes(earlier, result, check.Speeds)...)
				delete(before, result.Target)
			}
		}
		for _, earlier := range saved.Targets {
			if _, gone := before[earlier.Target]; gone && !check.Sampled && (whole || !check.Swept) && results.ScopeOf(earlier) != results.ScopeLink {
				c.Changes = append(c.Changes, Change{earlier.Check, earlier.Target, whatStatus, string(earlier.Status), absent})
			}
		}
	}
}

func changes(before, now results.Result, speeds []Speed) (found []Change) {
	note := func(what, was, is string) {
		if was != is {
			found = append(found, Change{now.Check, now.Target, what, was, is})
		}
	}
	note(whatStatus, string(before.Status), string(now.Status))
	for _, fact := range append(payload.Facts(), results.NotePorts) {
		was, had := before.Notes.Get(fact)
		if is, has := now.Notes.Get(fact); had && has {
			was, is = Contrast(fact, was, is)
			note(fact, was, is)
		}
	}
	for _, speed := range speeds {
		was, had := speed.Of(before)
		if is, has := speed.Of(now); had && has && speed.Lag(is, was) > speed.Factor && max(is-was, was-is) > speed.Margin {
			note(speed.Measure, units.Format(was, speed.Dimension), units.Format(is, speed.Dimension))
		}
	}
	return found
}

// Folded describes the changes in a line for each set of targets that changed alike.
func (c *Comparison) Folded() (lines []string) {
	var firsts []Change
	var members [][]string
	places := map[Change]int{}
	for _, change := range c.Changes {
		key := Change{Check: change.Check, What: change.What}
		if change.What == whatStatus || change.What == results.NotePorts || slices.Contains(payload.Facts(), change.What) {
			key.Before = change.Before
			key.Now = change.Now
		}
		if _, known := places[key]; !known {
			places[key] = len(firsts)
			firsts = append(firsts, change)
			members = append(members, nil)
		}
		members[places[key]] = append(members[places[key]], change.Target)
	}
	for i, first := range firsts {
		line := fmt.Sprintf("%s: %s %s was %s, now %s", cmp.Or(hostlist.Fold(members[i]), "verdict"), first.Check, first.What, first.Before, first.Now)
		if _, exact := places[Change{first.Check, "", first.What, first.Before, first.Now}]; !exact && len(members[i]) > 1 {
			line += " (on " + first.Target + ")"
		}
		lines = append(lines, line)
	}
	return lines
}

// Headline is the median of a check's first speed over its targets, or else its time. It is "-" if nothing was up.
func Headline(state health.State, speeds []Speed) string {
	speed := Speed{Measure: health.WholeTime, Dimension: units.Seconds}
	if len(speeds) > 0 {
		speed = speeds[0]
	}
	value, isMeasured := medianOf(state, speed)
	if !isMeasured {
		return "-"
	}
	return units.Format(value, speed.Dimension)
}

func medianOf(state health.State, speed Speed) (median float64, isMeasured bool) {
	measured := state.Targets
	if len(measured) == 0 {
		measured = []results.Result{state.Verdict}
	}
	var values []float64
	for _, result := range measured {
		if value, has := speed.Of(result); has && result.Status.Up() {
			values = append(values, value)
		}
	}
	if len(values) == 0 {
		return 0, false
	}
	return results.Percentiles(values, 0.5)[0], true
}

// wholeTime holds for a check that names no speed. Its margin leaves alone a step that takes a moment either way.
var wholeTime = Speed{Measure: health.WholeTime, Dimension: units.Seconds, Far: 10, FarMargin: 1}

// Judge fails a check that is far slower than in the saved run. It goes by the medians, so that the machine counts and no single node.
// The time of a job as a whole is left out, since it holds the wait in the queue.
func (c *Comparison) Judge(check CheckOutcome) health.State {
	state := check.State
	saved := c.Before[check.Verdict.Check]
	speeds := check.Speeds
	isPlainJob := (check.Swept || check.Sampled) && !check.HasPayload
	if len(speeds) == 0 && !isPlainJob {
		speeds = []Speed{wholeTime}
	}
	for _, speed := range speeds {
		was, had := medianOf(saved, speed)
		is, has := medianOf(state, speed)
		if !had || !has || !state.Verdict.Status.Up() || speed.Lag(is, was) <= speed.Far || math.Abs(is-was) <= speed.FarMargin {
			continue
		}
		state.Verdict.Finding = fault.Fail(
			results.ReasonSlow,
			"",
			fmt.Sprintf(
				"%s times slower than in %q: the median %s was %s, and is %s",
				units.Format(
					speed.Lag(is, was),
					units.Count,
				),
				c.Name,
				speed.Measure,
				units.Format(was, speed.Dimension),
				units.Format(is, speed.Dimension),
			),
		).Finding
	}
	return state
}
