package sweep

import (
	"cmp"
	"fmt"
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
	// IsBaseline means that Before holds the checks' usual levels, in verdicts, and no run.
	// OnlyShown marks the checks whose levels are from jobs of another width, and so prove nothing.
	IsBaseline bool            `json:"-"`
	OnlyShown  map[string]bool `json:"-"`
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

// comparedFacts are the notes whose changes are listed.
var comparedFacts = append(payload.Facts(), results.NotePorts)

func (c Change) isOfMeasure() bool {
	return c.What != whatStatus && !slices.Contains(comparedFacts, c.What)
}

// Compare fills in the changes. Whole means that the sweep chose all nodes, so that one which is not there now has gone missing.
func (c *Comparison) Compare(checks []CheckOutcome, whole bool) {
	c.Changes = []Change{}
	for _, check := range checks {
		if saved, ran := c.Before[check.Verdict.Check]; ran {
			c.Changes = append(c.Changes, changesInCheck(saved, check, whole)...)
		}
	}
}

func changesInCheck(saved health.State, check CheckOutcome, whole bool) (changes []Change) {
	now := check.Targets
	unmatched := map[string]results.Result{}
	for _, result := range saved.Targets {
		unmatched[result.Target] = result
	}
	if len(now) == 0 || len(saved.Targets) == 0 { // only the verdicts can be compared
		unmatched = map[string]results.Result{"": saved.Verdict}
		now = []results.Result{check.Verdict}
	}
	for _, result := range now {
		if before, seen := unmatched[result.Target]; seen {
			changes = append(changes, changesInTarget(before, result, check.Speeds)...)
			delete(unmatched, result.Target)
		}
	}

	sawAllTargets := !check.Sampled && (whole || !check.Swept)
	if !sawAllTargets {
		return changes
	}
	for _, before := range saved.Targets {
		_, isGone := unmatched[before.Target]
		if isGone && results.ScopeOf(before) != results.ScopeLink {
			gone := Change{Check: before.Check, Target: before.Target, What: whatStatus, Before: string(before.Status), Now: absent}
			changes = append(changes, gone)
		}
	}
	return changes
}

func changesInTarget(before, now results.Result, speeds []Speed) (changes []Change) {
	add := func(what, was, is string) {
		if was != is {
			changes = append(changes, Change{Check: now.Check, Target: now.Target, What: what, Before: was, Now: is})
		}
	}
	add(whatStatus, string(before.Status), string(now.Status))
	for _, fact := range comparedFacts {
		was, had := before.Notes.Get(fact)
		is, has := now.Notes.Get(fact)
		if had && has {
			was, is = contrast(fact, was, is)
			add(fact, was, is)
		}
	}
	for _, speed := range speeds {
		was, had := speed.Of(before)
		is, has := speed.Of(now)
		if had && has && speed.isWorse(is, was, speed.Factor, speed.Margin) {
			add(speed.Measure, speed.format(was), speed.format(is))
		}
	}
	return changes
}

// Folded describes the changes, in a line for each set of targets that changed alike.
// Targets that have become slower in one measure share a line, which gives the figures of the first.
func (c *Comparison) Folded() (lines []string) {
	likenessOf := func(change Change) Change {
		if change.isOfMeasure() {
			return Change{Check: change.Check, What: change.What}
		}
		change.Target = ""
		return change
	}
	for _, alike := range groupBy(c.Changes, likenessOf) {
		var targets []string
		for _, change := range alike {
			targets = append(targets, change.Target)
		}
		first := alike[0]
		subject := cmp.Or(hostlist.Fold(targets), "verdict")
		line := fmt.Sprintf("%s: %s %s was %s, now %s", subject, first.Check, first.What, first.Before, first.Now)
		if first.isOfMeasure() && len(alike) > 1 {
			line += " (on " + first.Target + ")"
		}
		lines = append(lines, line)
	}
	return lines
}

// wholeTime is the speed of a check that names none. Its margin leaves alone a step that takes only a moment either way.
var wholeTime = Speed{Measure: health.WholeTime, Dimension: units.Seconds, Far: 10, FarMargin: 1}

// Headline is the median, over a check's targets, of its first speed or else of its time. It is "-" if nothing was up.
func Headline(state health.State, speeds []Speed) string {
	speed := wholeTime
	if len(speeds) > 0 {
		speed = speeds[0]
	}
	value, isMeasured := medianOf(state, speed)
	if !isMeasured {
		return "-"
	}
	return speed.format(value)
}

// medianOf goes by the targets that are up, or by the verdict of a check that has no targets.
func medianOf(state health.State, speed Speed) (value float64, isMeasured bool) {
	measured := state.Targets
	if len(measured) == 0 {
		measured = []results.Result{state.Verdict}
	}
	values := speed.valuesOf(measured)
	if len(values) == 0 {
		return 0, false
	}
	return median(values), true
}

// Judge fails a check that is far slower than in the saved run, and warns of one that is slower.
// It goes by the medians of what could be tested, so that the machine counts and no single node.
// The time of a plain job is left out, since it includes the wait in the queue.
func (c *Comparison) Judge(check CheckOutcome) health.State {
	state := check.State
	if state.Verdict.Status == results.Fail || c.OnlyShown[state.Verdict.Check] {
		return state
	}
	speeds := check.Speeds
	isPlainJob := (check.Swept || check.Sampled) && !check.HasPayload
	if len(speeds) == 0 && !isPlainJob {
		speeds = []Speed{wholeTime}
	}
	saved := c.Before[check.Verdict.Check]
	before := fmt.Sprintf("in %q", c.Name)
	if c.IsBaseline {
		before = "usual"
	}
	for _, speed := range speeds {
		was, had := medianOf(saved, speed)
		is, has := medianOf(state, speed)
		if !had || !has {
			continue
		}
		times := "far"
		if is > 0 {
			times = units.Format(speed.Lag(is, was), units.Count) + " times"
		}
		message := fmt.Sprintf("%s slower than %s: the median %s was %s, and is %s",
			times, before, speed.Measure, speed.format(was), speed.format(is))
		switch {
		case speed.isWorse(is, was, speed.Far, speed.FarMargin):
			state.Verdict.Finding = fault.Fail(results.ReasonSlow, "", message).Finding
			return state
		case c.IsBaseline: // one run may well be somewhat slower than most
		case state.Verdict.Status == results.Pass && speed.Factor > 0 && speed.isWorse(is, was, speed.Factor, speed.Margin):
			state.Verdict.Finding = fault.Warn(results.ReasonSlow, message)
		}
	}
	return state
}
