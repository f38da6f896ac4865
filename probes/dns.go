package probes

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
)

func readDNS(check *config.Check) probe {
	section := check.Section
	query := readQuery(section)
	servers := yamlfile.NonEmptyList(section, "servers", address.ParseDNSServer)
	dns := probe{
		subject: query.Type + " " + query.Name, every: time.Minute, timeout: 5 * time.Second, quorum: anyOne, cheap: true,
		phases: []string{"query", "tcp_fallback"}, values: []value{{"answers", units.Count}},
	}
	if query.Authoritative && servers == nil {
		section.Reject("authoritative", "it needs the zone's own servers; list them under servers")
	}
	if yamlfile.Value(section, "from", yamlfile.OneOf(fromOutside, fromLogin), fromOutside) == fromLogin {
		if len(servers) > 1 {
			section.Reject("servers", "from login, each result is about a login node; name one server, and give each other its own check")
		} else if len(servers) == 1 {
			query.Server = servers[0]
		}
		return onLoginNodes(check, dns, payload.Task{Lookup: &query})
	}
	for _, server := range servers {
		dns.reach.peers = append(dns.reach.peers, address.From(server))
	}
	if servers == nil {
		servers = []netip.AddrPort{{}}
		dns.reach.peers = hostsBehind(query, check.Cluster)
	}
	if query.Type == "A" || query.Type == "AAAA" {
		dns.tests = nameCause(query.Name)
	}
	ask := func(ctx context.Context, server netip.AddrPort) Observation {
		own := query
		own.Server = server
		return Observation{Result: payload.AskDNS(ctx, own)}
	}
	var tasks []Task
	for _, server := range slices.Compact(slices.SortedFunc(slices.Values(servers), netip.AddrPort.Compare)) {
		task := Task{Run: func(ctx context.Context) Observation { return ask(ctx, server) }}
		if server.IsValid() {
			task.Target = address.From(server).Short(address.DNSPort)
		}
		tasks = append(tasks, task)
	}
	dns.tasks, dns.targets = always(tasks...), len(tasks)
	return dns
}

func readQuery(section *yamlfile.Section) payload.Lookup {
	section.Require("query", "login.example.org")
	query := payload.Lookup{
		Name:          yamlfile.Value(section, "query", address.ParseHost, ""),
		Type:          yamlfile.Value(section, "type", yamlfile.OneOf(payload.RecordTypes()...), "A"),
		Match:         yamlfile.Value(section, "match", yamlfile.OneOf(payload.MatchExact, payload.MatchIncludes, payload.MatchWithin), payload.MatchExact),
		TCP:           yamlfile.Value(section, "tcp", yamlfile.Bool, false),
		Authoritative: yamlfile.Value(section, "authoritative", yamlfile.Bool, false),
	}
	if ip, err := netip.ParseAddr(query.Name); err == nil {
		if section.Has("type") && query.Type != "PTR" {
			section.Reject("query", "an address has only a PTR record; ask for a name, or remove type")
		}
		query.Type = "PTR"
		query.Name, err = payload.ReverseName(ip)
		if err != nil {
			section.Reject("query", err.Error())
		}
	}
	query.Expect = yamlfile.NonEmptyList(section, "expect", func(text string) (string, error) { return payload.ParseDNSAnswer(query.Type, text) })
	if section.Has("match") && !section.Has("expect") {
		section.Reject("match", "there is nothing to match; list the answers under expect")
	}
	return query
}

// hostsBehind are those that users reach by the name. If they answer while the resolver does not, the fault is the resolver's.
func hostsBehind(query payload.Lookup, cluster *config.Cluster) (hosts []address.Endpoint) {
	if cluster != nil && cluster.Login != nil && len(cluster.Login.Jumps) == 0 && nameCause(cluster.Login.Host) == nameCause(query.Name) {
		hosts = append(hosts, cluster.Login.Endpoint)
	}
	for _, answer := range query.Expect {
		if _, err := netip.ParseAddr(answer); err == nil {
			hosts = append(hosts, address.Endpoint{Host: answer, Port: address.SSHPort})
		}
	}
	return hosts
}
