// Package remote reaches a cluster: it logs in, keeps from being banned, stages
// the agent and sends it requests.
package remote

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"hpcanary/config"
	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// Cluster is the live way in to one cluster, shared by all of its checks.
type Cluster struct {
	Config *config.Cluster

	access *Access
	gate   *gate
	// alive ends when the cluster is closed.
	alive context.Context
	stop  context.CancelFunc
	// staging holds a token while an agent is being copied.
	staging chan struct{}

	mu    sync.Mutex
	pools map[Node]*pool
}

// Open connects to nothing yet. A nil access means that this host is part of the cluster.
func Open(cluster *config.Cluster, access *Access, memory store.Memory, insistence Insistence) *Cluster {
	gate := openGate(memory, cluster.Name, insistence)
	if access != nil {
		gate.period = access.login.Backoff
		gate.stamp = access.stamp
	}
	alive, stop := context.WithCancel(context.Background())
	return &Cluster{
		Config: cluster, access: access, gate: gate, alive: alive, stop: stop,
		staging: make(chan struct{}, 1), pools: map[Node]*pool{},
	}
}

// Close ends every connection.
func (c *Cluster) Close() { c.stop() }

// Node is one login node. The zero Node is this host.
type Node struct{ endpoint address.Endpoint }

// NodeAt is the login node with that address.
func NodeAt(endpoint address.Endpoint) Node { return Node{endpoint} }

// String is the node's name as a target.
func (n Node) String() string {
	if n == (Node{}) {
		name, _ := os.Hostname()
		return name
	}
	return n.endpoint.Short(address.SSHPort)
}

// Nodes looks the login name up afresh. It never returns an empty list without an error.
func (c *Cluster) Nodes(ctx context.Context, timeout time.Duration) ([]Node, error) {
	if c.access == nil {
		return []Node{{}}, nil
	}
	login := c.access.login
	endpoints := login.Addresses
	if len(endpoints) == 0 && login.SystemSSH {
		endpoints = []address.Endpoint{login.Endpoint} // the name may be an alias that only ssh's own config knows
	} else if len(endpoints) == 0 {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		var err error
		endpoints, err = resolve(ctx, login)
		if err != nil {
			return nil, err
		}
	}
	var nodes []Node
	for _, endpoint := range endpoints {
		if node := NodeAt(endpoint); !slices.Contains(nodes, node) {
			nodes = append(nodes, node)
		}
	}
	return nodes, nil
}

func resolve(ctx context.Context, login *config.Login) ([]address.Endpoint, error) {
	resolver := &net.Resolver{StrictErrors: true} // or a failure for one family would silently drop its nodes
	if login.Resolver.IsValid() {
		resolver.PreferGo = true
		resolver.Dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, login.Resolver.String())
		}
	}
	network := map[string]string{"any": "ip", "ipv4": "ip4", "ipv6": "ip6"}[login.Family]
	ips, err := resolver.LookupNetIP(ctx, network, login.Host)
	switch lookup, _ := errors.AsType[*net.DNSError](err); {
	case errors.Is(ctx.Err(), context.Canceled):
		return nil, fault.Network(ctx, ctx.Err(), "resolve", "the resolver")
	case lookup != nil && lookup.IsNotFound && len(login.Jumps) > 0 && !login.Resolver.IsValid():
		return []address.Endpoint{login.Endpoint}, nil // the name may be known only behind the jump host
	case err != nil:
		return nil, fault.Lookup(err, login.Host)
	case len(ips) == 0:
		return nil, fault.Fail(results.ReasonResolve, "resolve", login.Host+" has no address")
	}
	for i, ip := range ips {
		ips[i] = ip.Unmap()
	}
	slices.SortFunc(ips, netip.Addr.Compare)
	endpoints := make([]address.Endpoint, len(ips))
	for i, ip := range ips {
		endpoints[i] = address.Endpoint{Host: ip.String(), Port: login.Port}
	}
	return endpoints, nil
}
