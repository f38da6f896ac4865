package trial

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"hpcanary/internal/agent"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/store"
)

// width is a number of nodes, or a share of those of a check's queue.
type width struct {
	nodes int
	share float64
}

func parseWidth(text string) (width, error) {
	if text == "all" {
		return width{share: 1}, nil
	}
	share, err := parseTarget(text)
	if strings.HasSuffix(text, "%") && err == nil {
		return width{share: share}, nil
	}
	nodes, err := yamlfile.Int(1, agent.MaxNodes)(text)
	if err != nil {
		return width{}, fmt.Errorf("%q is not a width; write a number from 1 to %d, a share such as 90%%, or all", text, agent.MaxNodes)
	}
	return width{nodes: nodes}, nil
}

// nodesOf rounds a share up. It is 0 for a share of a queue whose size is not known.
func (t *Terms) nodesOf(w width, check string) int {
	if w.share == 0 {
		return w.nodes
	}
	if !slices.Contains(t.sharedChecks, check) {
		t.sharedChecks = append(t.sharedChecks, check)
	}
	return int(math.Ceil(w.share*float64(t.queueSizes[check]) - 1e-9))
}

// Width is its nodes, or the share that stands for them until the trial begins.
func (w Workload) Width() string {
	switch {
	case w.Nodes > 0:
		return fmt.Sprint(w.Nodes)
	case w.share == 1:
		return "all"
	}
	return units.Format(w.share, units.Ratio)
}

// HasShares reports whether some width depends on the size of a queue.
func (t *Terms) HasShares() bool { return len(t.sharedChecks) > 0 }

// termsOf reads the terms that a trial has frozen.
func termsOf(record store.Trial) (*Terms, error) {
	return readTerms("the trial's terms", []byte(record.Current().Terms), record.QueueSizes)
}

// settleWidths counts the nodes of each queue of which the terms want a share, unless the record has that count.
func (t *activeTrial) settleWidths(ctx context.Context) error {
	if !t.Terms.HasShares() {
		return nil
	}
	if t.record.QueueSizes == nil {
		t.record.QueueSizes = map[string]int{}
	}
	for _, name := range t.Terms.sharedChecks {
		check := t.Plan.Check(name)
		if t.record.QueueSizes[name] > 0 || check.Usage.Job == nil {
			continue
		}
		nodes, err := t.session.Round(check.Cluster, 0).Canaries.NodesOf(ctx, *check.Usage.Job, check.Timeout)
		if err == nil && len(nodes) == 0 {
			err = errors.New("it has none")
		}
		if err != nil {
			return fmt.Errorf("the trial has not begun, since the nodes of the queue of %s cannot be counted: %w", name, err)
		}
		t.record.QueueSizes[name] = len(nodes)
	}
	settled, err := readTerms("the terms", []byte(t.Terms.Text), t.record.QueueSizes)
	if err != nil {
		return err
	}
	settled.signatures = t.Terms.signatures
	t.Terms = settled
	return settled.Bind(t.Plan)
}
