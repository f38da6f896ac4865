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

// WayTo asks the routing table: connecting a UDP socket sends nothing.
func (System) WayTo(host netip.Addr) Way {
	if host.IsLoopback() || host.IsUnspecified() {
		return Way{IsOwn: true}
	}
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(host, address.DNSPort)))
	if err != nil {
		return Way{}
	}
	defer conn.Close()
	source, _ := netip.ParseAddrPort(conn.LocalAddr().String()) // the library wrote it
	own := source.Addr().WithZone("")
	if own == host.WithZone("") {
		return Way{IsOwn: true}
	}
	way := Way{Interface: own.String(), Is6: host.Is6()}
	interfaces, _ := net.Interfaces() // without them, its address stands for the interface
	for _, candidate := range interfaces {
		addresses, _ := candidate.Addrs() // one that has just gone has none
		for _, assigned := range addresses {
			if subnet, err := netip.ParsePrefix(assigned.String()); err == nil && subnet.Addr() == own {
				way.Interface = candidate.Name
				way.IsDirect = subnet.Contains(host.WithZone(""))
			}
		}
	}
	return way
}

// Resolvers include those behind systemd's stub.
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

// Gateways are those of Linux's IPv4 routes.
func (System) Gateways() (hosts []netip.Addr) {
	const column = 2
	for _, fields := range rowsOf("/proc/net/route") {
		if len(fields) <= column {
			continue
		}
		if number, err := strconv.ParseUint(fields[column], 16, 32); err == nil && number != 0 {
			hosts = append(hosts, netip.AddrFrom4([4]byte(binary.NativeEndian.AppendUint32(nil, uint32(number)))))
		}
	}
	return hosts
}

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

// Knock also tries a resolver's port over UDP, since many networks let only that through.
func (System) Knock(ctx context.Context, port netip.AddrPort) bool {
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
