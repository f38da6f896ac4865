package health

import (
	"slices"
	"time"

	"hpcanary/results"
)

// joinDegraded takes incidents of one member each, and makes one incident of those
// that may have the same fault, however many targets have it and however many checks see it.
func (r Record) joinDegraded(incidents []Incident) []Incident {
	r.sortByPrecedence(incidents)
	var joined []Incident
	leaders := map[results.Cause][]int{} // indexes in joined, of the incidents that may still take others in
	for _, incident := range incidents {
		candidates := slices.DeleteFunc(leaders[incident.Cause], func(at int) bool {
			leader := &joined[at]
			return leader.Standing == Closed && !r.precedence(incident).Before(leader.recoveredOrExpired())
		})
		match := slices.IndexFunc(candidates, func(at int) bool { return joined[at].sharesFaultWith(incident) })
		if match >= 0 {
			joined[candidates[match]].addMembers(incident)
		} else {
			candidates = append(candidates, len(joined))
			joined = append(joined, incident)
		}
		leaders[incident.Cause] = candidates
	}
	for i := range joined {
		joined[i].Targets = sortedSet(joined[i].Targets)
	}
	return joined
}

// sharesFaultWith reports whether an incident of the same cause, with one member, belongs in this one.
// The two must overlap in time. Then it belongs if its target fails in the same way and has not been seen
// up since this one began, or if it is one of this one's targets as another check sees it.
func (i Incident) sharesFaultWith(other Incident) bool {
	beganBefore := func(end time.Time) bool { return end.IsZero() || other.FirstBad.Before(end) }
	endedEarlier := !other.FirstGood.IsZero() && other.FirstGood.Before(i.FirstBad)
	if endedEarlier || !beganBefore(i.FirstGood) {
		return false
	}
	if i.Cause == (results.Cause{}) && other.Check != i.Check { // without a cause, nothing links two checks
		return false
	}
	if other.Reason == i.Reason && other.Status == i.Status && mayShareOnset(other.LastGood, i.FirstBad) {
		return true
	}
	member := other.Members[0]
	return slices.ContainsFunc(i.Members, func(own Member) bool {
		isSeenTwice := own.Target == member.Target && own.Check != member.Check
		return isSeenTwice && !member.Status.WorseThan(own.Status) && beganBefore(own.Ended)
	})
}

// addMembers takes another incident in. The whole has recovered only once both have.
func (i *Incident) addMembers(other Incident) {
	i.addBlocked(other.Check)
	i.Targets = append(i.Targets, other.Targets...)
	i.Members = append(i.Members, other.Members...)
	i.LastBad = results.Later(i.LastBad, other.LastBad)
	i.Until = results.Later(i.Until, other.Until)
	i.Outages = max(i.Outages, other.Outages)
	i.Flapping = i.Flapping || other.Flapping
	if i.FirstGood.IsZero() || other.FirstGood.IsZero() {
		i.FirstGood = time.Time{}
	} else {
		i.FirstGood = results.Later(i.FirstGood, other.FirstGood)
	}
	if other.Standing.isWorseThan(i.Standing) {
		i.Standing = other.Standing
	}
}
