package health

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"time"

	"hpcanary/internal/rules"
	"hpcanary/results"
)

// gathering is how long after a fault's first sighting the other checks and nodes that meet it may take to show it.
const gathering = 2 * time.Minute

// downIncidents gives each check's own, but for the failures that fall in the shadow of a check which it needs.
func (r Record) downIncidents(now time.Time) []Incident {
	checks := slices.Sorted(maps.Keys(r.Runs))
	needed := map[string][]string{}
	for _, check := range checks {
		needed[check] = r.Rules.Needed(check)
	}
	// A check needs more than any that it needs, so those come first.
	slices.SortStableFunc(checks, func(a, b string) int { return len(needed[a]) - len(needed[b]) })
	byCheck := map[string][]Incident{}
	for _, check := range checks {
		excused := Scheduled(r.Windows, check, r.Rules.Notice.Duration())
		for _, name := range needed[check] {
			for i := range byCheck[name] {
				cause := &byCheck[name][i]
				_, shadows := cause.Charges(r.Rules)
				if slices.ContainsFunc(shadows, func(shadow Period) bool { return suffers(r.Runs[check], shadow) }) {
					cause.Blocked = append(cause.Blocked, check)
					excused = append(excused, shadows...)
				}
			}
		}
		byCheck[check] = r.downIncidentsOf(check, Without(upTo(r.Runs[check], now), Union(excused)), now)
	}
	var all []Incident
	for _, check := range checks {
		all = append(all, byCheck[check]...)
	}
	return all
}

func suffers(runs []Run, shadow Period) bool {
	return slices.ContainsFunc(During(runs, shadow), func(run Run) bool { return Blocks(run.Finding) })
}

func (r Record) downIncidentsOf(check string, runs []Run, now time.Time) (incidents []Incident) {
	rule := r.Rules.Of(check)
	interval := rule.Interval.Duration()
	causes := causesOf(runs)
	for _, cause := range distinctCauses(runs, causes) {
		found := series{check: check, severity: Down, cause: cause, areAlike: areAlike}
		if r.Rules.AreFirstEdition() {
			found.areAlike = func(Outage, Outage) bool { return true }
		}
		needed := r.failuresNeeded(rule, cause)
		found.opens = func(outage Outage) bool {
			return outage.Failures >= needed || outage.seenFor(now) > time.Duration(rule.After+1)*interval
		}
		for _, outage := range Outages(asSeenFrom(cause, runs, causes)) {
			found.lastRecovery = Later(found.lastRecovery, outage.FirstGood)
			// An outage without a verdict of its own is only the last of a window's, or a cause's, still holding.
			if outage.Failures > 0 || outage.Held > 3*interval {
				found.outages = append(found.outages, outage)
			}
		}
		incidents = append(incidents, found.incidents(rule, now)...)
	}
	return incidents
}

// failuresNeeded holds a check that stumbles on its way in to the rule of the check which tests that way.
func (r Record) failuresNeeded(rule rules.Check, cause results.Cause) int {
	needed := rule.After
	for _, other := range r.Rules.Checks {
		isOnTheWayIn := cause.Part == results.PartName || cause.Part == results.PartLogin
		if isOnTheWayIn && other.Tests.Part == results.PartLogin && slices.Contains(rule.Needs, other.Name) {
			needed = max(needed, other.After)
		}
	}
	return needed
}

// areAlike needs one reason, and a target in common if both name any.
func areAlike(earlier, later Outage) bool {
	isShared := slices.ContainsFunc(later.targets, func(target string) bool {
		_, found := slices.BinarySearch(earlier.targets, target)
		return found
	})
	return earlier.Reason == later.Reason && (isShared || len(earlier.targets) == 0 || len(later.targets) == 0)
}

// causesOf gives the cause of each run that failed.
// One that names none, as the first release's do, has that of the next failure in its outage.
func causesOf(runs []Run) []results.Cause {
	causes := make([]results.Cause, len(runs))
	var next results.Cause
	for i, run := range slices.Backward(runs) {
		if run.Status.Up() {
			next = results.Cause{}
		} else if run.Status == results.Fail {
			next = cmp.Or(wholeOf(run.Troubles).Cause, next)
			causes[i] = next
		}
	}
	return causes
}

func distinctCauses(runs []Run, causes []results.Cause) (distinct []results.Cause) {
	for i, run := range runs {
		if run.Status == results.Fail && !slices.Contains(distinct, causes[i]) {
			distinct = append(distinct, causes[i])
		}
	}
	return distinct
}

// asSeenFrom keeps the failures of one cause. Another failure ends them if it got further, and otherwise says nothing of them.
func asSeenFrom(cause results.Cause, runs []Run, causes []results.Cause) []Run {
	var changed []Run
	for i, run := range runs {
		if run.Status != results.Fail || causes[i] == cause {
			continue
		}
		if changed == nil {
			changed = slices.Clone(runs)
		}
		changed[i].Status = results.Unknown
		if comesBefore(cause.Part, causes[i].Part) {
			changed[i].Status = results.Pass
		}
	}
	if changed == nil {
		return runs
	}
	return changed
}

// shareCauses makes one incident of those that several checks have of one fault. It is that of the check
// which is there to test the part, or else of the first to fail. What outlasts it waits for its own turn.
func (r Record) shareCauses(incidents []Incident) []Incident {
	slices.SortStableFunc(incidents, func(a, b Incident) int { return r.leadsFrom(a).Compare(r.leadsFrom(b)) })
	kept := make([]Incident, 0, len(incidents))
	leaders := map[results.Cause][]int{}
	for i := 0; i < len(incidents); i++ {
		incident := incidents[i]
		if incident.Cause == (results.Cause{}) {
			kept = append(kept, incident)
			continue
		}
		leading := slices.DeleteFunc(leaders[incident.Cause], func(at int) bool {
			return !r.coverEnd(kept[at]).After(r.leadsFrom(incident))
		})
		leaders[incident.Cause] = leading
		met := slices.IndexFunc(leading, func(at int) bool { return r.hasMet(kept[at], incident) })
		if met < 0 {
			leaders[incident.Cause] = append(leading, len(kept))
			kept = append(kept, incident)
			continue
		}
		outlasts := r.takeIn(&kept[leading[met]], &incident)
		if outlasts {
			later := incidents[i+1:]
			turn := sort.Search(len(later), func(at int) bool { return r.leadsFrom(later[at]).After(r.leadsFrom(incident)) })
			copy(incidents[i:], later[:turn])
			incidents[i+turn] = incident
			i--
		}
	}
	return kept
}

// leadsFrom orders the incidents of one cause. The check that tests a single part goes before those that met its fault a little sooner.
func (r Record) leadsFrom(incident Incident) time.Time {
	if IsSingle(incident.Cause.Part) && r.Rules.Of(incident.Check).Tests == incident.Cause {
		return incident.FirstBad.Add(-gathering)
	}
	return incident.FirstBad
}

// coverEnd leaves time for the failures that were under way when an incident ended. One that has not been seen to end covers on.
func (r Record) coverEnd(incident Incident) time.Time {
	const leastGrace = 30 * time.Second
	if incident.FirstGood.IsZero() && incident.Standing != Closed {
		return incident.Until.Add(longestBlindness)
	}
	return cmp.Or(incident.FirstGood, incident.Until).Add(max(r.Rules.Of(incident.Check).Settle.Duration(), leastGrace))
}

// hasMet reports whether another check's incident of the same cause is the leader's fault.
// Of a mount or the queues, it is not if that check has been seen up since the leader's began.
func (r Record) hasMet(leader, other Incident) bool {
	if other.Check == leader.Check || !other.FirstBad.Before(r.coverEnd(leader)) {
		return false
	}
	return IsSingle(leader.Cause.Part) || mayShareOnset(r.lastClear(other), leader.FirstBad)
}

// lastClear is when the incident's check was last up without a fault of its cause. The first nodes to fail leave it up.
func (r Record) lastClear(incident Incident) time.Time {
	for _, run := range slices.Backward(During(r.Runs[incident.Check], Period{AllTime().From, incident.FirstBad})) {
		if run.Status.Up() && !run.HasFaultIn(incident.Cause) && !onlyWaits(run.Finding) {
			return run.Last
		}
	}
	return time.Time{}
}

// mayShareOnset allows for the targets of one round, which do not all start at once.
func mayShareOnset(lastGood, onset time.Time) bool {
	return lastGood.Before(onset.Add(time.Second / 2))
}

// takeIn lists the other's checks in the leader, and cuts the other down to what follows it. It is false if nothing does.
func (r Record) takeIn(leader, other *Incident) (outlasts bool) {
	for _, check := range append([]string{other.Check}, other.Blocked...) {
		if !leader.Touches(check) {
			leader.Blocked = append(leader.Blocked, check)
		}
	}
	end := r.coverEnd(*leader)
	if !other.LastBad.After(end) || r.hasOneNodeFailedSince(*other, end) {
		return false
	}
	var rest []Outage
	for _, outage := range other.outages {
		if outage.Until.After(end) {
			rest = append(rest, outage.from(end))
		}
	}
	other.outages = rest
	other.FirstBad = end
	if len(rest) > 0 {
		other.FirstBad = rest[0].FirstBad
	}
	return true
}

// hasOneNodeFailedSince is true while a single job is all that says that an outage goes on. That job may have met a node's own fault.
func (r Record) hasOneNodeFailedSince(incident Incident, moment time.Time) bool {
	if !r.Rules.Of(incident.Check).Samples || len(incident.Targets) == 0 {
		return false
	}
	failures := 0
	for _, run := range Without(During(r.Runs[incident.Check], Period{moment, incident.Until}), []Period{{AllTime().From, moment}}) {
		if run.Status == results.Fail {
			failures += run.Count
		}
	}
	return failures == 1
}

// from cuts off what came before the moment, and any time after it in which no failure held.
func (o Outage) from(moment time.Time) Outage {
	o.FirstBad = Later(o.FirstBad, moment)
	spans := o.spans
	o.spans = nil
	for _, span := range spans {
		if span.To.After(moment) {
			o.spans = append(o.spans, Period{Later(span.From, moment), span.To})
		}
	}
	if len(o.spans) > 0 {
		o.FirstBad = o.spans[0].From
	}
	return o
}
