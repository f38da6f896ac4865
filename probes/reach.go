package probes

import (
	"cmp"
	"context"
	"net"
	"net/url"
	"slices"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/address"
	"hpcanary/results"
)

// reach is what a check connects to by itself.
type reach struct {
	peers []address.Endpoint
	// isOpaque means that a site's own program makes the connections.
	isOpaque bool
}

// Peers are the hosts that the check connects to first, as the config names them.
func (c *Check) Peers() []address.Endpoint {
	switch {
	case c.Usage.Via != "":
		element, _ := findElement(c.Cluster, c.Usage.Via) // the config has been checked
		return []address.Endpoint{elementPeer(element)}
	case !c.logsIn():
		return c.reach.peers
	case len(c.Cluster.Login.Jumps) > 0:
		return []address.Endpoint{c.Cluster.Login.Jumps[0].Endpoint}
	case len(c.Cluster.Login.Addresses) > 0:
		return c.Cluster.Login.Addresses
	}
	return []address.Endpoint{c.Cluster.Login.Endpoint}
}

func elementPeer(element *config.Element) address.Endpoint {
	if peer, err := address.Parse(element.Address, 0); err == nil {
		return peer
	}
	service, err := url.Parse(element.Address)
	if err != nil {
		return address.Endpoint{}
	}
	return peerOf(service)
}

func peerOf(page *url.URL) address.Endpoint {
	port, err := net.DefaultResolver.LookupPort(context.Background(), "tcp", cmp.Or(page.Port(), page.Scheme))
	if err != nil {
		return address.Endpoint{}
	}
	return address.Endpoint{Host: page.Hostname(), Port: port}
}

// IsOpaque reports whether a site's own program makes the connections, so that any failure may be the network's.
func (c *Check) IsOpaque() bool { return c.reach.isOpaque }

// MayBeOurNetwork reports whether a prober that is cut off could have made this result. It could not have made
// one that the cluster itself reported.
func (c *Check) MayBeOurNetwork(result results.Result) bool {
	if c.IsOpaque() {
		return result.Status == results.Fail
	}
	part := c.CauseOf(result).Part
	isOurConnection := !c.OnCluster || c.Usage.Via != "" || part == results.PartName || part == results.PartLogin
	return isOurConnection && health.MayBeOurNetwork(result.Finding)
}

// Peers lists a few peers of each check, once each.
func (p *Plan) Peers() (peers []address.Endpoint) {
	const most, mostOfOne = 32, 4
	for _, check := range p.Checks {
		own := check.Peers()
		for _, peer := range own[:min(len(own), mostOfOne)] {
			if len(peers) < most && !slices.Contains(peers, peer) {
				peers = append(peers, peer)
			}
		}
	}
	return peers
}

// ConnectsToTargets reports whether its targets are login nodes that it reaches with no jump host between.
func (c *Check) ConnectsToTargets() bool {
	return c.logsIn() && len(c.Cluster.Login.Jumps) == 0 && !c.usesBatch()
}
