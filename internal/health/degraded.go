package health

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"time"

	"hpcanary/config"
	"hpcanary/results"
)

// Member is one target of one check in a degraded incident. Its Target is empty for a warning about the check as a whole.
type Member struct {
	Check  string `json:"check"`
	Target string `json:"target,omitempty"`
	// Status tells a target's failure from a warning about it, which are two faults.
	Status results.Status `json:"status"`
	Cause  results.Cause  `json:"cause,omitzero"`

	Standing Standing `json:"-"`
	// Ended is when it was first seen to be up again. HasLeft means that it left service then, and was not seen.
	Ended   time.Time `json:"-"`
	HasLeft bool      `json:"-"`
}

// Is compares what names a member, and not how it stands.
func (m Member) Is(other Member) bool {
	return m.Check == other.Check && m.Target == other.Target && m.Status == other.Status && m.Cause == other.Cause
}

// StandsIn reports whether the state has the member's fault, or a worse one of that target and cause.
func (m Member) StandsIn(state State) bool {
	return slices.ContainsFunc(state.Faults(), func(fault results.Trouble) bool {
		isOfTarget := slices.Contains(fault.Targets, m.Target) || (m.Target == "" && len(fault.Targets) == 0)
		return isOfTarget && fault.Cause == m.Cause && !m.Status.WorseThan(fault.Status)
	})
}

// Remaining leaves out the targets that have recovered and settled while the incident goes on.
func (i Incident) Remaining() []string {
	var targets []string
	for _, member := range i.Members {
		if member.Standing != Closed && member.Target != "" {
			targets = append(targets, member.Target)
		}
	}
	if len(targets) == 0 {
		return i.Targets
	}
	return sortedSet(targets)
}

// degradedIncidents gives one for each fault of a target that no incident among those that are down accounts for.
func (r Record) degradedIncidents(down []Incident, now time.Time) []Incident {
	covers := map[results.Cause][]cover{}
	for _, incident := range down {
		for _, outage := range incident.outages {
			covers[incident.Cause] = append(covers[incident.Cause], r.coverOf(incident, outage))
		}
	}
	var all []Incident
	for _, check := range slices.Sorted(maps.Keys(r.Runs)) {
		rule := r.Rules.Of(check)
		scheduled := Scheduled(r.Windows, check, r.Rules.Notice.Duration())
		for _, track := range tracksOf(check, upTo(r.Runs[check], now)) {
			track.discount(covers[track.Cause], rule)
			all = append(all, track.incidents(scheduled, rule, now)...)
		}
	}
	return r.joinMembers(all)
}

// track is one member's history, as runs: it fails where the member has its fault. A sighting counts, and what is only held does not.
type track struct {
	Member
	runs []Run
	// left are the moments at which it left service.
	left []time.Time
}

// tracksOf follows each target from a fault until a run that is without it.
func tracksOf(check string, runs []Run) (tracks []*track) {
	known := map[Member]*track{}
	open := map[Member]*track{}
	listed := map[Member]bool{}
	var lastUp time.Time
	for _, run := range runs {
		if len(open) == 0 && run.Status == results.Pass {
			lastUp = run.Last
			continue
		}
		clear(listed)
		for _, trouble := range faultsOf(run.Finding, run.Troubles) {
			for _, member := range membersOf(check, trouble) {
				if known[member] == nil {
					known[member] = &track{Member: member}
					tracks = append(tracks, known[member])
				}
				if open[member] == nil {
					open[member] = known[member]
					open[member].begin(trouble, lastUp)
				}
				listed[member] = true
				open[member].add(run, trouble)
			}
		}
		for member, track := range open {
			if !listed[member] && track.follow(run, listed) {
				delete(open, member)
			}
		}
		if run.Status.Up() {
			lastUp = run.Last
		}
	}
	return tracks
}

// membersOf has none for a check that fails as a whole, which is down.
func membersOf(check string, trouble results.Trouble) (members []Member) {
	member := Member{Check: check, Status: trouble.Status, Cause: trouble.Cause}
	if len(trouble.Targets) == 0 && trouble.Status == results.Warn {
		return []Member{member}
	}
	for _, target := range trouble.Targets {
		member.Target = target
		members = append(members, member)
	}
	return members
}

// begin notes when the member was last seen up.
func (t *track) begin(trouble results.Trouble, checkLastUp time.Time) {
	lastGood := trouble.LastGood
	if t.Target == "" {
		lastGood = checkLastUp
	}
	t.runs = append(t.runs, Run{From: lastGood, Last: lastGood, Until: lastGood, Finding: results.Finding{Status: results.Pass}})
}

func (t *track) add(run Run, trouble results.Trouble) {
	own := Run{From: run.From, Last: run.Last, Until: run.Until, Finding: trouble.Finding}
	own.Status = results.Fail
	if len(trouble.SubmitHosts) > 0 {
		own.Troubles = []results.Trouble{{Targets: trouble.SubmitHosts, Finding: own.Finding}}
	}
	if run.Status.Up() && isSighted(trouble) {
		own.Count = run.Count
	}
	t.runs = append(t.runs, own)
}

// follow takes a run that does not list the member's fault, and reports whether that ends it.
func (t *track) follow(run Run, listed map[Member]bool) (isOver bool) {
	worse := t.Member
	worse.Status = results.Fail
	isUnseen := !run.Status.Up() && (t.Target == "" || len(run.Troubles) == 0)
	if listed[worse] || isUnseen {
		return false
	}
	t.runs = append(t.runs, Run{From: run.From, Last: run.From, Until: run.From, Finding: results.Finding{Status: results.Pass}})
	if slices.ContainsFunc(run.Troubles, func(trouble results.Trouble) bool {
		return trouble.Sighting == results.Left && slices.Contains(trouble.Targets, t.Target)
	}) {
		t.left = append(t.left, run.From)
	}
	return true
}

// cover is an outage of a check that is down. The targets that fail with it are its own until it has settled.
type cover struct {
	check string
	results.Period
	lastGood, settled time.Time
}

func (r Record) coverOf(incident Incident, outage Outage) cover {
	period := results.Period{From: outage.FirstBad, To: cmp.Or(outage.FirstGood, outage.Until)}
	return cover{incident.Check, period, outage.LastGood, period.To.Add(r.Rules.Of(incident.Check).Settle.Duration())}
}

// discount stops the sightings that a cover accounts for from counting. A target that goes on failing afterwards opens its own incident.
func (t *track) discount(covers []cover, rule config.CheckRule) {
	var lastGood time.Time
	var from, until time.Time
	counted := make([]Run, 0, len(t.runs))
	for i, run := range t.runs {
		if run.Status.Up() {
			lastGood = run.Last
			counted = append(counted, run)
			continue
		}
		if t.runs[i-1].Status.Up() {
			from, until = t.coveredFor(covers, rule, lastGood, run.From)
		}
		switch {
		case run.From.Before(from) || !run.From.Before(until):
		case run.Last.Before(until):
			run.Count = 0
		case run.Count > 0:
			run.Count = 1 + int(float64(run.Count-1)*float64(run.Last.Sub(until))/float64(run.Last.Sub(run.From)))
		}
		counted = append(counted, run)
	}
	t.runs = counted
}

// coveredFor gives the time in which a fault that began then is a cover's. It is zero if there is none.
func (t *track) coveredFor(covers []cover, rule config.CheckRule, lastGood, began time.Time) (from, until time.Time) {
	for _, cover := range covers {
		lead := time.Duration(0)
		if rule.Samples || cover.check != t.Check { // the first node to fail is found before the rest
			lead = gathering
		}
		hasMet := cover.check == t.Check || IsSingle(t.Cause.Part) || mayShareOnset(lastGood, cover.From)
		isUnbroken := !cover.lastGood.IsZero() && began.After(cover.lastGood) // a window may have cut off the outage's start
		if hasMet && (isUnbroken || !began.Before(cover.From.Add(-lead))) && began.Before(cover.To) {
			from = began
			until = results.Later(until, cover.settled)
		}
	}
	return from, until
}

func (t *track) incidents(scheduled []results.Period, rule config.CheckRule, now time.Time) []Incident {
	needed := rule.After
	if t.Status == results.Warn && rule.Interval.Duration() <= time.Hour { // one slow moment is no fault
		needed = max(needed, 2)
	}
	found := series{
		check: t.Check, severity: Degraded, cause: t.Cause,
		opens:    func(outage Outage) bool { return outage.Failures >= needed },
		areAlike: func(Outage, Outage) bool { return true },
	}
	runs := Without(t.runs, scheduled)
	for _, outage := range Outages(runs) {
		found.lastRecovery = results.Later(found.lastRecovery, outage.FirstGood)
		if outage.Failures > 0 {
			outage.LastBad = lastSighting(runs, outage)
			outage.Finding = firstSighting(runs, outage)
			found.outages = append(found.outages, outage)
		}
	}
	incidents := found.incidents(rule, now)
	for i := range incidents {
		incident := &incidents[i]
		member := t.Member
		member.Ended = incident.FirstGood
		member.HasLeft = slices.ContainsFunc(t.left, incident.FirstGood.Equal)
		if member.HasLeft { // nothing is left to settle
			incident.Standing = Closed
		}
		member.Standing = incident.Standing
		incident.Status = t.Status
		incident.Members = []Member{member}
		if t.Target != "" {
			incident.Targets = []string{t.Target}
		}
	}
	return incidents
}

// firstSighting passes over the failures that an outage of the whole check accounts for, whose words may be of another target.
func firstSighting(runs []Run, outage Outage) results.Finding {
	at := sort.Search(len(runs), func(i int) bool { return !runs[i].From.Before(outage.FirstBad) })
	for _, run := range runs[at:] {
		if run.Count > 0 {
			return run.Finding
		}
	}
	return outage.Finding
}

func lastSighting(runs []Run, outage Outage) time.Time {
	at := sort.Search(len(runs), func(i int) bool { return runs[i].From.After(outage.LastBad) })
	for _, run := range slices.Backward(runs[:at]) {
		if run.Count > 0 {
			return results.Later(run.Last, outage.FirstBad)
		}
	}
	return outage.LastBad
}

// joinMembers makes one incident of the members that may have one fault, however many checks see it.
func (r Record) joinMembers(incidents []Incident) []Incident {
	slices.SortStableFunc(incidents, func(a, b Incident) int { return r.leadsFrom(a).Compare(r.leadsFrom(b)) })
	var joined []Incident
	ongoing := map[results.Cause][]int{}
	for _, incident := range incidents {
		candidates := slices.DeleteFunc(ongoing[incident.Cause], func(at int) bool {
			return joined[at].Standing == Closed && !r.leadsFrom(incident).Before(cmp.Or(joined[at].FirstGood, joined[at].Until))
		})
		at := slices.IndexFunc(candidates, func(at int) bool { return joined[at].admits(incident) })
		if at >= 0 {
			joined[candidates[at]].join(incident)
		} else {
			candidates = append(candidates, len(joined))
			joined = append(joined, incident)
		}
		ongoing[incident.Cause] = candidates
	}
	for i := range joined {
		joined[i].Targets = sortedSet(joined[i].Targets)
	}
	return joined
}

// admits takes the same target as another check sees it, and any other that fails alike and has not been seen up since this began.
func (i Incident) admits(other Incident) bool {
	member := other.Members[0]
	isUnderWay := func(ended time.Time) bool { return ended.IsZero() || other.FirstBad.Before(ended) }
	isOverBefore := !other.FirstGood.IsZero() && other.FirstGood.Before(i.FirstBad)
	if isOverBefore || !isUnderWay(i.FirstGood) || (i.Cause == results.Cause{} && other.Check != i.Check) {
		return false
	}
	if other.Reason == i.Reason && other.Status == i.Status && mayShareOnset(other.LastGood, i.FirstBad) {
		return true
	}
	return slices.ContainsFunc(i.Members, func(own Member) bool {
		return own.Target == member.Target && own.Check != member.Check && !member.Status.WorseThan(own.Status) && isUnderWay(own.Ended)
	})
}

func (i *Incident) join(other Incident) {
	if !i.Touches(other.Check) {
		i.Blocked = append(i.Blocked, other.Check)
	}
	i.Targets = append(i.Targets, other.Targets...)
	i.Members = append(i.Members, other.Members...)
	i.LastBad, i.Until = results.Later(i.LastBad, other.LastBad), results.Later(i.Until, other.Until)
	i.Outages = max(i.Outages, other.Outages)
	i.Flapping = i.Flapping || other.Flapping
	if i.FirstGood.IsZero() || other.FirstGood.IsZero() {
		i.FirstGood = time.Time{}
	} else {
		i.FirstGood = results.Later(i.FirstGood, other.FirstGood)
	}
	worstFirst := []Standing{Open, Unseen, Recovering, Closed}
	if slices.Index(worstFirst, other.Standing) < slices.Index(worstFirst, i.Standing) {
		i.Standing = other.Standing
	}
}
