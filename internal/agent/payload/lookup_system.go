package payload

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/miekg/dns"

	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

const resolvConf = "/etc/resolv.conf"

// askSystem gets the answer that a user's program would. For addresses it uses the system's resolver, hosts file included.
// The resolver's errors do not tell NXDOMAIN from an empty answer, so after an error its servers are asked for the cause.
func (q *dnsQuery) askSystem(ctx context.Context) ([]string, error) {
	network := ""
	switch q.Type {
	case "A":
		network = "ip4"
	case "AAAA":
		network = "ip6"
	}
	if network == "" || q.TCP {
		return q.askSystemServers(ctx)
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, network, q.Name)
	if err == nil {
		answers := make([]string, len(ips))
		for i, ip := range ips {
			answers[i] = ip.Unmap().String()
		}
		return answers, nil
	}
	if ctx.Err() != nil {
		return nil, fault.Network(ctx, ctx.Err(), phaseQuery, "the system's resolver")
	}
	if _, cause := q.askSystemServers(ctx); cause != nil {
		return nil, cause
	}
	return nil, fault.Lookup(err, q.Name)
}

// askSystemServers tries the name in each search domain, and reports the first failure.
// A name that exists without such a record says more than one that does not exist, so it is reported instead.
func (q *dnsQuery) askSystemServers(ctx context.Context) ([]string, error) {
	settings, err := dns.ClientConfigFromFile(resolvConf)
	if err != nil {
		settings = &dns.ClientConfig{Ndots: 1}
	}
	if len(settings.Servers) == 0 {
		settings.Servers = []string{"127.0.0.1"} // as the C library has it
	}
	var failure error
	for _, name := range settings.NameList(q.Name) {
		if strings.HasSuffix(name, "..") {
			continue // what the library makes of "search ."
		}
		answers, err := q.askInTurn(ctx, settings.Servers, name)
		if err == nil {
			return answers, nil
		}
		if failure == nil || (reasonOf(failure) == results.ReasonNXDomain && reasonOf(err) == results.ReasonNoData) {
			failure = err
		}
	}
	return nil, failure
}

func reasonOf(err error) results.Reason { return fault.From(err).Reason }

// askInTurn moves on from a server that fails, and gives each its share of the time.
func (q *dnsQuery) askInTurn(ctx context.Context, servers []string, name string) (answers []string, err error) {
	for i, text := range servers {
		var server netip.AddrPort
		server, err = address.ParseDNSServer(text)
		if err != nil {
			err = errors.New(resolvConf + ": " + err.Error())
			continue
		}
		share := 5 * time.Second
		if deadline, hasDeadline := ctx.Deadline(); hasDeadline {
			share = time.Until(deadline) / time.Duration(len(servers)-i)
		}
		limited, cancel := context.WithTimeout(ctx, share)
		answers, err = q.resolve(limited, server, name)
		cancel()
		if err == nil || reasonOf(err) == results.ReasonNXDomain || reasonOf(err) == results.ReasonNoData {
			break // the server has given its answer
		}
	}
	return answers, err
}
