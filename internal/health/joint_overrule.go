package health

import (
	"slices"
	"sort"
	"time"

	"hpcanary/config"
	"hpcanary/results"
)

// ClockTolerance is how far two probers' clocks may be apart without being set against each other.
const ClockTolerance = 2 * time.Second

// spell is runs in a row, with no gap, whose levels lie in one range and whose criteria are the same.
type spell struct {
	results.Period
	// last is the start of its last verdict.
	last time.Time
	runs []Run
}

func spellsOf(runs []Run, lowest, highest level) (spells []spell) {
	first := 0
	for i, run := range runs {
		if level := levelOf(run); level < lowest || level > highest {
			continue
		}
		end := len(spells) - 1
		if end < 0 || first+len(spells[end].runs) != i || spells[end].To.Before(run.From) || runs[first].Criteria != run.Criteria {
			first = i
			spells = append(spells, spell{Period: results.Period{From: run.From}})
			end++
		}
		spells[end].To = run.Until
		spells[end].last = run.Last
		spells[end].runs = runs[first : i+1]
	}
	return spells
}

// overrule marks the faults that another vantage has looked for and not found, and returns those that were still being seen then.
func overrule(voters []*voter, rule config.CheckRule) (found []Disagreement) {
	if len(voters) < 2 {
		return nil
	}
	for _, one := range voters {
		down, degraded := spellsOf(one.runs, downLevel, downLevel), spellsOf(one.runs, degradedLevel, downLevel)
		if degraded == nil {
			continue
		}
		var own []Disagreement
		for _, other := range voters {
			if other == one {
				continue
			}
			own = append(own, one.overruleBy(other, Down, down, rule)...)
			own = append(own, one.overruleBy(other, Degraded, degraded, rule)...)
		}
		one.notDown = results.Union(one.notDown)
		one.notDegraded = results.Union(one.notDegraded)
		found = append(found, own...)
	}
	return found
}

func (v *voter) overruleBy(other *voter, severity Severity, faults []spell, rule config.CheckRule) (found []Disagreement) {
	lowest, highest, into := partLevel, degradedLevel, &v.notDown
	if severity == Degraded {
		highest, into = wellLevel, &v.notDegraded
	}
	if severity == Degraded && !rule.Samples { // spareTargets deals with a run that left targets untested
		lowest = wellLevel
	}
	better := spellsOf(other.runs, lowest, highest)
	// A job that passes says nothing of the nodes that it did not get, unless it was sent by a prober that had taken over their faults.
	onlyIfLater := severity == Degraded && rule.Samples
	for _, fault := range faults {
		first := sort.Search(len(better), func(i int) bool { return better[i].To.After(fault.From) })
		unwatched := fault.From
		for _, good := range better[first:] {
			if !good.From.Before(fault.To) {
				break
			}
			isStillSeen := !fault.last.Before(good.From)
			isComparable := MayHaveSameCriteria(good.runs[0].Criteria, fault.runs[0].Criteria)
			if !isComparable || !good.hasLookedDuring(fault, rule) || (onlyIfLater && isStillSeen) {
				continue
			}
			shared := good.Within(fault.Period)
			if severity == Down && isStillSeen && fault.mayBeOfThePath() && !other.hasVoteIn(unwatched, good.From) {
				shared.From = unwatched // nobody else was looking, and when one did, it proved to be the path
			}
			unwatched = shared.To
			*into = append(*into, shared)
			if isStillSeen {
				found = append(found, fault.disagreements(v.vantage, severity, shared)...)
			}
		}
	}
	return found
}

// MayHaveSameCriteria is false if two probers are known to have tested different things.
// A pass of the one then says nothing of the other's fault.
func MayHaveSameCriteria(a, b string) bool { return a == b || a == "" || b == "" }

// hasLookedDuring reports whether the spell has a verdict from the fault's time. An older pass overrules nothing.
// A run keeps only the times of its first and last verdicts, so a prober begins a new run when it looks because of a peer's fault.
func (s spell) hasLookedDuring(fault spell, rule config.CheckRule) bool {
	begun := During(s.runs, results.Period{From: fault.From.Add(-ClockTolerance), To: fault.To})
	if len(begun) > 0 && !lastOf(begun).From.Before(fault.From.Add(-ClockTolerance)) {
		return true
	}
	watched := results.Period{From: s.From, To: s.last}.Within(fault.Period)
	return watched.Length() > 0 && watched.Length() >= rule.Interval.Duration()
}

func (s spell) mayBeOfThePath() bool {
	return !slices.ContainsFunc(s.runs, func(run Run) bool { return !MayBeOurNetwork(run.Finding) })
}

// hasVoteIn leaves out a verdict from before that time.
func (v *voter) hasVoteIn(from, to time.Time) bool {
	return slices.ContainsFunc(During(v.runs, results.Period{From: from, To: to}), func(run Run) bool {
		return levelOf(run) != noVote && !run.Last.Before(from)
	})
}

// disagreements gives one, unless the spell has no run of that severity in the period.
func (s spell) disagreements(vantage string, severity Severity, period results.Period) []Disagreement {
	found := Disagreement{Vantage: vantage, Period: period, Severity: severity}
	for _, run := range During(s.runs, period) {
		if run.IsDegraded() == (severity == Degraded) {
			found.Count += run.Count
			found.Finding = run.Finding
		}
		if faults := faultsAmong(run.Troubles); severity == Degraded && run.IsDegraded() && len(faults) > 0 {
			found.Finding = faults[0].Finding
		}
	}
	if found.Count == 0 {
		return nil
	}
	return []Disagreement{found}
}

// wayInOf is one vantage's way to a login name or its nodes.
type wayInOf struct {
	vantage string
	cause   results.Cause
}

func isOnTheWayIn(cause results.Cause) bool {
	return cause.Part == results.PartName || cause.Part == results.PartLogin
}

// silenceWayIn takes the vote from the failures that came of a fault on the voter's own way in.
// Only one prober runs a job, so no other has been looking at that check itself.
func (v *voter) silenceWayIn(faults map[wayInOf][]results.Period, rule config.CheckRule) {
	const lead = time.Minute // one check may meet the fault a little before another
	if len(faults) == 0 {
		return
	}
	for _, run := range v.runs {
		if run.Status != results.Fail || run.Cause() == rule.Tests {
			continue
		}
		for _, period := range faults[wayInOf{vantage: v.vantage, cause: run.Cause()}] {
			if (results.Period{From: period.From.Add(-lead), To: period.To}).Holds(run.From) {
				v.notDown = append(v.notDown, run.period())
			}
		}
	}
	v.notDown = results.Union(v.notDown)
}

// Shifted returns runs as they would be dated by a clock that is so much ahead.
func Shifted(runs []Run, by time.Duration) []Run {
	runs = slices.Clone(runs)
	for i := range runs {
		runs[i].From = runs[i].From.Add(by)
		runs[i].Last = runs[i].Last.Add(by)
		runs[i].Until = runs[i].Until.Add(by)
	}
	return runs
}

// Shifted is the same for a state.
func (s State) Shifted(by time.Duration) State {
	if by == 0 || s.Verdict.Start.IsZero() {
		return s
	}
	round := s.Results()
	for i := range round {
		round[i].Start = round[i].Start.Add(by)
		round[i].ValidUntil = round[i].ValidUntil.Add(by)
	}
	return StateOf(round)
}
