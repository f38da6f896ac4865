package uplink

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

const (
	// RouteTestLimit bounds the test of one route.
	RouteTestLimit = 3 * time.Second
	// headStart is how long each host has to answer before the next is pinged, so that one ping is usually enough.
	headStart = 200 * time.Millisecond
	// mostHosts can all be pinged within the limit.
	mostHosts = 8

	// A test is reused for a while. A ping shows in the logs of a cluster's host, so an answer from one is reused for longer.
	reuseFor, reusePeerAnswerFor = time.Second, 15 * time.Second
	// longestAssumedDown is how long a route is taken to have stayed down after a test that found it so.
	longestAssumedDown = time.Minute
)

// routeTest is the outcome of testing one route.
type routeTest struct {
	validUntil time.Time
	// answered is the first host to answer. It is invalid if none did, and silent then lists those that were tried.
	answered netip.AddrPort
	silent   []string
	// blindAt is the last moment at which the route may have been down.
	blindAt time.Time
}

// testRoute needs the token. It pings none of the cluster's hosts if this machine's neighbours, or the round itself, show enough.
func (m *Monitor) testRoute(ctx context.Context, route Route, silence Silence) routeTest {
	last := m.lastTests[route]
	if time.Now().Before(last.validUntil) {
		return last
	}
	var neighbours []netip.AddrPort
	for _, host := range m.neighbours() {
		neighbours = append(neighbours, netip.AddrPortFrom(host, address.DNSPort))
	}
	neighbours = m.thatProve(route, neighbours)
	if len(neighbours) == 0 && silence.IsEarly {
		return routeTest{}
	}
	if len(neighbours) == 0 && silence.Answered != "" {
		answered := m.addresses.portsOf(ctx, []address.Endpoint{{Host: silence.Answered}}, true)
		answered = m.thatProve(route, answered)
		if len(answered) > 0 {
			return routeTest{answered: answered[0]}
		}
	}

	peers := m.addresses.portsOf(ctx, append(m.addresses.peers(), silence.Peers...), false)
	if at := slices.Index(peers, last.answered); at > 0 { // the one that answered last time goes first
		peers[0], peers[at] = peers[at], peers[0]
	}
	hosts := m.thatProve(route, slices.Concat(neighbours, peers))
	hosts = hosts[:min(len(hosts), mostHosts)]
	first := m.firstToAnswer(ctx, hosts)

	next := routeTest{validUntil: time.Now().Add(reuseFor), answered: first.port, blindAt: last.blindAt}
	wasDown := !last.validUntil.IsZero() && !last.answered.IsValid()
	switch {
	case !next.answered.IsValid():
		next.blindAt = time.Now()
		for _, host := range hosts {
			next.silent = append(next.silent, host.Addr().String())
		}
	case first.isLate:
		next.blindAt = time.Now()
	case wasDown: // the route may have come back only now, unless that test is long past
		next.blindAt = results.Earlier(time.Now(), last.blindAt.Add(longestAssumedDown))
	case !slices.Contains(neighbours, next.answered):
		next.validUntil = time.Now().Add(reusePeerAnswerFor)
	}
	if ctx.Err() == nil {
		m.lastTests[route] = next
	}
	return next
}

// thatProve keeps one port of each host whose answer would prove that the route works.
func (m *Monitor) thatProve(route Route, ports []netip.AddrPort) (kept []netip.AddrPort) {
	for _, port := range ports {
		isKept := slices.ContainsFunc(kept, func(other netip.AddrPort) bool { return other.Addr() == port.Addr() })
		if !isKept && route.isProvedBy(m.network.RouteTo(port.Addr())) {
			kept = append(kept, port)
		}
	}
	return kept
}

// reply is the answer to a ping. Its port is invalid if none came.
type reply struct {
	port netip.AddrPort
	// isLate means that the ping must have been sent more than once, so the route was down at first.
	isLate bool
}

func (m *Monitor) firstToAnswer(ctx context.Context, hosts []netip.AddrPort) (first reply) {
	ctx, cancel := context.WithTimeout(ctx, RouteTestLimit)
	defer cancel()
	replies := make(chan reply, len(hosts))
	for i, host := range hosts {
		go func() { replies <- m.pingAfter(ctx, time.Duration(i)*headStart, host) }()
	}
	for range hosts {
		first = <-replies
		if first.port.IsValid() {
			break
		}
	}
	return first
}

func (m *Monitor) pingAfter(ctx context.Context, delay time.Duration, host netip.AddrPort) reply {
	const resentAfter = time.Second
	if !process.Pause(ctx, delay) {
		return reply{}
	}
	sent := time.Now()
	hasAnswered := m.network.Ping(ctx, host)
	if !hasAnswered {
		return reply{}
	}
	return reply{port: host, isLate: time.Since(sent) >= resentAfter}
}
