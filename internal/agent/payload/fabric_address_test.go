package payload

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func nodeWith(networks, batch string) (node endpoint) {
	for network := range strings.FieldsSeq(networks) {
		node.Networks = append(node.Networks, netip.MustParsePrefix(network))
	}
	node.Batch, _ = netip.ParseAddr(batch)
	return node
}

func addressList(text string) (addresses []netip.Addr) {
	for address := range strings.FieldsSeq(text) {
		addresses = append(addresses, netip.MustParseAddr(address))
	}
	return addresses
}

func TestWhereANodeCallsItsPartner(t *testing.T) {
	routed := netip.MustParsePrefix("10.9.0.0/16")
	expect := func(own, partner endpoint, ownNamed, partnerNamed, want string) {
		t.Helper()
		choice := addressChoice{own: own, partner: partner, ownNamed: addressList(ownNamed), partnerNamed: addressList(partnerNamed)}
		choice.hasRoute = func(address netip.Addr) bool { return own.isBeside(address) || routed.Contains(address) }
		if got := choice.addresses(); !slices.Equal(got, addressList(want)) {
			t.Errorf("want %s, got %s", want, fmt.Sprint(got))
		}
	}
	one := nodeWith("10.1.0.1/24 10.2.0.1/24", "10.1.0.1")
	two := nodeWith("10.1.0.2/24 10.2.0.2/24", "10.1.0.2")
	expect(one, two, "10.2.0.1", "10.2.0.2", "10.2.0.2")   // the names lead to the fast network
	expect(one, two, "", "", "10.1.0.2")                   // they do not resolve
	expect(one, two, "10.2.0.1", "10.2.0.77", "10.2.0.2")  // one is stale
	expect(one, two, "192.0.2.1", "192.0.2.2", "10.1.0.2") // they are public ones, behind NAT

	// A node that has dropped off the names' network is not called over another, nor does it call over one.
	expect(one, nodeWith("10.1.0.2/24", "10.1.0.2"), "10.2.0.1", "10.2.0.2", "10.2.0.2")
	expect(nodeWith("10.1.0.1/24", "10.1.0.1"), two, "10.2.0.1", "10.2.0.2", "10.2.0.2")

	// The names lead to a network that is routed, and to one that is not.
	expect(one, nodeWith("10.1.0.2/24 10.9.2.2/24", "10.1.0.2"), "", "10.9.2.2", "10.9.2.2")
	expect(one, nodeWith("10.1.0.2/24 10.8.2.2/24", "10.1.0.2"), "", "10.8.2.2", "10.1.0.2")

	// The partner does not know the batch system's network; then neither does.
	expect(one, nodeWith("10.2.0.2/24 10.1.0.2/24", ""), "", "", "10.1.0.2")
	withBridge := nodeWith("172.17.0.1/16 fd00::1/64", "")
	expect(withBridge, nodeWith("172.17.0.1/16 10.9.0.2/24 10.8.0.2/24 fd00::2/64", ""), "", "", "fd00::2 10.9.0.2")
}
