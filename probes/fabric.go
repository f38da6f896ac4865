package probes

import (
	"context"
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"time"

	"hpcanary/canary"
	"hpcanary/canary/sweep"
	"hpcanary/config"
	"hpcanary/internal/agent/gpu"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/health/baseline"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/results"
)

var (
	parsePort      = yamlfile.Matching(regexp.MustCompile(`^[\w.-]+:\d+$`), "an InfiniBand port such as mlx5_0:1")
	parseInterface = yamlfile.Matching(regexp.MustCompile(`^[\w.:@-]{1,15}$`), "an interface such as ib0")
)

func readFabric(check *config.Check) Probe {
	section := check.Section
	transport := yamlfile.Value(section, "transport", yamlfile.OneOf(payload.TCP, payload.MPI, payload.NCCL), payload.TCP)
	size := 64 << 20
	if transport == payload.NCCL {
		size = gpu.UsualAllReduceBytes
	}
	fabric := &payload.Fabric{
		Transport: transport,
		Bytes:     yamlfile.Value(section, "size", parseSize(payload.MaxFabricBytes), size),
		Ports:     yamlfile.NonEmptyList(section, "ports", parsePort),
	}
	probe := Probe{
		Subject: "links over " + strings.ToUpper(string(fabric.Transport)),
		measures: measures{values: []value{
			{results.ValueLatency, units.Seconds},
			{results.ValueBandwidth, units.BytesPerSecond},
			{results.ValuePortRate, units.BytesPerSecond},
		}},
		Speeds: []sweep.Speed{
			{Measure: results.ValueBandwidth, Dimension: units.BytesPerSecond, HigherIsBetter: true, Factor: 1.5, Far: 4},
			{Measure: results.ValueLatency, Dimension: units.Seconds, Factor: 2, Far: 10},
		},
	}
	probe.watched = []baseline.Measure{watch(probe.Speeds[0]), watch(probe.Speeds[1])}
	if transport == payload.TCP {
		probe.watched[1].Margin = 0.0005 // a wake-up of the process can take as long
	}
	dialect := dialectOf(check)
	spec := jobSpec{task: &payload.Task{Fabric: fabric}, leastNodes: 2, rework: judgeLinks}
	switch transport {
	case payload.TCP:
		probe.measures.phases = []string{results.PhaseConnect, "ping", "transfer"}
		readNetwork(section, fabric)
	case payload.MPI:
		fabric.Compiler = yamlfile.Value(section, "compiler", yamlfile.Text, "mpicc")
		fabric.Launcher = yamlfile.Value(section, "launcher", yamlfile.Text, dialect.MPILauncher)
	case payload.NCCL:
		fabric.Program = yamlfile.Value(section, "program", yamlfile.Text, gpu.AllReduceProgram)
		fabric.Launcher = yamlfile.Value(section, "launcher", yamlfile.Text, dialect.PairLauncher)
		fabric.GPUs = yamlfile.Value(section, "count", parseGPUCount, 0)
		spec.every = 6 * time.Hour
	}
	if transport != payload.TCP && dialect.SingleHost {
		section.Reject("transport", "the "+dialect.Name+" batch system has one host, so MPI has no link to test; use tcp")
	}
	return inJob(check, probe, spec)
}

func readNetwork(section *yamlfile.Section, fabric *payload.Fabric) {
	fabric.Interface = yamlfile.Value(section, "interface", parseInterface, "")
	fabric.Subnet = yamlfile.Value(section, "subnet", parseSubnet, netip.Prefix{})
}

func parseSubnet(text string) (netip.Prefix, error) {
	subnet, err := netip.ParsePrefix(text)
	if err != nil {
		return subnet, fmt.Errorf("%q is not a subnet such as 10.1.0.0/16", text)
	}
	return subnet.Masked(), nil
}

// judgeLinks turns a job's pairs into results for its nodes and links.
func judgeLinks(ctx context.Context, round Round, order canary.Order, seen *Observation) {
	if len(seen.Parts) == 0 {
		return
	}
	var groups map[string]string
	hasPickedNodes := order.Rotate && order.Origin == results.Scheduled // so the topology is at hand
	if order.Job.Nodes > 2 || hasPickedNodes || len(round.Cluster.Config.Groups) > 0 {
		groups = round.Canaries.GroupsByNode(ctx, order)
	}
	locate := func(node string) sweep.NodePlace { return sweep.NodePlace{Group: groups[node]} }
	links := sweep.NewLinkMap(locate, round.Limits)
	for _, part := range seen.Parts {
		if part.Target != "" {
			links.Add(part)
		} else if seen.Result.Status.Up() {
			seen.Result.Finding = part.Finding // MPI did not start
		}
	}
	seen.Parts = links.Results()
	if order.Job.Nodes > 2 {
		return
	}
	seen.Parts = links.Pair()
	for i, part := range seen.Parts {
		a, b := results.LinkEnds(part.Target)
		if groups[a] != "" && groups[b] != "" {
			seen.Parts[i].Notes.Set(results.NoteGroup, groups[a]+"~"+groups[b])
		}
	}
}
