package uplink

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"syscall"

	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/address"
)

// System is this machine's own network.
type System struct{}

// RouteTo asks the routing table by connecting a UDP socket, which sends nothing.
func (System) RouteTo(host netip.Addr) Route {
	if host.IsLoopback() || host.IsUnspecified() {
		return Route{IsOwn: true}
	}
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(host, address.DNSPort)))
	if err != nil {
		return Route{}
	}
	defer conn.Close()
	source, _ := netip.ParseAddrPort(conn.LocalAddr().String()) // the library wrote it
	own := source.Addr().WithZone("")
	if own == host.WithZone("") {
		return Route{IsOwn: true}
	}
	route := Route{Interface: own.String(), Is6: host.Is6()}
	interfaces, _ := net.Interfaces() // without them, its address stands for the interface
	for _, candidate := range interfaces {
		addresses, _ := candidate.Addrs() // one that has just gone has none
		for _, assigned := range addresses {
			subnet, err := netip.ParsePrefix(assigned.String())
			if err == nil && subnet.Addr() == own {
				route.Interface = candidate.Name
				route.IsDirect = subnet.Contains(host.WithZone(""))
			}
		}
	}
	return route
}

// Resolvers gives the name servers of resolv.conf, and those behind systemd's stub.
func (System) Resolvers() (hosts []netip.Addr) {
	for _, path := range []string{"/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"} {
		for _, fields := range rowsOf(path) {
			if len(fields) < 2 || fields[0] != "nameserver" {
				continue
			}
			if host, err := netip.ParseAddr(fields[1]); err == nil {
				hosts = append(hosts, host)
			}
		}
	}
	return hosts
}

// Gateways gives those of Linux's IPv4 routes.
func (System) Gateways() (hosts []netip.Addr) {
	const column = 2
	for _, fields := range rowsOf("/proc/net/route") {
		if len(fields) <= column {
			continue
		}
		number, err := strconv.ParseUint(fields[column], 16, 32)
		if err == nil && number != 0 {
			octets := binary.NativeEndian.AppendUint32(nil, uint32(number))
			hosts = append(hosts, netip.AddrFrom4([4]byte(octets)))
		}
	}
	return hosts
}

// rowsOf splits a file into lines, and each line into fields.
func rowsOf(path string) (rows [][]string) {
	text, _ := os.ReadFile(path) // a machine without the file has nothing of the kind
	for line := range strings.Lines(string(text)) {
		rows = append(rows, strings.Fields(line))
	}
	return rows
}

// Lookup gives nothing for a name that does not resolve.
func (System) Lookup(ctx context.Context, name string) []netip.Addr {
	hosts, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", name)
	for i, host := range hosts {
		hosts[i] = host.Unmap()
	}
	return hosts
}

// Ping connects over TCP. It also tries a resolver's port over UDP, since many networks let only that through.
func (System) Ping(ctx context.Context, port netip.AddrPort) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan bool, 2)
	go func() { answers <- port.Port() == address.DNSPort && payload.DNSServerAnswers(ctx, port) }()
	go func() {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", port.String())
		if err == nil {
			_ = conn.Close()
		}
		answers <- err == nil || errors.Is(err, syscall.ECONNREFUSED)
	}()
	first := <-answers
	return first || <-answers
}
