package health

import (
	"maps"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

// A vantage that is degraded may have faults of its own path beside those of the cluster, and one that has left a target untested
// says nothing of it. So their targets are compared one by one. That is only for a check whose every round tries them all.

// spareTargets takes out of each voter's runs the targets that another has found to be well, though it has trouble with others.
func spareTargets(voters []*voter, rule config.CheckRule) (found []Disagreement) {
	if rule.Samples || len(voters) < 2 {
		return nil
	}
	spared := make([][]Run, len(voters))
	for i, one := range voters {
		spared[i] = one.runs
		for _, other := range voters {
			if other != one && slices.ContainsFunc(one.runs, hasFaultyTarget) {
				spared[i] = one.sparedBy(spared[i], other.runs, rule)
			}
		}
		found = append(found, disagreementsIn(spared[i], one.vantage)...)
	}
	for i, one := range voters {
		one.runs = spared[i]
	}
	return found
}

func hasFaultyTarget(run Run) bool { return len(targetsOf(faultsAmong(run.Troubles))) > 0 }

func isUntested(trouble results.Trouble) bool {
	return trouble.Status == results.Unknown && len(trouble.Targets) > 0
}

// sparedBy cuts the runs wherever the other's make a difference to them.
func (v *voter) sparedBy(runs, others []Run, rule config.CheckRule) (cut []Run) {
	var faultySince map[string]time.Time
	for _, run := range runs {
		faultySince = run.faultsSince(faultySince)
		rest := run.period()
		meanwhile := During(others, rest)
		for i, other := range meanwhile {
			shared := other.period().Within(rest)
			var well []string
			switch level := levelOf(other); {
			case shared.Length() == 0, level != partLevel && level != degradedLevel, !MayHaveSameCriteria(run.Criteria, other.Criteria):
			case run.IsDegraded():
				well = foundWell(meanwhile[i:], faultySince, run.Until, rule)
			case run.Status == results.Fail && anyHolds(v.notDown, shared.From):
				well = run.faultsTestedBy(other)
			}
			if len(well) > 0 {
				cut = appendPart(cut, run, results.Period{From: rest.From, To: shared.From})
				cut = appendPart(cut, run.without(well), shared)
				rest.From = shared.To
			}
		}
		cut = appendRest(cut, run, rest)
	}
	return cut
}

// faultsTestedBy is for a failure that the other run has overruled. It lists the faulty targets that are thereby answered,
// or none if all are. A fault on a node that the other could not test still degrades the check.
func (r Run) faultsTestedBy(other Run) []string {
	isUnseen := hostlist.SetOf(targetsOf(slices.DeleteFunc(slices.Clone(other.Troubles), results.Trouble.IsFault)))
	var answered []string
	stands := false
	for _, trouble := range faultsAmong(r.Troubles) {
		for _, target := range trouble.Targets {
			if isUnseen[target] && !isOnTheWayIn(trouble.Cause) {
				stands = true
			} else {
				answered = append(answered, target)
			}
		}
	}
	if !stands {
		return nil
	}
	return answered
}

// faultsSince says when each of the run's targets began to have a fault, given the same for the run before.
func (r Run) faultsSince(before map[string]time.Time) map[string]time.Time {
	if len(r.Troubles) == 0 {
		return nil
	}
	since := map[string]time.Time{}
	for _, target := range targetsOf(faultsAmong(r.Troubles)) {
		since[target] = r.From
		if earlier, hadFault := before[target]; hadFault {
			since[target] = earlier
		}
	}
	return since
}

// foundWell lists those of another's faulty targets that the first run has tested in the time of their faults, without any trouble.
// The runs that go on saying the same count with it, since a second look begins a new one.
func foundWell(runs []Run, faultySince map[string]time.Time, until time.Time, rule config.CheckRule) []string {
	hasTrouble := hostlist.SetOf(targetsOf(runs[0].Troubles))
	if len(hasTrouble) == 0 { // as in an import, which does not say what was wrong
		return nil
	}
	if end := slices.IndexFunc(runs, func(run Run) bool { return !sameTroubles(run.Troubles, runs[0].Troubles) }); end > 0 {
		runs = runs[:end]
	}
	own := spellsOf(runs, partLevel, degradedLevel)[0]
	return slices.DeleteFunc(slices.Sorted(maps.Keys(faultySince)), func(target string) bool {
		return hasTrouble[target] || !own.hasLookedDuring(spell{Period: results.Period{From: faultySince[target], To: until}}, rule)
	})
}

func (r Run) without(targets []string) Run {
	kept, spared := partTroubles(r.Troubles, targets)
	r.Troubles = kept
	r.spared = slices.Concat(r.spared, spared)
	switch faults := faultsAmong(kept); {
	case len(faults) == 0:
		r.Finding = results.Finding{Status: results.Pass}
	case r.Status == results.Fail:
		r.Finding = results.Finding{Status: results.Warn, Reason: faults[0].Reason}
	}
	return r
}

// partTroubles parts some targets' troubles from the others. A failure of the whole goes with them, since that came of the quorum.
func partTroubles(troubles []results.Trouble, targets []string) (kept, parted []results.Trouble) {
	isParted := hostlist.SetOf(targets)
	only := func(trouble results.Trouble, parted bool) []results.Trouble {
		first := trouble.Targets[0]
		trouble.Targets = slices.DeleteFunc(slices.Clone(trouble.Targets), func(target string) bool { return isParted[target] != parted })
		if len(trouble.Targets) == 0 {
			return nil
		}
		if trouble.Targets[0] != first { // its words were about that one
			trouble.Message = hostlist.Fold(trouble.Targets) + " gave " + string(trouble.Status) + " " + string(trouble.Reason)
		}
		return []results.Trouble{trouble}
	}
	for _, trouble := range troubles {
		switch {
		case len(trouble.Targets) > 0:
			kept = append(kept, only(trouble, false)...)
			parted = append(parted, only(trouble, true)...)
		case trouble.Status != results.Fail || !isSighted(trouble):
			kept = append(kept, trouble)
		}
	}
	return kept, parted
}

// disagreementsIn gives one for each stretch in which some targets are spared.
func disagreementsIn(runs []Run, vantage string) (found []Disagreement) {
	for _, run := range runs {
		last := len(found) - 1
		switch {
		case len(run.spared) == 0:
		case last >= 0 && found[last].To.Equal(run.From):
			found[last].To = run.Until
			found[last].Count += run.Count
		case run.Count > 0:
			found = append(found, Disagreement{
				Vantage: vantage, Period: run.period(), Severity: Degraded, Finding: run.spared[0].Finding, Count: run.Count,
			})
		}
	}
	return found
}

// Without gives a state without the faults of some targets, which another prober has found to be well.
func (s State) Without(targets []string) State {
	if len(targets) == 0 || len(s.Suspects()) == 0 {
		return s
	}
	s.Verdict.Troubles, _ = partTroubles(s.Verdict.Troubles, targets)
	s.Verdict.Finding = fault.Pass("each target passes for some prober")
	if faults := s.Faults(); len(faults) > 0 {
		s.Verdict.Message = "each other target passes for some prober"
		degrade(&s.Verdict, faults[0])
	}
	isSpared := hostlist.SetOf(targets)
	s.Targets = slices.DeleteFunc(slices.Clone(s.Targets), func(target results.Result) bool { return isSpared[target.Target] })
	return s
}

// HasUntested reports whether the last round could not test some targets.
func (s State) HasUntested() bool { return slices.ContainsFunc(s.Verdict.Troubles, isUntested) }

// LacksAny reports whether a state is up, and is well or has found one of the targets to be so.
func (s State) LacksAny(targets []string, rule config.CheckRule) bool {
	hasTrouble := hostlist.SetOf(targetsOf(s.Verdict.Troubles))
	isWell := func(target string) bool { return !hasTrouble[target] }
	switch levelOf(Run{Finding: s.Verdict.Finding, Troubles: s.Verdict.Troubles}) {
	case wellLevel:
		return true
	case partLevel:
		return rule.Samples || slices.ContainsFunc(targets, isWell)
	case degradedLevel:
		return !rule.Samples && len(hasTrouble) > 0 && slices.ContainsFunc(targets, isWell)
	default:
		return false
	}
}

// HasTroubleWithAll reports whether a state is up, and has found each of the targets faulty or has left it untested.
func (s State) HasTroubleWithAll(targets []string) bool {
	hasTrouble := hostlist.SetOf(targetsOf(s.Verdict.Troubles))
	isWell := func(target string) bool { return !hasTrouble[target] }
	return s.Verdict.Status.Up() && (s.IsDegraded() || len(targets) > 0) && !slices.ContainsFunc(targets, isWell)
}
