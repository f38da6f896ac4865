package uplink

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"hpcanary/internal/lib/address"
)

// campus is a prober on 10.0.0.0/24, with its gateway and resolver there. All else lies beyond the gateway.
type campus struct {
	answering []string
	mu        sync.Mutex
	pinged    []string
}

const gateway, resolver, neighbour, login, portal = "10.0.0.1", "10.0.0.53", "10.0.0.9", "192.0.2.11", "198.51.100.7"

func (*campus) RouteTo(host netip.Addr) Route {
	return Route{Interface: "eth0", IsDirect: netip.MustParsePrefix("10.0.0.0/24").Contains(host)}
}
func (*campus) Resolvers() []netip.Addr                     { return []netip.Addr{netip.MustParseAddr(resolver)} }
func (*campus) Gateways() []netip.Addr                      { return []netip.Addr{netip.MustParseAddr(gateway)} }
func (*campus) Lookup(context.Context, string) []netip.Addr { return nil }
func (*campus) Exclusively(work func())                     { work() }
func (*campus) Recall(string) []byte                        { return nil }
func (*campus) Remember(string, []byte)                     {}

func (c *campus) Ping(ctx context.Context, port netip.AddrPort) bool {
	c.mu.Lock()
	c.pinged = append(c.pinged, port.Addr().String())
	c.mu.Unlock()
	if slices.Contains(c.answering, port.Addr().String()) {
		return true
	}
	<-ctx.Done()
	return false
}

func silenceOf(host string) Silence {
	return Silence{Peers: []address.Endpoint{{Host: host, Port: address.SSHPort}}, Since: time.Now()}
}

func TestASilenceIsTheHostsOnlyIfAnotherAnswersByTheSameRoute(t *testing.T) {
	expect := func(wantBlind bool, silent string, answering ...string) {
		t.Helper()
		synctest.Test(t, func(t *testing.T) {
			network := &campus{answering: answering}
			monitor := New(network, network)
			monitor.SetPeers([]address.Endpoint{{Host: silent, Port: address.SSHPort}, {Host: portal, Port: 443}})
			if why := monitor.WhyBlind(t.Context(), silenceOf(silent)); (why != "") != wantBlind {
				t.Errorf("%s is silent and %v answer: got %q", silent, answering, why)
			}
			synctest.Wait()
			for _, host := range network.pinged {
				if !slices.Contains([]string{gateway, resolver, silent, portal}, host) {
					t.Errorf("it pinged %s, which nothing names", host)
				}
			}
		})
	}
	expect(false, neighbour, gateway)
	expect(false, neighbour, portal)
	expect(true, neighbour)
	expect(false, login, portal)
	expect(true, login, gateway, resolver)
}

func TestALinkThatIsBackByTheEndOfAProbeStillMakesItUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := &campus{}
		monitor := New(network, network)
		early := silenceOf(neighbour)
		monitor.WhyBlind(t.Context(), early)
		time.Sleep(10 * time.Second)
		network.answering = []string{gateway}
		if why := monitor.WhyBlind(t.Context(), early); !strings.Contains(why, "a moment ago") {
			t.Errorf("got %q", why)
		}
		time.Sleep(10 * time.Second)
		if why := monitor.WhyBlind(t.Context(), silenceOf(neighbour)); why != "" {
			t.Errorf("a later probe got %q", why)
		}
	})
}

func TestAResolverIsBlamedWhileTheAddressesThatItGaveAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := &campus{answering: []string{login}}
		monitor := New(network, network)
		silence := silenceOf("login.invalid")
		silence.OfResolver = true
		monitor.SetPeers(silence.Peers)
		monitor.Learn("login.invalid", []netip.Addr{netip.MustParseAddr(login)})
		if why := monitor.WhyBlind(t.Context(), silence); why != "" {
			t.Errorf("got %q", why)
		}
	})
}
