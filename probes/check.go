package probes

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/health/baseline"
	"hpcanary/internal/lib/yamlfile"
)

// Check is a configured check, ready to run, with its kind's defaults filled in.
type Check struct {
	*config.Check
	Probe
	Pace
	Kind     string
	Limits   []health.Limit
	Rule     config.CheckRule
	Baseline baseline.Rules
	// Cover is the time in which its rotation gets round every node. It is zero if only its own jobs go from node to node.
	Cover time.Duration
	// LeavesLogins means that another check reports the login nodes which this one cannot get into.
	LeavesLogins bool
	// Digest changes with the check's settings and its cluster's.
	Digest string
	// Criteria changes with what decides its verdicts, and not with when it runs or who is told. It is the same on any host.
	Criteria string
}

// readCheck returns nil for a check of no known kind, since there is then no telling which of its keys are wrong.
func readCheck(settings *config.Check) *Check {
	names := make([]string, len(kinds))
	for i, kind := range kinds {
		names[i] = kind.name
	}
	settings.Section.Require("kind", "ssh")
	name := yamlfile.Value(settings.Section, "kind", yamlfile.OneOf(names...), "")
	at := slices.Index(names, name)
	if at < 0 {
		return nil
	}

	check := &Check{Check: settings, Kind: name, Probe: kinds[at].read(settings)}
	check.applyDefaults()
	check.Limits = check.readLimits(settings.Section.Section("limits"))
	if check.Sweep != nil {
		check.Sweep.Limits = check.Limits
	}
	check.Baseline = check.readBaseline()
	check.Cover = check.readCover()
	check.Pace = check.readPace()
	check.Rule = check.readRule()
	check.Digest = check.digest()
	check.Criteria = check.criteria()
	settings.Section.Finish()
	return check
}

func (c *Check) applyDefaults() {
	if c.Schedule.Cron == "" {
		c.Schedule.Every = cmp.Or(c.Schedule.Every, c.defaults.every)
	}
	timeout := c.defaults.timeout
	if !c.InJob {
		timeout = min(timeout, c.Schedule.Interval(time.Now())*8/10)
	}
	c.Timeout = cmp.Or(c.Timeout, timeout)
	c.Quorum = cmp.Or(c.Quorum, c.defaults.quorum, config.Quorum{Share: 1})
	if c.targetCount > 0 && c.Quorum.Count > c.targetCount {
		const problem = "there are not that many targets, so it could never pass; set it to %d or less"
		c.Section.Reject("quorum", fmt.Sprintf(problem, c.targetCount))
	}
}

// digest must be called after all of the check's keys have been read.
func (c *Check) digest() string {
	byName := func(a, b value) int { return cmp.Compare(a.name, b.name) }
	values := slices.SortedFunc(slices.Values(c.measures.values), byName)
	otherKeys := c.Section.Digest("every", "timeout", "cluster")
	hash := sha256.New()
	fmt.Fprintln(hash, otherKeys, c.Schedule.Every, c.Schedule.Cron, c.Timeout, values)
	if c.OnCluster && c.Cluster != nil {
		fmt.Fprintln(hash, c.Cluster.Name, c.Cluster.Section.Digest())
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

// criteria leaves out the timeout, which a prober may set to suit its path.
// It takes the quorum as that applies, so that writing out the default changes nothing.
func (c *Check) criteria() string {
	otherKeys := c.Section.PortableDigest("timeout", "quorum",
		"cluster", "every", "cron", "while_failing", "cover", "walltime", "needs", "suites", "labels", "incident")
	return fmt.Sprintf("%.4x", sha256.Sum256(fmt.Appendln(nil, otherKeys, c.Quorum)))
}

// Observing returns a copy of the check whose round only gives what was seen already.
// A quorum that is not zero stands in for the kind's default.
func (c *Check) Observing(seen Observation, quorum config.Quorum) *Check {
	settings := *c.Check
	if !c.Section.Has("quorum") {
		settings.Quorum = cmp.Or(quorum, c.Quorum)
	}
	changed := *c
	changed.Check = &settings
	changed.Tasks = always(Task{SelfTimed: true, Run: func(context.Context) Observation { return seen }})
	return &changed
}
