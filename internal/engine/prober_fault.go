package engine

import (
	"cmp"
	"context"
	"net/netip"
	"time"

	"hpcanary/internal/engine/uplink"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/fault"
	"hpcanary/probes"
	"hpcanary/results"
)

// sameRound is how far apart a round's first targets may start.
const sameRound = 100 * time.Millisecond

// upProbe is a probe that found its target up.
type upProbe struct {
	began        time.Time
	target, host string
}

// ruleOutProberFault turns a result unknown if the prober's own trouble may explain it:
// the process stood still during the probe, or its own network may have been down.
// A result that a back-off repeats is judged by the time of the attempt that it repeats.
func (r *runner) ruleOutProberFault(ctx context.Context, seen *probes.Observation, began time.Time) {
	result := &seen.Result
	switch {
	case !r.InJob && r.engine.stalls.stalledSince(cmp.Or(seen.TriedAt, began)):
		*result = fault.Result(fault.Unknown(results.ReasonProber, "", "this prober stood still while the probe was under way"))
	case result.Status.Up():
		if !r.InJob { // a job's rounds may follow one another at once, and would be taken for the same round
			r.lastUp.Store(&upProbe{began: began, target: result.Target})
		}
	case r.MayBeOurNetwork(*result):
		why := r.whyBlind(ctx, seen, began)
		if why != "" {
			result.Finding = fault.Unknown(results.ReasonProber, result.Phase, why+"; "+result.Message).Finding
		}
	}
}

// whyBlind says why the prober's own network may explain a failure. It is empty if that network is known to have worked.
// The controls decide, if there are any.
func (r *runner) whyBlind(ctx context.Context, seen *probes.Observation, began time.Time) string {
	result := seen.Result
	since := results.Later(began, time.Now().Add(-2*r.Timeout-controlTimeout))
	since = cmp.Or(seen.TriedAt, since)
	other := r.otherTargetUp(began)
	if r.engine.connectivity.hasControls() {
		return r.engine.connectivity.whyBlind(ctx, since, other.began)
	}
	hasNoAddress := result.Reason == results.ReasonResolve || result.Reason == results.ReasonServFail
	isOfResolver := hasNoAddress || r.Rule.Tests.Part == results.PartName
	if result.Reason == results.ReasonRefused && !isOfResolver { // a refusal is an answer
		return ""
	}
	silence := uplink.Silence{Peers: r.peersOf(result.Target), OfResolver: isOfResolver, Since: since, Answered: other.host}
	why := r.engine.uplink.WhyBlind(ctx, silence)
	if why == "" {
		return ""
	}
	return "this prober cannot tell an outage from a fault of its own network: " + why
}

// peersOf gives the hosts that a target is reached through. It is never empty for a target that has a name.
func (r *runner) peersOf(target string) []address.Endpoint {
	peers := r.Peers()
	isBehindLogin := r.OnCluster && len(peers) > 0 && !r.ConnectsToTargets()
	if target == "" || isBehindLogin {
		return peers
	}
	usualPort := address.SSHPort
	if !r.OnCluster {
		usualPort = address.DNSPort
	}
	peer, _ := address.Parse(target, usualPort) // a target that is no host will have no addresses
	return []address.Endpoint{peer}
}

// testNetworkIfSlow tests the prober's own network while a probe is still waiting, unless stop is called first.
// A test after the probe would miss an uplink that has come back by the time that the probe times out.
func (r *runner) testNetworkIfSlow(ctx context.Context, target string) (stop func()) {
	began := time.Now()
	early := min(r.Timeout/2, 2*time.Second)
	isOver := make(chan struct{})
	timer := time.AfterFunc(early, func() {
		r.testNetwork(ctx, target, began, true)
		if r.usesBatchSystem() { // such a probe is slow for reasons of its own
			return
		}
		halfway := began.Add(r.Timeout / 2)
		select {
		case <-time.After(time.Until(halfway)):
			r.testNetwork(ctx, target, began, false)
		case <-isOver:
		}
	})
	return func() {
		timer.Stop()
		close(isOver)
	}
}

// testNetwork returns nothing: the controls or the uplink monitor remember what they saw, for whyBlind.
func (r *runner) testNetwork(ctx context.Context, target string, began time.Time, isEarly bool) {
	if r.engine.connectivity.hasControls() {
		r.engine.connectivity.tryControls(ctx)
		return
	}
	peers := r.peersOf(target)
	if len(peers) > 0 {
		silence := uplink.Silence{Peers: peers, Since: began, IsEarly: isEarly, Answered: r.otherTargetUp(began).host}
		r.engine.uplink.WhyBlind(ctx, silence)
	}
}

func (r *runner) usesBatchSystem() bool { return r.InJob || r.Usage.Calls > 0 }

// otherTargetUp is zero if no target of the round that began then has been up.
func (r *runner) otherTargetUp(began time.Time) (other upProbe) {
	last := r.lastUp.Load()
	if last != nil && !last.began.Before(began.Add(-sameRound)) {
		other = *last
	}
	if other.target != "" {
		other.host = r.peersOf(other.target)[0].Host
	}
	return other
}

// learnAddresses remembers the addresses of the check's peers after a round that was up, for when the resolver is silent.
func (r *runner) learnAddresses(ctx context.Context, state health.State) {
	const lookUpEvery = time.Hour
	peers := r.Peers()
	if !state.Verdict.Status.Up() || len(peers) == 0 || r.usesBatchSystem() {
		return
	}
	if r.ConnectsToTargets() {
		var hosts []netip.Addr
		for _, target := range state.Targets {
			peer := r.peersOf(target.Target)[0]
			if host, err := netip.ParseAddr(peer.Host); err == nil {
				hosts = append(hosts, host)
			}
		}
		r.engine.uplink.Learn(peers[0].Host, hosts)
	} else if time.Since(r.lastLookup) > lookUpEvery {
		r.lastLookup = time.Now()
		r.engine.uplink.Refresh(ctx, peers)
	}
}
