package health

import (
	"slices"
	"sort"
	"time"

	"hpcanary/results"
)

// onsetSpread is how long after a fault is first seen the other checks and nodes that meet it may take to show it.
const onsetSpread = 2 * time.Minute

// joinDown makes one incident of those that several checks have of the same fault. The one that stays is the leader:
// that of the check which is there to test the part, or else of the first to fail. It lists the other checks as blocked.
//
// If another check goes on failing after the leader has ended, the rest of its incident goes back
// into the queue. There it may become a leader itself, or join a later one.
func (r Record) joinDown(queue []Incident) []Incident {
	r.sortByPrecedence(queue)
	kept := make([]Incident, 0, len(queue))
	leaders := map[results.Cause][]int{} // indexes in kept, of the incidents that may still take others in
	for len(queue) > 0 {
		incident := queue[0]
		cause := incident.Cause
		leaders[cause] = slices.DeleteFunc(leaders[cause], func(at int) bool {
			return !r.takesInUntil(kept[at]).After(r.precedence(incident))
		})
		match := slices.IndexFunc(leaders[cause], func(at int) bool { return r.haveSameFault(kept[at], incident) })
		if match < 0 {
			if cause != (results.Cause{}) { // nothing joins an incident whose cause is not known
				leaders[cause] = append(leaders[cause], len(kept))
			}
			kept = append(kept, incident)
			queue = queue[1:]
			continue
		}

		leader := &kept[leaders[cause][match]]
		leader.addBlocked(incident.Check)
		for _, check := range incident.Blocked {
			leader.addBlocked(check)
		}
		if rest, outlasts := r.restAfter(incident, r.takesInUntil(*leader)); outlasts {
			r.replaceHead(queue, rest)
		} else {
			queue = queue[1:]
		}
	}
	return kept
}

func (r Record) sortByPrecedence(incidents []Incident) {
	slices.SortStableFunc(incidents, func(a, b Incident) int { return r.precedence(a).Compare(r.precedence(b)) })
}

// precedence orders incidents for joining, and the earliest leads. It is the first failure, except that the check
// which is there to test a single part gets a head start over the checks that met its fault a little sooner.
func (r Record) precedence(incident Incident) time.Time {
	if IsSingle(incident.Cause.Part) && r.Rules.Of(incident.Check).Tests == incident.Cause {
		return incident.FirstBad.Add(-onsetSpread)
	}
	return incident.FirstBad
}

// replaceHead drops the first incident of the queue, and puts another where its precedence says.
func (r Record) replaceHead(queue []Incident, incident Incident) {
	others := queue[1:]
	place := sort.Search(len(others), func(i int) bool { return r.precedence(others[i]).After(r.precedence(incident)) })
	copy(queue, others[:place])
	queue[place] = incident
}

// takesInUntil is the moment up to which other checks' failures belong to a leader. That is a while after its end,
// for the probes that were under way then. If it has not been seen to end, it is as long as an outage may go unseen.
func (r Record) takesInUntil(leader Incident) time.Time {
	const shortestGrace = 30 * time.Second
	if leader.FirstGood.IsZero() && leader.Standing != Closed {
		return leader.Until.Add(longestBlindness)
	}
	grace := max(r.Rules.Of(leader.Check).Settle.Duration(), shortestGrace)
	return leader.recoveredOrExpired().Add(grace)
}

// haveSameFault reports whether another check's incident, of the leader's cause, is the leader's fault too.
// A mount or the queues can fail for one check and not another. So for those, the other check
// must not have been seen to work since the leader began.
func (r Record) haveSameFault(leader, other Incident) bool {
	if other.Check == leader.Check || !other.FirstBad.Before(r.takesInUntil(leader)) {
		return false
	}
	return IsSingle(leader.Cause.Part) || mayShareOnset(r.lastClear(other), leader.FirstBad)
}

// lastClear is when the incident's check last worked without a fault of the incident's cause, or zero.
// That may be before LastGood, since the first nodes to fail leave the check up.
func (r Record) lastClear(incident Incident) time.Time {
	before := results.Period{From: results.AllTime().From, To: incident.FirstBad}
	for _, run := range slices.Backward(During(r.Runs[incident.Check], before)) {
		if run.Status.Up() && !onlyWaits(run.Finding) && !run.HasFaultIn(incident.Cause) {
			return run.Last
		}
	}
	return time.Time{}
}

// mayShareOnset reports whether something that was last seen up at lastGood may have failed at that onset.
// It allows half a second, since the targets of one round do not all start at once.
func mayShareOnset(lastGood, onset time.Time) bool {
	return lastGood.Before(onset.Add(time.Second / 2))
}

// restAfter cuts an incident down to what follows a moment. It returns false if that is not enough for an incident.
func (r Record) restAfter(incident Incident, moment time.Time) (rest Incident, outlasts bool) {
	if !incident.LastBad.After(moment) || r.hasOnlyOneJobFailedSince(incident, moment) {
		return Incident{}, false
	}
	rest = incident
	rest.outages = nil
	for _, outage := range incident.outages {
		if outage.Until.After(moment) {
			rest.outages = append(rest.outages, outage.since(moment))
		}
	}
	rest.FirstBad = moment
	if len(rest.outages) > 0 {
		rest.FirstBad = rest.outages[0].FirstBad
	}
	return rest, true
}

// hasOnlyOneJobFailedSince reports whether a single job is all that says that an outage went on after a moment.
// That proves too little, since the job may have met a fault of its own node.
func (r Record) hasOnlyOneJobFailedSince(incident Incident, moment time.Time) bool {
	if !r.Rules.Of(incident.Check).Samples || len(incident.Targets) == 0 {
		return false
	}
	before := results.Period{From: results.AllTime().From, To: moment}
	after := results.Period{From: moment, To: incident.Until}
	runs := During(r.Runs[incident.Check], after)
	failures := 0
	for _, run := range Without(runs, []results.Period{before}) {
		if run.Status == results.Fail {
			failures += run.Count
		}
	}
	return failures == 1
}
