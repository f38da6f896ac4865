package engine

import (
	"context"
	"net/netip"
	"strings"
	"time"

	"hpcanary/internal/engine/uplink"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// sameRound is how far apart a round's first targets may start.
const sameRound = 100 * time.Millisecond

// answer is a probe that was up.
type answer struct {
	began        time.Time
	target, host string
}

// doubt turns a finding unknown if the prober's own trouble explains it.
func (r *runner) doubt(ctx context.Context, result *results.Result, began time.Time) {
	switch {
	case !r.InJob && r.engine.pulse.skippedSince(began):
		*result = fault.Result(fault.Unknown(results.ReasonProber, "", "this prober stood still while the probe was under way"))
	case result.Status.Up():
		if !r.InJob { // its rounds may follow one another at once
			r.lastUp.Store(&answer{began: began, target: result.Target})
		}
	case r.MayBeOurNetwork(*result):
		if why := r.blindness(ctx, *result, began); why != "" {
			result.Finding = fault.Unknown(results.ReasonProber, result.Phase, why+"; "+result.Message).Finding
		}
	}
}

// blindness is empty if the prober's own network is known to have worked. The controls decide, if there are any.
func (r *runner) blindness(ctx context.Context, result results.Result, began time.Time) (why string) {
	since := results.Later(began, time.Now().Add(-2*r.Timeout-controlTimeout))
	other := r.otherUp(began)
	if len(r.engine.lookout.latest()) > 0 {
		return r.engine.lookout.blindness(ctx, since, other.began)
	}
	isOfResolver := result.Reason == results.ReasonResolve || result.Reason == results.ReasonServFail ||
		r.Rule.Tests.Part == results.PartName
	if result.Reason == results.ReasonRefused && !isOfResolver { // a refusal is an answer
		return ""
	}
	question := uplink.Question{Peers: r.peersOf(result.Target), OfResolver: isOfResolver, Since: since, Answered: other.host}
	why = r.engine.uplink.Doubt(ctx, question)
	if why != "" {
		why = "this prober cannot tell an outage from a fault of its own network: " + why
	}
	return why
}

// blindness takes when another target of the round was up, if one was. That shows that it is the controls that are dead.
func (l *lookout) blindness(ctx context.Context, since, otherUp time.Time) (why string) {
	if !l.blindSince(ctx, since) || (!otherUp.IsZero() && l.failedAround(ctx, otherUp)) {
		return ""
	}
	var names []string
	for _, control := range l.latest() {
		names = append(names, control.Target)
	}
	return "this prober was blind: it reached none of its controls (" + strings.Join(names, ", ") + ") either"
}

// peersOf gives the hosts that a target is reached through. It is never empty for a target that has a name.
func (r *runner) peersOf(target string) []address.Endpoint {
	peers := r.Peers()
	if target == "" || (r.OnCluster && len(peers) > 0 && !r.ConnectsToTargets()) {
		return peers
	}
	usualPort := address.SSHPort
	if !r.OnCluster {
		usualPort = address.DNSPort
	}
	peer, _ := address.Parse(target, usualPort) // what is no host has no addresses
	return []address.Endpoint{peer}
}

// lookMidway catches an uplink that is back by the time that a probe has timed out.
func (r *runner) lookMidway(ctx context.Context, target string) (stop func()) {
	began := time.Now()
	look := func(isEarly bool) {
		if len(r.engine.lookout.latest()) > 0 {
			r.engine.lookout.look(ctx)
		} else if peers := r.peersOf(target); len(peers) > 0 {
			r.engine.uplink.Doubt(ctx, uplink.Question{Peers: peers, Since: began, IsEarly: isEarly, Answered: r.otherUp(began).host})
		}
	}
	early := min(r.Timeout/2, 2*time.Second)
	isOver := make(chan struct{})
	timer := time.AfterFunc(early, func() {
		look(true)
		if r.InJob || r.Usage.Calls > 0 { // those are slow for reasons of their own
			return
		}
		select {
		case <-time.After(time.Until(began.Add(r.Timeout / 2))):
			look(false)
		case <-isOver:
		}
	})
	return func() {
		timer.Stop()
		close(isOver)
	}
}

// otherUp is zero if no target of the round that began then has been up.
func (r *runner) otherUp(began time.Time) (other answer) {
	if last := r.lastUp.Load(); last != nil && !last.began.Before(began.Add(-sameRound)) {
		other = *last
	}
	if other.target != "" {
		other.host = r.peersOf(other.target)[0].Host
	}
	return other
}

// learnAddresses keeps what a round that was up shows of its peers, for when the resolver is silent.
func (r *runner) learnAddresses(ctx context.Context, state health.State) {
	const every = time.Hour
	peers := r.Peers()
	if !state.Verdict.Status.Up() || len(peers) == 0 || r.InJob || r.Usage.Calls > 0 {
		return
	}
	if r.ConnectsToTargets() {
		var hosts []netip.Addr
		for _, target := range state.Targets {
			if host, err := netip.ParseAddr(r.peersOf(target.Target)[0].Host); err == nil {
				hosts = append(hosts, host)
			}
		}
		r.engine.uplink.Learn(peers[0].Host, hosts)
	} else if time.Since(r.learnedAt) > every {
		r.learnedAt = time.Now()
		r.engine.uplink.Refresh(ctx, peers)
	}
}
