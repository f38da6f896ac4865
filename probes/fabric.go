package probes

import (
	"strings"

	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/batch"
	"hpcanary/internal/payload"
	"hpcanary/internal/units"
	"hpcanary/internal/yamlfile"
	"hpcanary/results"
)

func readFabric(check *config.Check) probe {
	transport := yamlfile.Value(check.Section, "transport", yamlfile.OneOf("tcp"), "tcp")
	fabric := &payload.Fabric{Bytes: yamlfile.Value(check.Section, "size", parseSize(agent.MaxFabricBytes), 64<<20)}
	base := probe{
		subject: "links over " + strings.ToUpper(transport), phases: []string{"connect", "ping", "transfer"},
		values: []value{{"latency", units.Seconds}, {"bandwidth", units.BytesPerSecond}},
	}
	return inJob(check, base, agent.Job{Request: batch.Request{Nodes: 2}, Task: &agent.Task{Fabric: fabric}})
}

// noteGroups says where a node, or each end of a link, lies.
func noteGroups(cluster *config.Cluster, targets []results.Result) {
	for i, target := range targets {
		var groups []string
		for node := range strings.SplitSeq(target.Target, "~") {
			if group := cluster.GroupOf(node); group != "" {
				groups = append(groups, group)
			}
		}
		if len(groups) > strings.Count(target.Target, "~") {
			targets[i].Notes.Set("group", strings.Join(groups, "~"))
		}
	}
}
