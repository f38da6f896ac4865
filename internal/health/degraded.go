package health

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/results"
)

// degradedIncidents derives an incident for each fault of a target that no down incident accounts for.
// Each has a single member. It gives every target a history of runs, so that the rules for a check's outages apply to it too.
func (r Record) degradedIncidents(down []Incident, now time.Time) (incidents []Incident) {
	outages := map[results.Cause][]checkOutage{}
	for _, incident := range down {
		for _, outage := range incident.outages {
			outages[incident.Cause] = append(outages[incident.Cause], r.newCheckOutage(incident.Check, outage))
		}
	}
	for _, check := range slices.Sorted(maps.Keys(r.Runs)) {
		rule := r.Rules.Of(check)
		scheduled := r.scheduled(check)
		for _, history := range memberHistories(check, withTargetsNamed(r.runsUpTo(check, now))) {
			history.discount(outages[history.Cause], rule)
			incidents = append(incidents, history.incidents(scheduled, rule, now)...)
		}
	}
	return incidents
}

// withTargetsNamed gives a degraded run that lists no troubles, as in an import or the first release, those of the next run
// that have its reason. A fault then keeps its start when the daemon takes over and names its targets.
func withTargetsNamed(runs []Run) []Run {
	isCopy := false
	var later []results.Trouble // those of the next run that is up
	for i, run := range slices.Backward(runs) {
		if i+1 < len(runs) && runs[i+1].From.Sub(run.Until) > longestBlindness {
			later = nil
		}
		if !run.Status.Up() {
			continue
		}
		if len(run.Troubles) > 0 || !run.IsDegraded() {
			later = run.Troubles
			continue
		}
		var same []results.Trouble
		for _, trouble := range faultsAmong(later) {
			hasWorkedSince := trouble.Status == results.Fail && !trouble.LastGood.Before(run.From)
			if trouble.Reason == run.Reason && !hasWorkedSince {
				same = append(same, trouble)
			}
		}
		later = same
		if len(same) == 0 {
			continue
		}
		if !isCopy {
			runs = slices.Clone(runs)
			isCopy = true
		}
		runs[i].Troubles = same
	}
	return runs
}

// memberHistory is the past of one member, as runs. They fail wherever the member has its fault, even if that is only a warning.
// A run's Count is how often the fault was seen while the check was up, so it is 0 where the fault was only carried over.
// A pass without any length stands before each spell of the fault, and another after it once it has ended.
type memberHistory struct {
	Member
	runs []Run
	// departures are the moments at which the target left service.
	departures []time.Time
	// standstills has the first moment of each spell, if any, at which the check was up and no further target had failed.
	standstills []time.Time
	isSpreading bool
}

// memberHistories follows each member of a check from every start of its fault to the first run that is without it.
func memberHistories(check string, runs []Run) (histories []*memberHistory) {
	known := map[Member]*memberHistory{}
	faulty := map[Member]*memberHistory{}
	inRun := map[Member]bool{}
	var lastUp time.Time
	for _, run := range runs {
		if len(faulty) == 0 && run.Status == results.Pass { // this is most runs
			lastUp = run.Last
			continue
		}
		clear(inRun)
		faultyBefore := len(faulty)
		for _, trouble := range faultsOf(run.Finding, run.Troubles) {
			for _, member := range membersOf(check, trouble) {
				history := known[member]
				if history == nil {
					history = &memberHistory{Member: member}
					known[member] = history
					histories = append(histories, history)
				}
				if faulty[member] == nil {
					faulty[member] = history
					history.beginFault(trouble, lastUp)
				}
				inRun[member] = true
				history.addFault(run, trouble)
			}
		}
		standsStill := run.Status.Up() && (len(faulty) == faultyBefore || run.Count > 1)
		for member, history := range faulty {
			if history.isClearedBy(run, inRun) {
				history.endFault(run)
				delete(faulty, member)
			} else if standsStill && history.isSpreading {
				history.isSpreading = false
				history.standstills = append(history.standstills, run.Last)
			}
		}
		if run.Status.Up() {
			lastUp = run.Last
		}
	}
	return histories
}

func (h *memberHistory) addPass(at time.Time) {
	h.runs = append(h.runs, Run{From: at, Last: at, Until: at, Finding: results.Finding{Status: results.Pass}})
}

// beginFault notes when the member was last seen up.
func (h *memberHistory) beginFault(trouble results.Trouble, checkLastUp time.Time) {
	h.isSpreading = true
	if h.Target == "" {
		h.addPass(checkLastUp)
	} else {
		h.addPass(trouble.LastGood)
	}
}

// addFault takes a run of the check that lists the member's fault.
func (h *memberHistory) addFault(run Run, trouble results.Trouble) {
	own := Run{From: run.From, Last: run.Last, Until: run.Until, Finding: trouble.Finding}
	own.Status = results.Fail
	if len(trouble.SubmitHosts) > 0 { // these become the incident's targets
		own.Troubles = []results.Trouble{{Targets: trouble.SubmitHosts, Finding: own.Finding}}
	}
	if run.Status.Up() && isSighted(trouble) {
		own.Count = run.Count
	}
	h.runs = append(h.runs, own)
}

// isClearedBy reports whether a run of the check shows that the member's fault is over, given the members that it lists.
// A warning that has turned into a failure is not over. Nor does a run show anything
// if it is not up, unless the member is a target and the run says which targets have faults.
func (h *memberHistory) isClearedBy(run Run, inRun map[Member]bool) bool {
	asFailure := h.Member
	asFailure.Status = results.Fail
	if inRun[h.Member] || inRun[asFailure] {
		return false
	}
	return run.Status.Up() || (h.Target != "" && len(run.Troubles) > 0)
}

func (h *memberHistory) endFault(run Run) {
	h.addPass(run.From)
	hasLeft := slices.ContainsFunc(run.Troubles, func(trouble results.Trouble) bool {
		return trouble.Sighting == results.Left && slices.Contains(trouble.Targets, h.Target)
	})
	if hasLeft {
		h.departures = append(h.departures, run.From)
	}
}

// checkOutage is an outage of a whole check. The faults of targets that begin with it belong to it, until it has settled.
type checkOutage struct {
	check string
	results.Period
	lastGood, settled time.Time
}

func (r Record) newCheckOutage(check string, outage Outage) checkOutage {
	end := outage.recoveredOrExpired()
	return checkOutage{
		check:    check,
		Period:   results.Period{From: outage.FirstBad, To: end},
		lastGood: outage.LastGood,
		settled:  end.Add(r.Rules.Of(check).Settle.Duration()),
	}
}

// discount takes out of the counts the sightings that an outage of a whole check accounts for.
// A target that goes on failing after that outage has settled still opens its own incident.
func (h *memberHistory) discount(outages []checkOutage, rule config.CheckRule) {
	var explained results.Period
	for i := range h.runs {
		run := &h.runs[i]
		if run.Status.Up() {
			continue
		}
		if h.runs[i-1].Status.Up() { // a spell of the fault begins
			explained = h.explainedTime(outages, rule, i)
		}
		if !explained.Holds(run.From) {
			continue
		}
		if run.Last.Before(explained.To) {
			run.Count = 0
		} else if run.Count > 0 {
			run.Count = shareOfVerdicts(*run, run.Last.Sub(explained.To))
		}
	}
}

// spellFrom lasts from the start of that run to the last verdict that lists the fault.
func (h *memberHistory) spellFrom(first int) results.Period {
	last := first
	for last+1 < len(h.runs) && !h.runs[last+1].Status.Up() {
		last++
	}
	return results.Period{From: h.runs[first].From, To: h.runs[last].Last}
}

// explainedTime returns the time in which some of the outages account for a spell of the member's fault. It is empty if none does.
// A spell that stood still before an outage was announced by itself, so it keeps those sightings if it outlasts the outage.
func (h *memberHistory) explainedTime(outages []checkOutage, rule config.CheckRule, firstRun int) results.Period {
	var explained results.Period
	lastGood := h.runs[firstRun-1].Last
	spell := h.spellFrom(firstRun)
	began := spell.From
	for _, outage := range outages {
		isOwnCheck := outage.check == h.Check
		isSameFault := isOwnCheck || IsSingle(h.Cause.Part) || mayShareOnset(lastGood, outage.From)

		earliest := outage.From
		if rule.Samples || !isOwnCheck { // the first node to fail is found before the rest
			earliest = earliest.Add(-onsetSpread)
		}
		// A window may have cut off the outage's start, so anything after its last good verdict is late enough too.
		isAfterLastGood := !outage.lastGood.IsZero() && began.After(outage.lastGood)
		isLateEnough := isAfterLastGood || !began.Before(earliest)

		if isSameFault && isLateEnough && began.Before(outage.To) {
			explained.From = results.Earlier(cmp.Or(explained.From, outage.From), outage.From)
			explained.To = results.Later(explained.To, outage.settled)
		}
	}
	before := results.Period{From: began, To: explained.From}
	if spell.To.Before(explained.To) || !slices.ContainsFunc(h.standstills, before.Holds) {
		explained.From = began
	}
	return explained
}

// incidents derives the member's incidents.
func (h *memberHistory) incidents(scheduled []results.Period, rule config.CheckRule, now time.Time) []Incident {
	incidents := h.series(scheduled, rule).incidents(now)
	for i := range incidents {
		incident := &incidents[i]
		member := h.Member
		member.Ended = incident.FirstGood
		member.HasLeft = slices.ContainsFunc(h.departures, incident.FirstGood.Equal)
		if member.HasLeft { // nothing is left to settle
			incident.Standing = Closed
		}
		member.Standing = incident.Standing
		incident.Status = h.Status
		incident.Members = []Member{member}
		if h.Target != "" {
			incident.Targets = []string{h.Target}
		}
	}
	return incidents
}

// series finds the member's outages, and sets up the rules by which they become incidents.
func (h *memberHistory) series(scheduled []results.Period, rule config.CheckRule) series {
	enoughSightings := rule.After
	if h.Status == results.Warn && rule.Interval.Duration() <= time.Hour { // one slow moment is no fault
		enoughSightings = max(enoughSightings, 2)
	}
	found := series{
		check:         h.Check,
		rule:          rule,
		severity:      Degraded,
		cause:         h.Cause,
		opensIncident: func(outage Outage) bool { return outage.Failures >= enoughSightings },
		areAlike:      alwaysAlike,
	}
	runs := Without(h.runs, scheduled)
	for _, outage := range Outages(runs) {
		found.lastRecovery = results.Later(found.lastRecovery, outage.FirstGood)
		if outage.Failures > 0 {
			outage.LastBad = lastSighting(runs, outage)
			outage.Finding = firstSighting(runs, outage)
			found.outages = append(found.outages, outage)
		}
	}
	return found
}

// firstSighting returns the finding of the outage's first sighting that counts.
// Those before it belong to an outage of the whole check, and their words may be about another target.
func firstSighting(runs []Run, outage Outage) results.Finding {
	for _, run := range runs[firstNotBefore(runs, outage.FirstBad):] {
		if run.Count > 0 {
			return run.Finding
		}
	}
	return outage.Finding
}

// lastSighting is when the outage's fault was last seen, and not merely carried over.
func lastSighting(runs []Run, outage Outage) time.Time {
	for _, run := range slices.Backward(runs[:firstAfter(runs, outage.LastBad)]) {
		if run.Count > 0 {
			return results.Later(run.Last, outage.FirstBad)
		}
	}
	return outage.LastBad
}
