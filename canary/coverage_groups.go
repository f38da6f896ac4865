package canary

import (
	"slices"

	"hpcanary/internal/lib/hostlist"
)

// nodeGroups names each node's group, where that is large enough for the check's job.
type nodeGroups map[string]string

// groupsThatHold gives the host list of each group that has at least count of the nodes.
func groupsThatHold(count int, nodes []string, groups nodeGroups) map[string]string {
	members := map[string][]string{}
	for _, node := range nodes {
		members[groups[node]] = append(members[groups[node]], node)
	}
	lists := map[string]string{}
	for group, own := range members {
		if group != "" && len(own) >= count {
			lists[group] = hostlist.Fold(own)
		}
	}
	return lists
}

func (c *Coverage) groupsByNode() nodeGroups {
	groups := nodeGroups{}
	for group, list := range c.Groups {
		for node := range hostlist.Set(list) {
			groups[node] = group
		}
	}
	return groups
}

// of lists the groups of the nodes, once each. It has "" for those that are in none.
func (g nodeGroups) of(nodes []string) (groups []string) {
	for _, node := range nodes {
		groups = append(groups, g[node])
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

// oneFirst brings forward the first node's group, if that has count of the nodes.
func (g nodeGroups) oneFirst(nodes []string, count int) []string {
	mates := slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return g[node] != g[nodes[0]] })
	if len(hostlist.SetOf(mates)) < count {
		return nodes
	}
	return slices.Concat(mates, nodes)
}
