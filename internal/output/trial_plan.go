package output

import (
	"fmt"
	"strings"

	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/trial"
)

// TrialPlan is what a trial would run.
type TrialPlan struct {
	Name     string   `json:"name"`
	Seconds  float64  `json:"duration_seconds"`
	Checks   []string `json:"scheduled_checks"`
	Shapes   []string `json:"workload"`
	MaxNodes int      `json:"max_nodes"`
	// NodeHours is the most that the workload could use.
	NodeHours float64 `json:"node_hours"`
	// HasShares means that those two leave out the widths that are known only once the trial begins.
	HasShares bool `json:"has_shares,omitempty"`
}

// NewTrialPlan adds up what the terms ask for. The checks are those that would run on their schedules.
func NewTrialPlan(terms *trial.Terms, checks []string) TrialPlan {
	plan := TrialPlan{
		Name:    terms.Name,
		Seconds: terms.Duration.Seconds(),
		Checks:  append([]string{}, checks...),
		Shapes:  []string{},

		HasShares: terms.HasShares(),
	}
	nodes := 0
	for _, load := range terms.Workload {
		plan.Shapes = append(plan.Shapes, load.Check+"/"+load.Shape())
		nodes += load.Nodes
	}
	plan.MaxNodes = min(nodes, terms.MaxNodes)
	plan.NodeHours = float64(plan.MaxNodes) * terms.MaxDuration.Hours()
	return plan
}

// Print writes the plan in a few lines.
func (p TrialPlan) Print(screen Screen) {
	const column = len("Scheduled  ")
	fmt.Fprintf(screen.Out, "The terms of %s fit the config. It lasts %s.\n", p.Name, units.Format(p.Seconds, units.Seconds))
	screen.Labelled("Scheduled", column, strings.Join(p.Checks, ", "))
	screen.Labelled("Workload", column, strings.Join(p.Shapes, ", "))
	if p.HasShares {
		screen.Labelled("At most", column, "that depends on the nodes of the queue, which are counted when the trial begins")
	} else if len(p.Shapes) > 0 {
		nodes := plaintext.Plural(p.MaxNodes, "node")
		cost := units.Format(p.NodeHours, units.Count)
		screen.Labelled("At most", column, fmt.Sprintf("%s at once, and %s node-hours", nodes, cost))
	}
}
