package status

import (
	"slices"
	"time"

	"hpcanary/internal/engine/peer"
	"hpcanary/internal/health"
	"hpcanary/probes"
	"hpcanary/results"
)

// With peers, a View shows what the probers have seen between them, and each one's own answer beside that.

// Follow has the peers' results taken in. It must come before the engine's first Apply.
func (s *Status) Follow(peers *peer.Group) {
	s.Peers = peers
	peers.Listener = s
}

// HearVerdict is Observe for a peer's.
func (s *Status) HearVerdict(verdict results.Result) {
	if s.runsOf(verdict.Vantage).add(verdict) {
		signal(s.news)
	}
}

// HearHistory has the history read again.
func (s *Status) HearHistory() { signal(s.reread) }

// HearNews has the alerts take a new view.
func (s *Status) HearNews() { signal(s.news) }

// runsOf gives a peer's runs, which are dated by its own clock.
func (s *Status) runsOf(vantage string) *runCache {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.peerRuns[vantage] == nil {
		s.peerRuns[vantage] = newRunCache()
		signal(s.reread)
	}
	return s.peerRuns[vantage]
}

// runsByVantage dates all by this host's clock.
func (s *Status) runsByVantage(plan *probes.Plan) health.RunsByVantage {
	all := health.RunsByVantage{plan.Config.Vantage: s.runs.current()}
	for _, other := range s.peers() {
		runs := s.runsOf(other.Name).current()
		all[other.Name] = runs
		if other.Offset() != 0 {
			all[other.Name] = map[string][]health.Run{}
			for check, own := range runs {
				all[other.Name][check] = health.Shifted(own, -other.Offset())
			}
		}
	}
	return all
}

func (s *Status) peers() []peer.Status {
	if s.Peers == nil {
		return nil
	}
	return s.Peers.Peers()
}

// Sighting is one vantage's last round of a check.
type Sighting struct {
	Vantage string
	// State has a verdict with a zero Start if it has never run the check.
	health.State
	// IsCurrent means that the verdict still holds.
	IsCurrent bool
}

// SightingsOf gives each vantage's, in the order of their names. It is nil for a prober that is alone.
func (v View) SightingsOf(check string) (sightings []Sighting) {
	for _, vantage := range v.Plan.Config.Vantages() {
		state := v.own[check]
		if other, isPeer := v.Peer(vantage); isPeer {
			state = other.State(check).At(v.Now)
		}
		isCurrent := !state.Verdict.Start.IsZero() && state.Verdict.Reason != results.ReasonStale
		sightings = append(sightings, Sighting{Vantage: vantage, State: state, IsCurrent: isCurrent})
	}
	return sightings
}

// Peer is false for this prober's own name.
func (v View) Peer(name string) (_ peer.Status, isPeer bool) {
	at := slices.IndexFunc(v.Peers, func(other peer.Status) bool { return other.Name == name })
	if at < 0 {
		return peer.Status{}, false
	}
	return v.Peers[at], true
}

// joinStates makes each check's state that of the vantage which the History has chosen.
func (v *View) joinStates() {
	if len(v.Peers) == 0 {
		return
	}
	states := make([]health.State, len(v.Plan.Checks))
	for i, check := range v.Plan.Checks {
		states[i] = v.jointState(check)
	}
	v.setStates(states)
}

func (v View) jointState(check *probes.Check) health.State {
	own := v.own[check.Name]
	sightings := v.SightingsOf(check.Name)
	speaker := v.History.Joint.Speakers[check.Name]
	var chosen, newest Sighting
	for _, one := range sightings {
		isWell := one.Verdict.Status.Up() && !one.IsDegraded()
		isUnread := speaker.Vantage == "" // the history has not been read
		switch {
		case one.Vantage == speaker.Vantage:
			chosen = one
		case isUnread && one.IsCurrent && isWell && one.Verdict.Start.After(chosen.Verdict.Start):
			chosen = one
		}
		if one.Verdict.Start.After(newest.Verdict.Start) {
			newest = one
		}
	}
	chosen.State = chosen.Without(speaker.Spared)
	isByHand := own.Verdict.Origin == results.Adhoc && own.Verdict.Start.Equal(newest.Verdict.Start)
	bothPass := own.Verdict.Status == results.Pass && !own.HasUntested() && chosen.Verdict.Status == results.Pass
	switch {
	case newest.Verdict.Start.IsZero():
		return v.State(check.Name)
	case isByHand, bothPass && (!check.IsForOneProber() || own.Verdict.Start.After(chosen.Verdict.Start)): // ours has all its targets
		return own
	case !chosen.Verdict.Start.IsZero():
		return chosen.State
	case newest.Verdict.Status == results.Fail: // it has been overruled
		return health.Untested(check.Name, newest.Vantage+" cannot get through, and no other prober has run it yet")
	}
	return newest.State
}

// awaitsSecondLook reports whether to hold an incident's alert back, until another prober has said whether it sees the fault too.
func (v View) awaitsSecondLook(incident *health.Incident) bool {
	const longest = 90 * time.Second
	check := v.Plan.Check(incident.Check)
	if incident.Standing != health.Open || v.Now.Sub(incident.FirstBad) > min(2*check.Timeout+15*time.Second, longest) {
		return false
	}
	criteria, _ := v.State(check.Name).Verdict.Notes.Get(results.NoteCriteria)
	mayBeThePath := check.MayBeOurNetwork(v.State(check.Name).Verdict)
	return slices.ContainsFunc(v.SightingsOf(check.Name), func(one Sighting) bool {
		if other, isPeer := v.Peer(one.Vantage); isPeer && !other.Answers() {
			return false
		}
		if check.IsForOneProber() {
			return mayBeThePath && !one.Verdict.Start.After(incident.FirstBad.Add(-time.Millisecond))
		}
		seesLess := one.Verdict.Status.Up() && (incident.Severity == health.Down || one.LacksAny(incident.Targets, check.Rule))
		own, _ := one.Verdict.Notes.Get(results.NoteCriteria)
		mayOverrule := health.MayHaveSameCriteria(own, criteria)
		return one.IsCurrent && seesLess && mayOverrule && check.RunsOutOfTurn
	})
}

// holdForSecondLooks changes the alarms.
func (v View) holdForSecondLooks() {
	for check, alarm := range v.Alarms {
		if len(v.Peers) == 0 || !slices.ContainsFunc(alarm.Firing, v.awaitsSecondLook) {
			continue
		}
		alarm.Firing = slices.DeleteFunc(alarm.Firing, v.awaitsSecondLook)
		isDown := func(incident *health.Incident) bool { return incident.Severity == health.Down }
		isDegraded := func(incident *health.Incident) bool { return incident.Severity == health.Degraded }
		alarm.IsDown = slices.ContainsFunc(alarm.Firing, isDown)
		alarm.IsDegraded = slices.ContainsFunc(alarm.Firing, isDegraded)
		v.Alarms[check] = alarm
	}
}

// HasAstraySighting reports whether some prober does not pass a check, or does not answer, whatever the others see.
func (v View) HasAstraySighting() bool {
	return len(v.withFaultsAtPeers()) > 0 || slices.ContainsFunc(v.Peers, func(other peer.Status) bool { return !other.Answers() })
}

// DescribeSightings gives a few words for each vantage. They hold nothing that a cluster said.
func (v View) DescribeSightings(check string) (lines []string) {
	for _, one := range v.SightingsOf(check) {
		lines = append(lines, one.Vantage+": "+v.DescribeSighting(check, one))
	}
	return lines
}

// DescribeSighting gives a status with any reason, or says why there is none.
func (v View) DescribeSighting(check string, one Sighting) string {
	other, isPeer := v.Peer(one.Vantage)
	isCurrent := func(some Sighting) bool { return some.IsCurrent }
	switch {
	case isPeer && other.IsGone, isPeer && !one.IsCurrent && !other.Answers():
		return "does not answer"
	case !one.IsCurrent && v.Plan.Check(check).IsForOneProber() && slices.ContainsFunc(v.SightingsOf(check), isCurrent):
		return "stands by"
	case !one.IsCurrent:
		return "no verdict"
	case one.Verdict.Status == results.Pass && one.HasUntested():
		return "pass (some untested)"
	case one.Verdict.Status == results.Pass || !slices.Contains(results.Reasons(), one.Verdict.Reason):
		return string(one.Verdict.Status)
	}
	return string(one.Verdict.Status) + " (" + string(one.Verdict.Reason) + ")"
}
