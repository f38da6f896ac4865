package canary

import (
	"encoding/json"

	"hpcanary/internal/lib/hostlist"
)

// Visits holds each node's last test. Its JSON has a host list as the key for the nodes that one job tested alike,
// which keeps the memo of a large machine small.
type Visits map[string]NodeVisit

func (v Visits) MarshalJSON() ([]byte, error) {
	alike := map[NodeVisit][]string{}
	for node, visit := range v {
		alike[visit] = append(alike[visit], node)
	}
	folded := make(map[string]NodeVisit, len(alike))
	for visit, nodes := range alike {
		folded[hostlist.Fold(nodes)] = visit
	}
	return json.Marshal(folded)
}

func (v *Visits) UnmarshalJSON(data []byte) error {
	var folded map[string]NodeVisit
	err := json.Unmarshal(data, &folded)
	*v = Visits{}
	for list, visit := range folded {
		nodes, _ := hostlist.Expand(list) // a name that no list can hold is learned again
		for _, node := range nodes {
			(*v)[node] = visit
		}
	}
	return err
}
