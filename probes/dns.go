package probes

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/health/baseline"
	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
)

func readDNS(check *config.Check) Probe {
	section := check.Section
	query := readQuery(section)
	servers := yamlfile.NonEmptyList(section, "servers", address.ParseDNSServer)
	if query.Authoritative && servers == nil {
		section.Reject("authoritative", "it needs the zone's own servers; list them under servers")
	}
	probe := Probe{
		Subject:  query.Type + " " + query.Name,
		defaults: defaults{every: time.Minute, timeout: 5 * time.Second, quorum: anyOne},
		measures: measures{phases: []string{"query", "tcp_fallback"}, values: []value{{"answers", units.Count}}},
		watched:  []baseline.Measure{timeTaken(0.25)},
		isCheap:  true,
	}

	from := yamlfile.Value(section, "from", yamlfile.OneOf(fromOutside, fromLogin), fromOutside)
	if from == fromLogin {
		if len(servers) > 1 {
			section.Reject("servers", "from login, each result is about a login node; name one server, and give each other its own check")
		} else if len(servers) == 1 {
			query.Server = servers[0]
		}
		return onLoginNodes(check, probe, payload.Task{Lookup: &query})
	}

	for _, server := range servers {
		probe.reach.peers = append(probe.reach.peers, address.From(server))
	}
	if servers == nil {
		servers = []netip.AddrPort{{}} // the zero address stands for this host's resolver
		probe.reach.peers = hostsBehind(query, check.Cluster)
	}
	if query.Type == "A" || query.Type == "AAAA" {
		probe.tests = nameCause(query.Name)
	}
	sorted := slices.SortedFunc(slices.Values(servers), netip.AddrPort.Compare)
	var tasks []Task
	for _, server := range slices.Compact(sorted) {
		tasks = append(tasks, lookupTask(query, server))
	}
	probe.Tasks = always(tasks...)
	probe.targetCount = len(tasks)
	return probe
}

func lookupTask(query payload.Lookup, server netip.AddrPort) Task {
	query.Server = server
	task := Task{Run: func(ctx context.Context) Observation { return Observation{Result: payload.AskDNS(ctx, query)} }}
	if server.IsValid() {
		task.Target = address.From(server).Short(address.DNSPort)
	}
	return task
}

func readQuery(section *yamlfile.Section) payload.Lookup {
	section.Require("query", "login.example.org")
	parseMatch := yamlfile.OneOf(payload.MatchExact, payload.MatchIncludes, payload.MatchWithin)
	query := payload.Lookup{
		Name:          yamlfile.Value(section, "query", address.ParseHost, ""),
		Type:          yamlfile.Value(section, "type", yamlfile.OneOf(payload.RecordTypes()...), "A"),
		Match:         yamlfile.Value(section, "match", parseMatch, payload.MatchExact),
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
	parseAnswer := func(text string) (string, error) { return payload.ParseDNSAnswer(query.Type, text) }
	query.Expect = yamlfile.NonEmptyList(section, "expect", parseAnswer)
	if section.Has("match") && !section.Has("expect") {
		section.Reject("match", "there is nothing to match; list the answers under expect")
	}
	return query
}

// hostsBehind lists the hosts that users reach by the name.
// If they answer while the resolver does not, the fault is the resolver's.
func hostsBehind(query payload.Lookup, cluster *config.Cluster) (hosts []address.Endpoint) {
	hasDirectLogin := cluster != nil && cluster.Login != nil && len(cluster.Login.Jumps) == 0
	if hasDirectLogin && nameCause(cluster.Login.Host) == nameCause(query.Name) {
		hosts = append(hosts, cluster.Login.Endpoint)
	}
	for _, answer := range query.Expect {
		if _, err := netip.ParseAddr(answer); err == nil {
			hosts = append(hosts, address.Endpoint{Host: answer, Port: address.SSHPort})
		}
	}
	return hosts
}
