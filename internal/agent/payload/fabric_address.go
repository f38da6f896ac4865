package payload

import (
	"context"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"
)

// A node's name need not lead to it. Slurm reaches nodes by NodeAddr, so the name may not resolve on other nodes,
// or may resolve to loopback or to a network that they do not share. So each node also tells the others its addresses.

// endpoint says how a node can be reached.
type endpoint struct {
	// Hosts are its name in the batch system and its host name.
	Hosts []string `json:"hosts,omitempty"`
	// Networks are its addresses, each with the length of its subnet.
	Networks []netip.Prefix `json:"networks,omitempty"`
	// Batch is its address on the network over which the job was launched, if that is known.
	Batch netip.Addr `json:"batch,omitzero"`
}

// ownEndpoint lists the addresses of interfaces that are down too, so that such a fault is not taken for a stale name.
func ownEndpoint(node string) endpoint {
	hostname, _ := os.Hostname()
	own := endpoint{Hosts: slices.Compact([]string{node, hostname})}
	addresses, _ := net.InterfaceAddrs() // the names then have to do
	for _, address := range addresses {
		network, err := netip.ParsePrefix(address.String())
		if err == nil && network.Addr().IsGlobalUnicast() {
			own.Networks = append(own.Networks, network)
		}
	}
	launcher, err := netip.ParseAddr(os.Getenv("SLURM_LAUNCH_NODE_IPADDR"))
	if err == nil && launcher.IsGlobalUnicast() {
		own.Batch = sourceFor(launcher)
	}
	return own
}

// sourceFor returns the address from which this host would call another, or the zero address if it has no route there.
// Connecting a UDP socket consults the routing table and sends nothing.
func sourceFor(other netip.Addr) netip.Addr {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(other, 9)))
	if err != nil {
		return netip.Addr{}
	}
	defer conn.Close()
	local, _ := conn.LocalAddr().(*net.UDPAddr)
	return local.AddrPort().Addr().Unmap()
}

func (e endpoint) has(address netip.Addr) bool {
	return slices.ContainsFunc(e.Networks, func(network netip.Prefix) bool { return network.Addr() == address })
}

// networkOf returns the node's subnet in which the address lies, or the zero prefix.
func (e endpoint) networkOf(address netip.Addr) netip.Prefix {
	for _, network := range e.Networks {
		if network.Contains(address) {
			return network
		}
	}
	return netip.Prefix{}
}

func (e endpoint) isBeside(address netip.Addr) bool { return e.networkOf(address).IsValid() }

// resolve returns what the first of the node's names that leads off this host's loopback resolves to.
func (e endpoint) resolve(ctx context.Context) []netip.Addr {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	for _, host := range e.Hosts {
		found, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host) // a name need not resolve
		var usable []netip.Addr
		for _, address := range found {
			if address.IsGlobalUnicast() {
				usable = append(usable, address.Unmap())
			}
		}
		if usable != nil {
			return usable
		}
	}
	return nil
}

// addressChoice is what a node knows when it chooses where to call a partner.
type addressChoice struct {
	own, partner endpoint
	// ownNamed and partnerNamed are what their names resolve to on this node.
	ownNamed, partnerNamed []netip.Addr
	hasRoute               func(netip.Addr) bool
}

// addresses returns those to try, the best first. They lie on one network wherever it is known which one jobs use,
// because a call that went round a broken network would hide its fault.
func (c addressChoice) addresses() []netip.Addr {
	if named := c.onNamesNetwork(); named != nil {
		return named
	}
	if c.partner.Batch.IsValid() {
		return []netip.Addr{c.partner.Batch}
	}
	var onBatchNetwork, near, far []netip.Addr
	for _, network := range c.partner.Networks {
		address := network.Addr()
		switch {
		case c.own.has(address): // as each node has on a bridge for containers
		case network.Contains(c.own.Batch):
			onBatchNetwork = append(onBatchNetwork, address)
		case c.own.isBeside(address):
			near = append(near, address)
		case c.hasRoute(address):
			far = append(far, address)
		}
	}
	switch {
	case onBatchNetwork != nil:
		return onBatchNetwork
	case c.partner.Networks == nil && c.partnerNamed == nil: // both nodes may be one host without a network
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}
	case near == nil && far == nil && c.partnerNamed == nil: // the call then says what is wrong
		return c.partner.addresses()
	}
	return slices.Concat(near, far, c.partnerNamed)
}

// onNamesNetwork returns the partner's addresses on the network that its name leads to, if this node is meant to reach that.
func (c addressChoice) onNamesNetwork() (addresses []netip.Addr) {
	isMeantToBeBeside := slices.ContainsFunc(c.ownNamed, c.partner.isBeside)
	for _, named := range c.partnerNamed {
		network := c.own.networkOf(named)
		actual := slices.IndexFunc(c.partner.addresses(), network.Contains)
		switch {
		case c.partner.has(named) && (isMeantToBeBeside || c.hasRoute(named)):
			addresses = append(addresses, named)
		case actual >= 0: // the name is stale
			addresses = append(addresses, c.partner.Networks[actual].Addr())
		case network.IsValid() && !c.own.has(named): // the partner has dropped off the network
			addresses = append(addresses, named)
		}
	}
	return addresses
}

func (e endpoint) addresses() (all []netip.Addr) {
	for _, network := range e.Networks {
		all = append(all, network.Addr())
	}
	return all
}

// addressesOf returns where to call the partner.
func (e endpoint) addressesOf(ctx context.Context, partner endpoint) []netip.Addr {
	choice := addressChoice{
		own:          e,
		partner:      partner,
		ownNamed:     e.resolve(ctx),
		partnerNamed: partner.resolve(ctx),
		hasRoute:     func(address netip.Addr) bool { return sourceFor(address).IsValid() },
	}
	return choice.addresses()
}
