package alert

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/engine/peer"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/output"
	"hpcanary/internal/status"
	"hpcanary/results"
)

// addVantages opens an alert for each prober that does not answer, and for each that has a fault of its own path.
// It reports whether a check has joined an alert that was already open.
func (s *receiverState) addVantages(view status.View, routed []string) (changed bool) {
	for _, other := range view.Peers {
		if other.IsGone && s.alertAbout(peerAlert, other.Name) == nil {
			s.open(openAlert{message: peerMessage(view, other)})
		}
	}
	for _, fault := range view.PathFaults {
		checks := without(fault.Checks, func(check string) bool { return !slices.Contains(routed, check) })
		open := s.alertAbout(pathAlert, fault.Vantage)
		switch {
		case len(checks) == 0:
		case open == nil:
			s.open(openAlert{message: pathMessage(view, fault), ActiveChecks: checks})
		default:
			before := open.size()
			open.ActiveChecks = withoutRepeats(slices.Concat(open.ActiveChecks, checks))
			changed = changed || open.size() != before
		}
	}
	return changed
}

func (s *receiverState) alertAbout(kind alertKind, prober string) *openAlert {
	at := slices.IndexFunc(s.Open, func(open openAlert) bool { return open.Kind == kind && open.Prober == prober })
	if at < 0 {
		return nil
	}
	return &s.Open[at]
}

func aboutProber(view status.View, kind alertKind, prober string, since time.Time) message {
	return message{
		ID:       prober + "-" + string(kind) + "-" + since.UTC().Format("20060102-150405"),
		Event:    opened,
		Kind:     kind,
		Vantage:  view.Plan.Config.Vantage,
		Vantages: view.Plan.Config.Vantages(),
		Prober:   prober,
		Targets:  []string{},
		Checks:   []string{},
		Since:    messageTime(since),
		URL:      pageURL(view.Plan.Config, "/"),
	}
}

func peerMessage(view status.View, other peer.Status) message {
	vantage := view.Plan.Config.Vantage
	m := aboutProber(view, peerAlert, other.Name, cmp.Or(other.HeardAt, view.Started))
	m.Finding = results.Finding{Status: results.Unknown, Reason: results.ReasonProber, Message: other.Error}
	opening := "The prober " + other.Name + " has not answered " + vantage + " since " + clockTime(view, m.Since) + ". " +
		"It is dead, or the two are cut off from each other. This is not an outage: " + vantage + " goes on with all checks."
	var details output.Facts
	details.Add("Why", other.Error)
	details.Add("Look at", "the daemon on "+other.Name+", and the network between the two")
	m.wording = newWording("PEER GONE: "+other.Name+" does not answer "+vantage, opening, details, m.URL)
	return m
}

func (a *openAlert) refreshPeer(view status.View) (end message, isOver bool) {
	other, isPeer := view.Peer(a.Prober)
	if !isPeer {
		return a.withdrawal(view, "that prober has left the config"), true
	}
	end = a.endAt(view.Now)
	opening := "The prober " + a.Prober + " answers again, after " + units.FormatWholeSeconds(end.period().Length()) + ". " +
		"Each prober now fetches the results that it has missed."
	end.wording = newWording("PEER BACK: "+a.Prober+" answers", opening, nil, "")
	return end, other.Answers() && other.HeardAt.After(a.Since)
}

func (a *openAlert) endAt(moment time.Time) message {
	end := a.message
	end.Event = recovered
	end.Until = messageTime(results.Later(moment, a.Since))
	end.Finding = results.Finding{Status: results.Pass}
	return end
}

func pathMessage(view status.View, fault status.PathFault) message {
	m := aboutProber(view, pathAlert, fault.Vantage, fault.Since)
	m.Checks = fault.Checks
	m.Finding = fault.Finding
	what := firstAndOthers(fault.Checks)
	opening := "The prober " + fault.Vantage + " has had trouble with " + what + " since " + clockTime(view, m.Since) + ", " +
		"while another prober passes. The fault lies with " + fault.Vantage + " or its path to the cluster, and is no downtime. " +
		"Users who come the same way may meet it too."
	var details output.Facts
	details.Add("Checks", output.JoinNames(fault.Checks))
	details.Add("It sees", output.DescribeFinding(fault.Finding))
	details.Add("Probers", view.DescribeSightings(fault.Checks[0])...)
	for _, other := range view.Peers {
		if other.Differences != nil {
			details.Add("Mind", other.Name+" may not be testing the same: "+strings.Join(other.Differences, "; "))
		}
	}
	details.Add("More", "on "+fault.Vantage+": hpcanary"+output.NoBreak+"doctor")
	m.wording = newWording("PATH: only "+fault.Vantage+" has trouble with "+what, opening, details, m.URL)
	return m
}

// refreshPath ends the alert once that prober has passed each of its checks for the time that a recovery takes to settle.
func (a *openAlert) refreshPath(view status.View) (end message, isOver bool) {
	other, isPeer := view.Peer(a.Prober)
	a.ActiveChecks = stillConfigured(view, a.ActiveChecks)
	switch {
	case len(a.ActiveChecks) == 0 || !slices.Contains(view.Plan.Config.Vantages(), a.Prober):
		return a.withdrawal(view, "it has left the config"), true
	case isPeer && other.IsGone:
		return a.withdrawal(view, a.Prober+" no longer answers"), true
	}
	isNamed := func(fault status.PathFault) bool { return fault.Vantage == a.Prober }
	isUnmended := func(check string) bool { return !view.GetsThrough(a.Prober, check) }
	if slices.ContainsFunc(view.PathFaults, isNamed) || slices.ContainsFunc(a.ActiveChecks, isUnmended) {
		a.RecoveredAt = time.Time{}
		return message{}, false
	}
	a.RecoveredAt = cmp.Or(a.RecoveredAt, view.Now)
	end = a.endAt(a.RecoveredAt)
	opening := "The prober " + a.Prober + " gets through again, after " + units.FormatWholeSeconds(end.period().Length()) + "."
	var details output.Facts
	addRemainingTrouble(&details, view)
	end.wording = newWording("PATH MENDED: "+a.Prober+" gets through", opening, details, "")
	return end, view.Now.Sub(a.RecoveredAt).Abs() >= view.History.Rules.Of(a.ActiveChecks[0]).Settle.Duration()
}
