package config

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
)

// Check holds the settings that every kind shares. A zero Schedule, Timeout or
// Quorum stands for the kind's default.
type Check struct {
	Name string
	// Cluster is nil if none is named and there is not exactly one.
	Cluster  *Cluster
	Schedule Schedule
	Timeout  time.Duration
	Quorum   Quorum
	Needs    []string
	Suites   []string
	Labels   []Label
	// Section has the kind's own keys still unread.
	Section *yamlfile.Section
}

func (c *Config) readCheck(name string, section *yamlfile.Section) *Check {
	check := &Check{
		Name:     name,
		Section:  section,
		Cluster:  yamlfile.Value(section, "cluster", c.findCluster, nil),
		Schedule: readSchedule(section, c.Timezone),
		Timeout:  yamlfile.Value(section, "timeout", units.ParseDuration, 0),
		Quorum:   yamlfile.Value(section, "quorum", parseQuorum, Quorum{}),
		Needs:    yamlfile.List(section, "needs", yamlfile.Text),
		Suites:   yamlfile.List(section, "suites", yamlfile.Name),
		Labels:   readLabels(section),
	}
	if !section.Has("cluster") && len(c.Clusters) == 1 {
		check.Cluster = c.Clusters[0]
	}
	return check
}

func (c *Config) findCluster(name string) (*Cluster, error) {
	var names []string
	for _, cluster := range c.Clusters {
		if cluster.Name == name {
			return cluster, nil
		}
		names = append(names, cluster.Name)
	}
	return nil, fmt.Errorf("no cluster is named %q; %s", name, yamlfile.Suggest(name, names))
}

func namesOf(checks []*Check) []string {
	var names []string
	for _, check := range checks {
		names = append(names, check.Name)
	}
	return names
}

// checkNameParser accepts the name of one of the checks.
func checkNameParser(checks []*Check) yamlfile.Parser[string] {
	names := namesOf(checks)
	return func(name string) (string, error) {
		if !slices.Contains(names, name) {
			return "", fmt.Errorf("no check is named %q; %s", name, yamlfile.Suggest(name, names))
		}
		return name, nil
	}
}

// SuiteNames lists, in order, those that some check is in.
func (c *Config) SuiteNames() (names []string) {
	for _, check := range c.Checks {
		names = append(names, check.Suites...)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func (c *Config) readSuites(suites *yamlfile.Section) {
	c.SuiteQuorums = map[string]Quorum{}
	eachNamed(suites, func(name string, section *yamlfile.Section) {
		if !slices.Contains(c.SuiteNames(), name) {
			suites.Reject(name, "no check is in it; add suites: ["+name+"] to those that belong")
		}
		section.Require("quorum", "98%")
		c.SuiteQuorums[name] = yamlfile.Value(section, "quorum", parseQuorum, Quorum{})
		section.Finish()
	})
}

// validateNeeds rejects needs that name no check or that form a circle.
func validateNeeds(checks []*Check) {
	byName := make(map[string]*Check, len(checks))
	names := make([]string, len(checks))
	for i, check := range checks {
		byName[check.Name] = check
		names[i] = check.Name
	}
	cleared := map[*Check]bool{}
	var visit func(check *Check, trail []string)
	visit = func(check *Check, trail []string) {
		if cleared[check] {
			return
		}
		trail = append(trail, check.Name)
		for _, name := range check.Needs {
			if at := slices.Index(trail, name); at >= 0 {
				check.Section.Reject("needs", fmt.Sprintf("%s needs %s, which is a circle; remove one of these needs", strings.Join(trail[at:], " needs "), name))
			} else if needed := byName[name]; needed == nil {
				check.Section.Reject("needs", fmt.Sprintf("no check is named %q; %s", name, yamlfile.Suggest(name, names)))
			} else {
				visit(needed, trail)
			}
		}
		cleared[check] = true
	}
	for _, check := range checks {
		visit(check, nil)
	}
}

// Quorum is how many targets must be up for their check to be: a count, or a share of them.
type Quorum struct {
	Count int
	Share float64
}

// Of returns the number of targets, out of total, that must be up.
func (q Quorum) Of(total int) int {
	const slack = 1e-9 // 7% of 100 is a hair over 7
	return max(q.Count, int(math.Ceil(q.Share*float64(total)-slack)), 1)
}

func parseQuorum(text string) (Quorum, error) {
	if strings.EqualFold(text, "all") {
		return Quorum{Share: 1}, nil
	}
	if count, err := yamlfile.Int(1, math.MaxInt32)(text); err == nil {
		return Quorum{Count: count}, nil
	}
	if share, err := units.Parse(text, units.Ratio); err == nil && share > 0 && share <= 1 {
		return Quorum{Share: share}, nil
	}
	return Quorum{}, fmt.Errorf("%q is not a quorum; write a count from 1, a share such as 75%%, or all", text)
}
