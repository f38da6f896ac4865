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

// addressBook has the last known addresses of the names that the config gives.
type addressBook struct {
	network Network
	memory  store.Memory

	mu    sync.Mutex
	named []address.Endpoint
	known map[string][]netip.Addr
}

func newAddressBook(network Network, memory store.Memory) *addressBook {
	known, _ := store.LoadMemo[map[string][]netip.Addr](memory, addressesMemo) // without the memo they are learned again
	if known == nil {
		known = map[string][]netip.Addr{}
	}
	return &addressBook{network: network, memory: memory, known: known}
}

func (b *addressBook) setPeers(peers []address.Endpoint) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.named = peers
}

func (b *addressBook) peers() []address.Endpoint {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clip(b.named)
}

func (b *addressBook) recall(name string) []netip.Addr {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.known[name]
}

// learn keeps only what the config's own peers have, so that the memo stays small.
func (b *addressBook) learn(name string, hosts []netip.Addr) {
	hosts = slices.SortedFunc(slices.Values(hosts), netip.Addr.Compare)
	b.mu.Lock()
	defer b.mu.Unlock()
	isNamed := func(name string) bool {
		return slices.ContainsFunc(b.named, func(peer address.Endpoint) bool { return peer.Host == name })
	}
	if len(hosts) == 0 || slices.Equal(hosts, b.known[name]) || !isNamed(name) {
		return
	}
	b.known[name] = hosts
	maps.DeleteFunc(b.known, func(name string, _ []netip.Addr) bool { return !isNamed(name) })
	store.SaveMemo(b.memory, addressesMemo, b.known)
}

// portsOf looks a name up only if its addresses are not known, and if it may.
func (b *addressBook) portsOf(ctx context.Context, peers []address.Endpoint, mayLookUp bool) (ports []netip.AddrPort) {
	const most, lookupLimit = 64, time.Second
	ctx, cancel := context.WithTimeout(ctx, lookupLimit)
	defer cancel()
	for _, peer := range peers[:min(len(peers), most)] {
		hosts := b.recall(peer.Host)
		if host, err := netip.ParseAddr(peer.Host); err == nil {
			hosts = []netip.Addr{host}
		} else if hosts == nil && mayLookUp {
			hosts = b.network.Lookup(ctx, peer.Host)
			b.learn(peer.Host, hosts)
		}
		for _, host := range hosts {
			ports = append(ports, netip.AddrPortFrom(host, uint16(peer.Port)))
		}
	}
	return ports
}
