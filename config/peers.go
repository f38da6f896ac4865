package config

import (
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
)

// AllVantages names the probers together.
const AllVantages = "all"

const mostProbers = 8

// Peer is a prober of the same checks. Its name is its vantage.
type Peer struct {
	Name string
	Endpoint
	// GoneAfter is how long it may be silent before it is taken for dead.
	GoneAfter time.Duration
}

// Peers are sorted by name. They leave out this prober, so that all can share one config.
func (c *Config) Peers() []Peer {
	return slices.DeleteFunc(slices.Clone(c.probers), func(peer Peer) bool { return peer.Name == c.Vantage })
}

// Vantages are this prober and its peers, sorted. It is nil for a prober that is alone.
func (c *Config) Vantages() (names []string) {
	for _, peer := range c.Peers() {
		names = append(names, peer.Name)
	}
	if names == nil {
		return nil
	}
	return yamlfile.SortedNames(names, []string{c.Vantage})
}

func readPeers(root *yamlfile.Section, secrets *Secrets) (peers []Peer) {
	mayBeUnprotected := yamlfile.Value(root.Section("web"), "unprotected", yamlfile.Bool, false)
	eachNamed(root.Section("peers"), func(name string, section *yamlfile.Section) {
		peer := Peer{
			Name:      name,
			Endpoint:  secrets.readEndpoint(section),
			GoneAfter: yamlfile.Value(section, "gone_after", units.ParseDuration, time.Minute),
		}
		page, urlErr := address.ParseURL(peer.URL)
		switch {
		case name == AllVantages:
			section.Reject("", "that name stands for all probers together; give this one another vantage")
		case peer.GoneAfter < 2*time.Second || peer.GoneAfter > time.Hour:
			section.Reject("gone_after", "it must be from 2s to 1h")
		case peer.URL != "" && slices.ContainsFunc(peers, func(other Peer) bool { return other.URL == peer.URL }):
			section.Reject("url", "another prober has that address too; give each its own")
		case urlErr == nil && address.CrossesNetworkInClear(page) && !mayBeUnprotected:
			section.Reject("url", "alerts and figures rest on what a peer says; use https, or else set unprotected: true under web")
		}
		section.Finish()
		peers = append(peers, peer)
	})
	if len(peers) > mostProbers {
		root.Reject("peers", "there are more than 8; two or three are enough")
	}
	slices.SortFunc(peers, func(a, b Peer) int { return strings.Compare(a.Name, b.Name) })
	return peers
}
