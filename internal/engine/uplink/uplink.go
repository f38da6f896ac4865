// Package uplink tells a host that does not answer from a prober that is cut off. It needs no settings:
// it asks whether anything answers by the same route, among the hosts that this machine or the config names.
package uplink

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/address"
	"hpcanary/internal/store"
)

// Route is how packets leave this machine for an address. The zero Route is that of an address that has none.
type Route struct {
	Interface string
	// IsOwn is an address of this machine, and IsDirect one on the interface's own subnet.
	IsOwn, IsDirect, Is6 bool
}

// isProvedBy reports whether an answer by the other route shows that this one works.
// An answer from the own subnet, such as the gateway's, proves nothing of what lies beyond.
func (r Route) isProvedBy(other Route) bool {
	return other.Interface == r.Interface && !other.IsOwn && (r.IsDirect || other == r)
}

// Network is the network as this machine sees it.
type Network interface {
	RouteTo(host netip.Addr) Route
	Resolvers() []netip.Addr
	Gateways() []netip.Addr
	Lookup(ctx context.Context, name string) []netip.Addr
	// Ping reports whether anything came back from the port. A refusal counts.
	Ping(ctx context.Context, port netip.AddrPort) bool
}

// Monitor tests this machine's routes, and remembers when each was last down. It is safe for many goroutines.
type Monitor struct {
	network   Network
	addresses *addressCache
	// testing holds a token while a route is tested, so that many failures share one test. The token guards lastTests.
	testing   chan struct{}
	lastTests map[Route]routeTest
}

// New takes the memory in which the addresses of names outlast a dead resolver and a restart.
func New(network Network, memory store.Memory) *Monitor {
	return &Monitor{
		network:   network,
		addresses: newAddressCache(network, memory),
		testing:   make(chan struct{}, 1),
		lastTests: map[Route]routeTest{},
	}
}

// SetPeers names all the hosts that the config has this prober connect to.
func (m *Monitor) SetPeers(peers []address.Endpoint) { m.addresses.setPeers(peers) }

// Learn notes the addresses that a name was found to have.
func (m *Monitor) Learn(name string, hosts []netip.Addr) { m.addresses.learn(name, hosts) }

// Refresh looks up names that a probe has just reached, since their addresses are needed when the resolver is silent.
func (m *Monitor) Refresh(ctx context.Context, peers []address.Endpoint) {
	ctx, cancel := context.WithTimeout(ctx, RouteTestLimit)
	defer cancel()
	for _, peer := range peers {
		_, err := netip.ParseAddr(peer.Host)
		isName := err != nil
		if isName && slices.Contains(m.addresses.peers(), peer) {
			m.addresses.learn(peer.Host, m.network.Lookup(ctx, peer.Host))
		}
	}
}

// Silence describes one probe that got no answer.
type Silence struct {
	// Peers are what it tried to reach. Without any, those of the whole config stand in.
	Peers []address.Endpoint
	// OfResolver means that a name did not resolve. A nearby resolver also fails when it is cut off
	// together with the prober, so it is the route to the peers that decides.
	OfResolver bool
	// Since is when the probe began.
	Since time.Time
	// Answered is the host of another target of its round that did answer. It is empty if none did.
	Answered string
	// IsEarly means that the probe is only slow so far, which is no reason to ping a cluster's host.
	IsEarly bool
}

// WhyBlind says why the prober's own network may explain the silence. It is empty if that network is known to work.
func (m *Monitor) WhyBlind(ctx context.Context, silence Silence) (why string) {
	routes := m.routesOf(ctx, silence)
	if len(routes) == 0 {
		return ""
	}
	select {
	case m.testing <- struct{}{}:
		defer func() { <-m.testing }()
	case <-ctx.Done():
		return "it was stopped before it could test its own network"
	}
	for _, route := range routes {
		if route == (Route{}) {
			why = cmp.Or(why, "it has no route there")
			continue
		}
		test := m.testRoute(ctx, route, silence)
		wasDownDuringProbe := test.blindAt.After(silence.Since)
		switch {
		case len(test.silent) > 0:
			why = fmt.Sprintf("nothing else answers through %s either (tried %s)", route.Interface, strings.Join(test.silent, ", "))
		case wasDownDuringProbe && !test.answered.IsValid():
			why = "it knows of no other host to try through " + route.Interface
		case wasDownDuringProbe:
			why = "nothing answered through " + route.Interface + " a moment ago"
		default: // one route that works is enough
			return ""
		}
	}
	return why
}

// routesOf gives the routes that the probe may have taken. It is empty if the probe stayed on this machine,
// or if nothing says where it went.
func (m *Monitor) routesOf(ctx context.Context, silence Silence) (routes []Route) {
	for _, host := range m.hostsOf(ctx, silence) {
		route := m.network.RouteTo(host)
		if !route.IsOwn && !slices.Contains(routes, route) {
			routes = append(routes, route)
		}
	}
	return routes
}

// hostsOf gives the addresses that the probe tried to reach, or the best guess at them.
func (m *Monitor) hostsOf(ctx context.Context, silence Silence) (hosts []netip.Addr) {
	mayLookUp := !silence.OfResolver
	ports := m.addresses.portsOf(ctx, silence.Peers, mayLookUp)
	if len(ports) == 0 && (silence.OfResolver || len(silence.Peers) == 0) {
		ports = m.addresses.portsOf(ctx, m.addresses.peers(), mayLookUp)
	}
	for _, port := range ports {
		hosts = append(hosts, port.Addr())
	}
	switch {
	case len(hosts) > 0:
		return hosts
	case silence.OfResolver:
		return m.network.Resolvers()
	case len(silence.Peers) > 0: // a name that only ssh's own config knows
		return m.neighbours()
	}
	return nil
}

// neighbours are the hosts that this machine's own settings name.
func (m *Monitor) neighbours() []netip.Addr {
	return slices.Concat(m.network.Resolvers(), m.network.Gateways())
}
