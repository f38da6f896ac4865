package health

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/results"
)

// RunsByVantage has each vantage's runs by check.
type RunsByVantage map[string]map[string][]Run

// Joint is what several probers of the same checks have seen between them. docs/several-probers.md has its rules.
type Joint struct {
	// Runs are by check, and are each a part of some vantage's run, which may be without the faults of its path.
	Runs map[string][]Run
	// Disagreements are by check, and by their start.
	Disagreements map[string][]Disagreement
	// Speakers names, by check, the vantage whose run holds now.
	Speakers map[string]Speaker
}

// Speaker is the vantage whose run is the joint one.
type Speaker struct {
	Vantage string
	// Spared are the targets that have a fault only for that vantage.
	Spared []string
}

// Disagreement is a time in which one vantage saw a fault, and another looked and did not.
type Disagreement struct {
	Vantage string `json:"vantage"`
	results.Period
	// Severity and Finding are what that vantage saw, and Count is how often.
	Severity Severity `json:"severity"`
	results.Finding
	Count int `json:"-"`
}

func byStart(a, b Disagreement) int {
	return cmp.Or(a.From.Compare(b.From), cmp.Compare(a.Vantage, b.Vantage))
}

// Join takes runs that are InOrder. It gives the same for the same runs, wherever it is called.
func Join(byVantage RunsByVantage, checks []string, rules config.Rules, now time.Time) Joint {
	joint := Joint{Runs: map[string][]Run{}, Disagreements: map[string][]Disagreement{}, Speakers: map[string]Speaker{}}
	vantages := slices.Sorted(maps.Keys(byVantage))
	voters := map[string][]*voter{}
	wayInFaults := map[wayInOf][]results.Period{}
	for _, check := range checks {
		for _, vantage := range vantages {
			if runs := byVantage[vantage][check]; len(runs) > 0 {
				voters[check] = append(voters[check], &voter{vantage: vantage, runs: runs})
			}
		}
		rule := rules.Of(check)
		found := overrule(voters[check], rule)
		found = append(found, spareTargets(voters[check], rule)...)
		slices.SortStableFunc(found, byStart)
		joint.Disagreements[check] = found
		for _, one := range found {
			if one.Severity == Down && isOnTheWayIn(rule.Tests) {
				key := wayInOf{vantage: one.Vantage, cause: rule.Tests}
				wayInFaults[key] = append(wayInFaults[key], one.Period)
			}
		}
	}
	for _, check := range checks {
		rule := rules.Of(check)
		for _, one := range voters[check] {
			one.silenceWayIn(wayInFaults, rule)
		}
		joint.Runs[check], joint.Speakers[check] = elect(voters[check], rule, now)
	}
	return joint
}

// level ranks what a run says. A run that is unknown has no vote.
type level int

const (
	noVote level = iota
	// partLevel is up without a fault, but with targets that went untested.
	partLevel
	wellLevel
	degradedLevel
	downLevel
)

func levelOf(run Run) level {
	switch {
	case run.Status == results.Fail:
		return downLevel
	case run.IsDegraded():
		return degradedLevel
	case run.Status.Up() && slices.ContainsFunc(run.Troubles, isUntested):
		return partLevel
	case run.Status.Up():
		return wellLevel
	}
	return noVote
}

// voter is one vantage's runs of one check.
type voter struct {
	vantage string
	runs    []Run
	// notDown and notDegraded are the times in which its runs of that level do not count. Each is a Union.
	notDown, notDegraded []results.Period

	// at is the run that elect has come to, and since is when the voter's level last changed before that.
	at    int
	since time.Time
}

// runAt returns the run that counts at a moment, or nil. The moments must not go back.
func (v *voter) runAt(moment time.Time) *Run {
	for v.at+1 < len(v.runs) && !v.runs[v.at+1].From.After(moment) {
		before, next := v.runs[v.at], v.runs[v.at+1]
		if levelOf(before) != levelOf(next) || before.Until.Before(next.From) {
			v.since = next.From
		}
		v.at++
	}
	run := &v.runs[v.at]
	isOverruled := func(periods []results.Period) bool {
		later := endingAfter(periods, moment)
		return len(later) > 0 && later[0].Holds(moment)
	}
	switch level := levelOf(*run); {
	case !run.period().Holds(moment):
	case level == downLevel && isOverruled(v.notDown), level == degradedLevel && isOverruled(v.notDegraded):
	default:
		return run
	}
	return nil
}

// elect gives each moment to the worst run that counts in it. What was only overruled is left as a gap.
func elect(voters []*voter, rule config.CheckRule, now time.Time) (runs []Run, speaker Speaker) {
	var moments []time.Time
	for _, one := range voters {
		one.since = one.runs[0].From
		for _, run := range one.runs {
			moments = append(moments, run.From, run.Until)
		}
		for _, period := range slices.Concat(one.notDown, one.notDegraded) {
			moments = append(moments, period.From, period.To)
		}
	}
	slices.SortFunc(moments, time.Time.Compare)
	moments = slices.CompactFunc(moments, time.Time.Equal)

	var held *Run
	var part results.Period
	keep := func() {
		switch {
		case held == nil:
		case part.From.Equal(held.From) && part.To.Equal(held.Until):
			runs = append(runs, *held)
		case !part.From.After(now) || !part.From.After(held.Last): // the rest is only what would be left if no verdict came
			runs = appendPart(runs, *held, part)
		}
	}
	for i, moment := range moments[:max(len(moments)-1, 0)] {
		winner, run := winnerAt(voters, rule, moment)
		if run != held {
			keep()
			held = run
			part.From = moment
		}
		part.To = moments[i+1]
		if run != nil && part.Holds(now) {
			speaker = Speaker{Vantage: winner.vantage, Spared: targetsOf(run.spared)}
		}
	}
	keep()
	return runs, speaker
}

func winnerAt(voters []*voter, rule config.CheckRule, moment time.Time) (winner *voter, best *Run) {
	for _, one := range voters {
		run := one.runAt(moment)
		if run != nil && (best == nil || compareVotes(*run, *best, one.since.Compare(winner.since), rule) > 0) {
			winner, best = one, run
		}
	}
	return winner, best
}

// compareVotes is above zero if a is to be shown in the place of b. Newer is above zero if a's vantage came to its level later.
// Of two faults, the later and the narrower are taken, since the other may also hold a fault of its own path.
func compareVotes(a, b Run, newer int, rule config.CheckRule) int {
	if byLevel := cmp.Compare(levelOf(a), levelOf(b)); byLevel != 0 {
		return byLevel
	}
	width := func(run Run) int { return len(targetsOf(faultsAmong(run.Troubles))) }
	switch level := levelOf(a); {
	case level == noVote && isBlocked(a) != isBlocked(b):
		if isBlocked(a) {
			return 1
		}
		return -1
	case level == degradedLevel && !rule.Samples:
		return cmp.Or(width(b)-width(a), newer)
	case level >= degradedLevel:
		return newer
	}
	return -newer
}
