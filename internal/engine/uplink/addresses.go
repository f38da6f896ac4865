package uplink

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"hpcanary/internal/lib/address"
	"hpcanary/internal/store"
)

const addressesMemo = "addresses"

// addressCache has the last known addresses of the names that the config gives.
type addressCache struct {
	network Network
	memory  store.Memory

	mu    sync.Mutex
	named []address.Endpoint
	known map[string][]netip.Addr
}

func newAddressCache(network Network, memory store.Memory) *addressCache {
	known, _ := store.LoadMemo[map[string][]netip.Addr](memory, addressesMemo) // without the memo they are learned again
	if known == nil {
		known = map[string][]netip.Addr{}
	}
	return &addressCache{network: network, memory: memory, known: known}
}

func (c *addressCache) setPeers(peers []address.Endpoint) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.named = peers
}

func (c *addressCache) peers() []address.Endpoint {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clip(c.named)
}

func (c *addressCache) recall(name string) []netip.Addr {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.known[name]
}

// learn keeps the addresses only of the config's own peers, so that the memo stays small.
func (c *addressCache) learn(name string, hosts []netip.Addr) {
	hosts = slices.SortedFunc(slices.Values(hosts), netip.Addr.Compare)
	c.mu.Lock()
	defer c.mu.Unlock()
	isNamed := func(name string) bool {
		return slices.ContainsFunc(c.named, func(peer address.Endpoint) bool { return peer.Host == name })
	}
	if len(hosts) == 0 || slices.Equal(hosts, c.known[name]) || !isNamed(name) {
		return
	}
	c.known[name] = hosts
	maps.DeleteFunc(c.known, func(name string, _ []netip.Addr) bool { return !isNamed(name) })
	store.SaveMemo(c.memory, addressesMemo, c.known)
}

// portsOf gives each peer's addresses with its port. It looks a name up only if it may, and knows none of its addresses.
func (c *addressCache) portsOf(ctx context.Context, peers []address.Endpoint, mayLookUp bool) (ports []netip.AddrPort) {
	const most, lookupLimit = 64, time.Second
	ctx, cancel := context.WithTimeout(ctx, lookupLimit)
	defer cancel()
	for _, peer := range peers[:min(len(peers), most)] {
		hosts := c.recall(peer.Host)
		if host, err := netip.ParseAddr(peer.Host); err == nil {
			hosts = []netip.Addr{host}
		} else if hosts == nil && mayLookUp {
			hosts = c.network.Lookup(ctx, peer.Host)
			c.learn(peer.Host, hosts)
		}
		for _, host := range hosts {
			ports = append(ports, netip.AddrPortFrom(host, uint16(peer.Port)))
		}
	}
	return ports
}
