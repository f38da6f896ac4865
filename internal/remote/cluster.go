// Package remote reaches a cluster over ssh. It logs in, backs off after failures so that
// the prober is not banned, copies the agent to the cluster, and sends it requests.
//
// Start at Cluster. Its Login tests a fresh login, and its Call sends one request to the agent over a shared login.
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

// Cluster holds the connections to one cluster, which all of its checks share.
type Cluster struct {
	Config *config.Cluster

	access  *Access
	backoff *backoff
	// alive ends when the cluster is closed.
	alive context.Context
	stop  context.CancelFunc
	// staging is a lock, held while an agent is being copied. It is a channel so that waiting for it can time out.
	staging chan struct{}

	mu    sync.Mutex
	pools map[Node]*pool
}

// Open connects to nothing yet. A nil access means that this host is part of the cluster.
func Open(cluster *config.Cluster, access *Access, memory store.Memory, retry RetryPolicy) *Cluster {
	backoff := newBackoff(memory, cluster.Name, retry)
	if access != nil {
		backoff.period = access.login.Backoff
		backoff.credentialsStamp = access.stamp
	}
	alive, stop := context.WithCancel(context.Background())
	return &Cluster{
		Config:  cluster,
		access:  access,
		backoff: backoff,
		alive:   alive,
		stop:    stop,
		staging: make(chan struct{}, 1),
		pools:   map[Node]*pool{},
	}
}

// Close ends every connection.
func (c *Cluster) Close() { c.stop() }

// Node is one login node. The zero Node is this host.
type Node struct{ endpoint address.Endpoint }

// NodeAt is the login node with that address.
func NodeAt(endpoint address.Endpoint) Node { return Node{endpoint: endpoint} }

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
	return loginNodes(ctx, c.access.login, timeout)
}

func loginNodes(ctx context.Context, login *config.Login, timeout time.Duration) (nodes []Node, err error) {
	var endpoints []address.Endpoint
	switch {
	case len(login.Addresses) > 0:
		endpoints = login.Addresses
	case login.SystemSSH: // the name may be an alias that only ssh's own config knows
		endpoints = []address.Endpoint{login.Endpoint}
	default:
		endpoints, err = resolve(ctx, login, timeout)
		if err != nil {
			return nil, err
		}
	}
	for _, endpoint := range endpoints {
		node := NodeAt(endpoint)
		if !slices.Contains(nodes, node) {
			nodes = append(nodes, node)
		}
	}
	return nodes, nil
}

// resolve returns the addresses of the login name, sorted.
func resolve(ctx context.Context, login *config.Login, timeout time.Duration) ([]address.Endpoint, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	ips, err := resolverFor(login).LookupNetIP(ctx, networkOf(login.Family), login.Host)
	lookupErr, _ := errors.AsType[*net.DNSError](err)
	isNotFound := lookupErr != nil && lookupErr.IsNotFound
	jumpHostMayKnowIt := len(login.Jumps) > 0 && !login.Resolver.IsValid()
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		return nil, fault.Network(ctx, ctx.Err(), phaseResolve, "the resolver")
	case isNotFound && jumpHostMayKnowIt:
		return []address.Endpoint{login.Endpoint}, nil
	case err != nil:
		return nil, fault.Lookup(err, login.Host)
	case len(ips) == 0:
		return nil, fault.Fail(results.ReasonResolve, phaseResolve, login.Host+" has no address")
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

func resolverFor(login *config.Login) *net.Resolver {
	// Without StrictErrors, a failed lookup for one address family would silently drop its nodes.
	resolver := &net.Resolver{StrictErrors: true}
	if login.Resolver.IsValid() {
		resolver.PreferGo = true
		resolver.Dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, login.Resolver.String())
		}
	}
	return resolver
}

// networkOf turns a login's family into the name that package net has for it.
func networkOf(family string) string {
	switch family {
	case "ipv4":
		return "ip4"
	case "ipv6":
		return "ip6"
	}
	return "ip"
}
