package probes

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"hpcanary/canary/sweep"
	"hpcanary/internal/health"
	"hpcanary/internal/health/baseline"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/results"
)

// timeTaken watches a result's whole time, which must grow by so many seconds to matter.
func timeTaken(margin float64) baseline.Measure { return timeOf(health.WholeTime, margin) }

func timeOf(name string, margin float64) baseline.Measure {
	return baseline.Measure{Name: name, Dimension: units.Seconds, Margin: margin, PeerFactor: 4}
}

// watch holds a speed against its past. Its peers are told apart as in a sweep, but by no less than a half.
func watch(speed sweep.Speed) baseline.Measure {
	return baseline.Measure{
		Name:           speed.Measure,
		Dimension:      speed.Dimension,
		HigherIsBetter: speed.HigherIsBetter,
		Margin:         speed.Margin,
		PeerFactor:     max(speed.Factor, 1.5),
	}
}

// readBaseline gives no measures to a check that has its baseline turned off.
func (c *Check) readBaseline() baseline.Rules {
	rules := baseline.Rules{InJob: c.InJob, HasPeers: c.Usage.Task != nil || c.Usage.Proof != ""}
	if !yamlfile.Value(c.Section, "baseline", yamlfile.Bool, true) {
		return rules
	}
	rules.Measures = slices.Clone(c.watched)
	if c.InJob && c.Usage.Via == "" {
		rules.OfJob = []baseline.Measure{timeOf(results.PhaseSubmit, 5)}
	}
	return rules
}

// HasBaseline reports whether anything of the check is held against its past.
func (c *Check) HasBaseline() bool { return len(c.Baseline.Measures)+len(c.Baseline.OfJob) > 0 }

// Workload changes with what the check measures, and not with when it does or how that is judged.
// A baseline that was learned under another says nothing of it.
func (c *Check) Workload() string {
	hash := sha256.New()
	fmt.Fprintln(hash, c.Kind)
	if c.OnCluster {
		fmt.Fprintln(hash, c.Cluster.Name)
	}
	fmt.Fprintln(hash, c.Section.Digest(keysBesideWorkload...))
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

var keysBesideWorkload = []string{
	"cluster", "every", "cron", "timeout", "quorum", "needs", "suites", "labels", "limits", "while_failing", "baseline",
	"incident", "cover", "rotate", "max_wait", "walltime", "targets", "reservation",
}
