package alert

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/engine/peer"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/status"
	"hpcanary/results"
)

// An alert that one prober has delivered becomes an open alert of all, and the last of them to see it end says so.
// None is silent on any other ground.

const (
	// peersLead is how long the results behind a peer's end of an alert may take to follow it.
	peersLead = 5 * time.Second
	// Ends are kept for a peer that has been away, and still has the alert open.
	keepEndsFor, mostEnds = 30 * 24 * time.Hour, 200
	mostOpenFromPeers     = 1000
)

// delivered is what a prober knows that a receiver has had, from itself or from a peer.
type delivered struct {
	Open      []openAlert `json:"open,omitempty"`
	Ended     []message   `json:"ended,omitempty"`
	IsSending bool        `json:"sending,omitempty"`
}

func (s *receiverState) isWaiting(id string, what event) bool {
	return slices.ContainsFunc(s.Outbox, func(waiting message) bool { return waiting.ID == id && waiting.Event == what })
}

func (s *receiverState) delivered() delivered {
	shown := delivered{Ended: s.Ended}
	for _, open := range s.Open {
		if s.isWaiting(open.ID, updated) {
			open.Targets = nil // some have not been named yet
		}
		if open.Kind != proberAlert && !s.isWaiting(open.ID, opened) && s.endOf(open.ID) == nil {
			shown.Open = append(shown.Open, open)
		}
	}
	return shown
}

// sharedName is what probers call a receiver. Unlike its own name, it tells two URLs of one host apart, and shows neither.
func sharedName(to config.Receiver) string {
	withURL, hasURL := to.Destination.(interface{ ReadURL() (*url.URL, error) })
	if !hasURL {
		return to.String()
	}
	address, _ := withURL.ReadURL() // nothing can be sent without it
	return fmt.Sprintf("%s %.8x", to, sha256.Sum256(fmt.Append(nil, address)))
}

// deliveredBy has its times by our clock, and nothing in it but text. It is empty if the peer has not said.
func deliveredBy(other peer.Status, receiver string) delivered {
	var receivers map[string]delivered
	_ = json.Unmarshal(other.Alerts, &receivers) // what cannot be read has not been delivered
	told := receivers[receiver]
	for i := range told.Open {
		told.Open[i].message = told.Open[i].cleaned(-other.Offset())
	}
	for i := range told.Ended {
		told.Ended[i] = told.Ended[i].cleaned(-other.Offset())
	}
	return told
}

func (m message) cleaned(shift time.Duration) message {
	m.Since = m.Since.Add(shift)
	if !m.Until.IsZero() {
		m.Until = m.Until.Add(shift)
	}
	m.ID = plaintext.Line(m.ID, 200)
	m.Vantage = plaintext.Line(m.Vantage, 100)
	m.Subject = plaintext.Line(m.Subject, 300)
	m.Text = plaintext.Cut(m.Text, 8000)
	m.Targets = append([]string{}, m.Targets...)
	m.Finding = health.Clean(results.Result{Finding: m.Finding}).Finding
	return m
}

func (s *receiverState) endOf(id string) *message {
	at := slices.IndexFunc(s.Ended, func(end message) bool { return end.ID == id })
	if at < 0 {
		return nil
	}
	return &s.Ended[at]
}

// addEnded keeps the latest, and of each only what tells it from another.
func (s *receiverState) addEnded(end message) (isNew bool) {
	isTooOld := func(kept message) bool { return time.Since(kept.Until) > keepEndsFor }
	if s.endOf(end.ID) != nil || isTooOld(end) || (len(s.Ended) >= mostEnds && !end.Until.After(s.Ended[0].Until)) {
		return false
	}
	kept := message{ID: end.ID, Event: end.Event, Kind: end.Kind, Severity: end.Severity, Checks: end.Checks, Prober: end.Prober}
	kept.Since, kept.Until = end.Since, end.Until
	s.Ended = append(without(s.Ended, isTooOld), kept)
	slices.SortStableFunc(s.Ended, func(a, b message) int { return a.Until.Compare(b.Until) })
	s.Ended = s.Ended[max(len(s.Ended)-mostEnds, 0):]
	return true
}

// takeFromPeers makes their open alerts its own, and notes those that they have ended. It gives the ids that are not over for some peer.
func (s *receiverState) takeFromPeers(view status.View, to config.Receiver) (held map[string]bool, changed bool) {
	var open []openAlert
	held = map[string]bool{}
	for _, other := range view.Peers {
		told := deliveredBy(other, sharedName(to))
		for _, alert := range told.Open {
			held[alert.ID] = held[alert.ID] || (!alert.IsOverHere && !other.IsGone)
		}
		for _, end := range told.Ended {
			changed = s.addEnded(end) || changed
		}
		if !other.IsBehind {
			open = append(open, told.Open...)
		}
	}
	for _, alert := range open {
		if s.endOf(alert.ID) == nil && alert.suits(view, to) {
			changed = s.take(alert) || changed
		}
	}
	return held, changed
}

// suits is false of a peer's alert that this prober could not follow to its end.
func (a *openAlert) suits(view status.View, to config.Receiver) bool {
	checks := slices.Concat(a.Checks, a.ActiveChecks, checksOf(a.Members))
	_, isAboutPeer := view.Peer(a.Prober)
	switch a.Kind {
	case peerAlert:
		return isAboutPeer && len(checks) == 0
	case incidentAlert:
		checks = append(checks, a.Check)
	case pathAlert:
		if !isAboutPeer && a.Prober != view.Plan.Config.Vantage {
			return false
		}
	case blindAlert:
	default:
		return false
	}
	isRouted := func(check string) bool { return slices.Contains(to.Checks, check) }
	return len(a.ActiveChecks) > 0 && slices.ContainsFunc(a.Checks, isRouted) && len(stillConfigured(view, checks)) == len(checks)
}

func (s *receiverState) take(alert openAlert) (changed bool) {
	at := slices.IndexFunc(s.Open, func(own openAlert) bool { return own.ID == alert.ID })
	isItsOpening := func(waiting message) bool { return waiting.ID == alert.ID && waiting.Event == opened }
	isEnding := s.isWaiting(alert.ID, recovered) || s.isWaiting(alert.ID, withdrawn)
	switch {
	case s.isWaiting(alert.ID, opened):
		s.Outbox = without(s.Outbox, isItsOpening)
		if at >= 0 {
			s.Open[at].message = alert.message // as the receiver has it
		}
		return true
	case at >= 0:
		return s.takeTargets(&s.Open[at], alert.Targets)
	case isEnding || len(s.Open) >= mostOpenFromPeers:
		return false
	}
	alert.Event = opened
	s.Open = append(s.Open, alert)
	return true
}

// takeTargets drops the updates that name no more than a peer has.
func (s *receiverState) takeTargets(own *openAlert, named []string) (changed bool) {
	isNamed := hostlist.SetOf(named)
	isNew := func(target string) bool { return !isNamed[target] }
	targetsBefore, waitingBefore := len(own.Targets), len(s.Outbox)
	s.Outbox = without(s.Outbox, func(waiting message) bool {
		return waiting.ID == own.ID && waiting.Event == updated && !slices.ContainsFunc(waiting.Targets, isNew)
	})
	own.Targets = withoutRepeats(slices.Concat(own.Targets, named))
	return len(own.Targets) != targetsBefore || len(s.Outbox) != waitingBefore
}

// dropNeedless drops the messages that the receiver has had from a peer, and the alerts that a peer has ended too soon.
func (s *receiverState) dropNeedless(view status.View) (changed bool) {
	if len(view.Peers) == 0 {
		return false
	}
	openBefore, waitingBefore := len(s.Open), len(s.Outbox)
	needless := map[string]bool{}
	for _, waiting := range s.Outbox {
		if waiting.Event == opened && s.isNeedless(view, waiting) {
			needless[waiting.ID] = true
			s.OpenedAt = s.OpenedAt[:max(len(s.OpenedAt)-1, 0)]
		}
	}
	s.Outbox = without(s.Outbox, func(waiting message) bool { return needless[waiting.ID] || s.endOf(waiting.ID) != nil })
	s.Open = without(s.Open, func(open openAlert) bool { return needless[open.ID] || s.isEndedAndDue(view, open) })
	return len(s.Open) != openBefore || len(s.Outbox) != waitingBefore
}

// isEndedAndDue is true of an alert whose fault has been seen since a peer ended it. Once it is dropped, a new one opens.
func (s *receiverState) isEndedAndDue(view status.View, open openAlert) bool {
	end := s.endOf(open.ID)
	if end == nil || open.Kind != incidentAlert {
		return end != nil && view.Now.Sub(end.Until) > peersLead
	}
	return slices.ContainsFunc(open.incidentsIn(view, view.Now), func(incident health.Incident) bool { return !end.covers(incident) })
}

// isNeedless is for the first message of an alert, which has yet to be sent.
func (s *receiverState) isNeedless(view status.View, first message) bool {
	period := results.Period{From: first.Since, To: view.Now.Add(time.Millisecond)}
	isItsEnd := func(waiting message) bool { return waiting.ID == first.ID && waiting.Event.isEnd() }
	if at := slices.IndexFunc(s.Outbox, isItsEnd); at >= 0 {
		period.To = s.Outbox[at].Until.Add(time.Millisecond)
	}
	others := without(s.delivered().Open, func(open openAlert) bool { return open.Kind != first.Kind })
	hasEnded := period.To.Before(view.Now)
	if first.Kind != incidentAlert {
		return first.isToldBy(others) || (hasEnded && slices.ContainsFunc(s.Ended, func(end message) bool {
			isMutual := first.Kind == peerAlert && end.Prober == view.Plan.Config.Vantage // we were the one that was cut off
			return end.Kind == first.Kind && (end.Prober == first.Prober || isMutual) && end.period().Within(period).Length() > 0
		}))
	}
	incidents := first.incidentsIn(view, period.To)
	if len(incidents) == 0 { // another prober has passed meanwhile, unless the results have been lost
		return len(health.During(view.History.RunsAt(first.Vantage)[first.Check], period)) > 0
	}
	return !slices.ContainsFunc(incidents, func(incident health.Incident) bool {
		isEndOfIt := func(end message) bool { return end.covers(incident) }
		isAboutIt := func(open openAlert) bool { return open.isAbout(view, incident) }
		return !slices.ContainsFunc(s.Ended, isEndOfIt) && !slices.ContainsFunc(others, isAboutIt)
	})
}

// isToldBy is for an alert that is about no incident.
func (m message) isToldBy(others []openAlert) bool {
	return m.Kind != proberAlert && slices.ContainsFunc(others, func(other openAlert) bool {
		return other.Prober == m.Prober && (m.Kind != blindAlert || slices.Contains(other.ActiveChecks, m.Checks[0]))
	})
}

// incidentsIn lists the joint incidents that an alert may be about, from its start up to a moment.
func (m message) incidentsIn(view status.View, until time.Time) []health.Incident {
	period := results.Period{From: m.Since.Add(-health.ClockTolerance), To: until}
	return without(view.History.Incidents, func(incident health.Incident) bool {
		isOfItsChecks := incident.Touches(m.Check) || slices.Contains(m.Checks, incident.Check)
		return incident.Severity != m.Severity || !isOfItsChecks || incident.Seen().Within(period).Length() == 0
	})
}

// covers reports whether the alert that this message has ended told of all of the incident.
func (m message) covers(incident health.Incident) bool {
	isAlike := m.Kind == incidentAlert && m.Severity == incident.Severity && slices.ContainsFunc(m.Checks, incident.Touches)
	slack := health.ClockTolerance
	return isAlike && !incident.LastBad.After(m.Until.Add(slack)) && !incident.LastBad.Before(m.Since.Add(-slack))
}
