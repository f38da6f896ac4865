// Package uplink tells a host that does not answer from a prober that is cut off. It needs no settings:
// it asks whether anything answers by the same way, among the hosts that this machine or the config names.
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
	"hpcanary/internal/lib/process"
	"hpcanary/internal/store"
)

const (
	// LookLimit bounds a look. Each witness gets a head start on the next, so that one knock is usually enough.
	LookLimit = 3 * time.Second
	headStart = 200 * time.Millisecond
	// mostWitnesses all get their turn within the limit.
	mostWitnesses = 8
	// A knock at a cluster's host shows in its logs, so its answer is made to last longer.
	neighbourLasts, peerLasts = time.Second, 15 * time.Second
)

// Way is how packets leave this machine for an address. The zero Way is that of an address with no route.
type Way struct {
	Interface string
	// IsOwn is an address of this machine, and IsDirect one on the interface's own subnet.
	IsOwn, IsDirect, Is6 bool
}

// isProvedBy reports whether an answer by the other way shows that this one is open. A gateway proves nothing beyond itself.
func (w Way) isProvedBy(other Way) bool {
	return other.Interface == w.Interface && !other.IsOwn && (w.IsDirect || other == w)
}

// Network is this machine's view of it.
type Network interface {
	WayTo(host netip.Addr) Way
	Resolvers() []netip.Addr
	Gateways() []netip.Addr
	Lookup(ctx context.Context, name string) []netip.Addr
	// Knock reports whether anything came back from the port, be it a refusal.
	Knock(ctx context.Context, port netip.AddrPort) bool
}

// Monitor is safe for many goroutines.
type Monitor struct {
	network Network
	book    *addressBook
	// looking holds a token through a look, so that many failures share one.
	looking chan struct{}
	looks   map[Way]look
}

// look is the last at one way.
type look struct {
	holdsUntil time.Time
	// answered is invalid if none of those tried did.
	answered netip.AddrPort
	tried    []string
	// blindAt is the last moment at which the way may have been shut.
	blindAt time.Time
}

// New takes the memory in which the addresses of names outlast a dead resolver and a restart.
func New(network Network, memory store.Memory) *Monitor {
	return &Monitor{network: network, book: newAddressBook(network, memory), looking: make(chan struct{}, 1), looks: map[Way]look{}}
}

// SetPeers names all the hosts that the config has this prober connect to.
func (m *Monitor) SetPeers(peers []address.Endpoint) { m.book.setPeers(peers) }

// Learn notes the addresses that a name was found to have.
func (m *Monitor) Learn(name string, hosts []netip.Addr) { m.book.learn(name, hosts) }

// Question is about one probe that got no answer.
type Question struct {
	// Peers are what it tried to reach. Without any, those of the whole config stand in.
	Peers []address.Endpoint
	// OfResolver means that a name did not resolve.
	// A resolver that is near says so too when it is cut off, so the way to the peers decides.
	OfResolver bool
	// Since is when it began.
	Since time.Time
	// Answered is another target of its round that did answer. It is an empty name if none did.
	Answered string
	// IsEarly means that the probe is only slow so far, which is no reason to knock at a cluster's host.
	IsEarly bool
}

// Doubt says why the prober's own network may explain the silence. It is empty if that network is known to work.
func (m *Monitor) Doubt(ctx context.Context, question Question) (why string) {
	ways := m.waysOf(ctx, question)
	if len(ways) == 0 {
		return ""
	}
	select {
	case m.looking <- struct{}{}:
		defer func() { <-m.looking }()
	case <-ctx.Done():
		return "it was stopped before it could test its own network"
	}
	for _, way := range ways {
		if way == (Way{}) {
			why = cmp.Or(why, "it has no route there")
			continue
		}
		seen := m.look(ctx, way, question)
		switch {
		case len(seen.tried) > 0:
			why = fmt.Sprintf("nothing else answers through %s either (tried %s)", way.Interface, strings.Join(seen.tried, ", "))
		case !seen.answered.IsValid() && seen.blindAt.After(question.Since):
			why = "it knows of no other host to try through " + way.Interface
		case seen.blindAt.After(question.Since):
			why = "nothing answered through " + way.Interface + " a moment ago"
		default:
			return ""
		}
	}
	return why
}

// waysOf is empty if the probe stayed on this machine, or if nothing says where it went.
func (m *Monitor) waysOf(ctx context.Context, question Question) (ways []Way) {
	hostsOf := func(peers []address.Endpoint) (hosts []netip.Addr) {
		for _, port := range m.book.portsOf(ctx, peers, !question.OfResolver) {
			hosts = append(hosts, port.Addr())
		}
		return hosts
	}
	hosts := hostsOf(question.Peers)
	if len(hosts) == 0 && (question.OfResolver || len(question.Peers) == 0) {
		hosts = hostsOf(m.book.peers())
	}
	switch {
	case len(hosts) > 0:
	case question.OfResolver:
		hosts = m.network.Resolvers()
	case len(question.Peers) > 0: // a name that only ssh's own config knows
		hosts = append(m.network.Resolvers(), m.network.Gateways()...)
	}
	for _, host := range hosts {
		if way := m.network.WayTo(host); !way.IsOwn && !slices.Contains(ways, way) {
			ways = append(ways, way)
		}
	}
	return ways
}

// look needs the token. It spares the cluster's hosts a knock where this machine's neighbours, or the round itself, show enough.
func (m *Monitor) look(ctx context.Context, way Way, question Question) look {
	last := m.looks[way]
	if time.Now().Before(last.holdsUntil) {
		return last
	}
	var neighbours []netip.AddrPort
	for _, host := range append(m.network.Resolvers(), m.network.Gateways()...) {
		neighbours = append(neighbours, netip.AddrPortFrom(host, address.DNSPort))
	}
	neighbours = m.along(way, neighbours)
	if len(neighbours) == 0 && question.IsEarly {
		return look{}
	}
	if len(neighbours) == 0 && question.Answered != "" {
		answered := m.along(way, m.book.portsOf(ctx, []address.Endpoint{{Host: question.Answered}}, true))
		if len(answered) > 0 {
			return look{answered: answered[0]}
		}
	}

	peers := m.book.portsOf(ctx, append(m.book.peers(), question.Peers...), false)
	if at := slices.Index(peers, last.answered); at > 0 {
		peers[0], peers[at] = peers[at], peers[0]
	}
	witnesses := m.along(way, slices.Concat(neighbours, peers))
	witnesses = witnesses[:min(len(witnesses), mostWitnesses)]
	first := m.firstToAnswer(ctx, witnesses)
	next := look{answered: first.port, blindAt: last.blindAt}
	next.holdsUntil = time.Now().Add(neighbourLasts)
	wasBlind := !last.holdsUntil.IsZero() && !last.answered.IsValid()
	switch {
	case !next.answered.IsValid():
		next.blindAt = time.Now()
		for _, witness := range witnesses {
			next.tried = append(next.tried, witness.Addr().String())
		}
	case first.isLate:
		next.blindAt = time.Now()
	case wasBlind: // the way may have opened only now, unless that look is long past
		next.blindAt = earlier(time.Now(), last.blindAt.Add(longestShadow))
	case !slices.Contains(neighbours, next.answered):
		next.holdsUntil = time.Now().Add(peerLasts)
	}
	if ctx.Err() == nil {
		m.looks[way] = next
	}
	return next
}

// longestShadow is how long after a look that found nothing the way is still taken to have been shut.
const longestShadow = time.Minute

func earlier(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }

// along keeps one port of each host whose answer would prove the way.
func (m *Monitor) along(way Way, ports []netip.AddrPort) (kept []netip.AddrPort) {
	for _, port := range ports {
		isKept := slices.ContainsFunc(kept, func(other netip.AddrPort) bool { return other.Addr() == port.Addr() })
		if !isKept && way.isProvedBy(m.network.WayTo(port.Addr())) {
			kept = append(kept, port)
		}
	}
	return kept
}

// reply has an invalid port if none came. One that is late was sent for more than once, so the way was shut at first.
type reply struct {
	port   netip.AddrPort
	isLate bool
}

func (m *Monitor) firstToAnswer(ctx context.Context, witnesses []netip.AddrPort) (first reply) {
	const resentAfter = time.Second
	ctx, cancel := context.WithTimeout(ctx, LookLimit)
	defer cancel()
	replies := make(chan reply, len(witnesses))
	for i, witness := range witnesses {
		go func() {
			var got reply
			if process.Pause(ctx, time.Duration(i)*headStart) {
				if sent := time.Now(); m.network.Knock(ctx, witness) {
					got = reply{witness, time.Since(sent) >= resentAfter}
				}
			}
			replies <- got
		}()
	}
	for range witnesses {
		first = <-replies
		if first.port.IsValid() {
			break
		}
	}
	return first
}

// Refresh looks up names that a probe has just reached, since their addresses are wanted when the resolver is silent.
func (m *Monitor) Refresh(ctx context.Context, peers []address.Endpoint) {
	ctx, cancel := context.WithTimeout(ctx, LookLimit)
	defer cancel()
	for _, peer := range peers {
		if _, err := netip.ParseAddr(peer.Host); err != nil && slices.Contains(m.book.peers(), peer) {
			m.book.learn(peer.Host, m.network.Lookup(ctx, peer.Host))
		}
	}
}
