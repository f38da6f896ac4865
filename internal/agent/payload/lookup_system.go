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

// askSystem gets what a user's program would. For addresses that is the system's
// resolver, hosts file included; its errors do not tell NXDOMAIN from an empty
// answer, so after one its servers are asked for the cause.
func (q *inquiry) askSystem(ctx context.Context) ([]string, error) {
	network := map[string]string{"A": "ip4", "AAAA": "ip6"}[q.Type]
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

// askSystemServers tries the name in each search domain, and reports the failure that says most.
func (q *inquiry) askSystemServers(ctx context.Context) ([]string, error) {
	settings, err := dns.ClientConfigFromFile(resolvConf)
	if err != nil {
		settings = &dns.ClientConfig{Ndots: 1}
	}
	if len(settings.Servers) == 0 {
		settings.Servers = []string{"127.0.0.1"} // as the C library has it
	}
	var telling error
	for _, name := range settings.NameList(q.Name) {
		if strings.HasSuffix(name, "..") {
			continue // what the library makes of "search ."
		}
		answers, err := q.askInTurn(ctx, settings.Servers, name)
		if err == nil {
			return answers, nil
		}
		if telling == nil || (fault.From(telling).Reason == results.ReasonNXDomain && fault.From(err).Reason == results.ReasonNoData) {
			telling = err
		}
	}
	return nil, telling
}

// askInTurn moves on from a server that fails, and gives each its share of the time.
func (q *inquiry) askInTurn(ctx context.Context, servers []string, name string) (answers []string, err error) {
	for i, text := range servers {
		var server netip.AddrPort
		server, err = address.ParseDNSServer(text)
		if err != nil {
			err = errors.New(resolvConf + ": " + err.Error())
			continue
		}
		share := 5 * time.Second
		if deadline, bounded := ctx.Deadline(); bounded {
			share = time.Until(deadline) / time.Duration(len(servers)-i)
		}
		limited, cancel := context.WithTimeout(ctx, share)
		answers, err = q.resolve(limited, server, name)
		cancel()
		if err == nil || fault.From(err).Reason == results.ReasonNXDomain || fault.From(err).Reason == results.ReasonNoData {
			break
		}
	}
	return answers, err
}
