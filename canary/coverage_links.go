package canary

import (
	"hpcanary/results"
)

// LinkVisit is the last measurement between two groups, or within one.
type LinkVisit struct {
	Tested int64          `json:"tested"`
	Status results.Status `json:"status"`
	// Pair names the two nodes, where only they were tried.
	Pair      string  `json:"pair,omitempty"`
	Latency   float64 `json:"latency,omitempty"`
	Bandwidth float64 `json:"bandwidth,omitempty"`
}

func groupOf(result results.Result) string {
	group, _ := result.Notes.Get(results.NoteGroup)
	return group
}

// noteLinks records the links between groups. A result for a pair of nodes stands for the link between their groups.
func (c *Coverage) noteLinks(nodes, links []results.Result) {
	groups := map[string]bool{}
	for _, node := range nodes {
		groups[groupOf(node)] = true
	}
	for _, result := range links {
		link := LinkVisit{Tested: result.Start.Unix(), Status: result.Status}
		a, b := results.LinkEnds(result.Target)
		if !groups[a] || !groups[b] {
			link.Pair = result.Target
			a, b = results.LinkEnds(groupOf(result))
		}
		name := results.LinkName(a, b)
		if a == "" || b == "" || result.Status == results.Unknown || link.Tested < c.Links[name].Tested {
			continue
		}
		link.Latency, _ = result.Values.Get(results.ValueLatency)
		link.Bandwidth, _ = result.Values.Get(results.ValueBandwidth)
		if c.Links == nil {
			c.Links = map[string]LinkVisit{}
		}
		c.Links[name] = link
	}
}
