package address

import (
	"net/netip"
	"net/url"
)

// CrossesNetworkInClear is true of an http URL beyond loopback.
func CrossesNetworkInClear(page *url.URL) bool {
	ip, _ := netip.ParseAddr(page.Hostname()) // a name gives the zero address, which is no loopback
	return page.Scheme == "http" && !ip.IsLoopback() && page.Hostname() != "localhost"
}
