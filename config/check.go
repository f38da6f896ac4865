package config

import (
	"fmt"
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
	// Cluster is the one that the check names, or else the config's only one. Failing both, it is nil.
	Cluster  *Cluster
	Schedule Schedule
	Timeout  time.Duration
	Quorum   Quorum
	Needs    []string
	Suites   []string
	Labels   []Label
	// Section is where the check's probe reads the keys of its kind.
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
			return "", noSuchCheck(name, names)
		}
		return name, nil
	}
}

func noSuchCheck(name string, known []string) error {
	return fmt.Errorf("no check is named %q; %s", name, yamlfile.Suggest(name, known))
}

// SuiteNames returns the sorted names of the suites that have a check.
func (c *Config) SuiteNames() (names []string) {
	for _, check := range c.Checks {
		names = append(names, check.Suites...)
	}
	slices.Sort(names)
	return slices.Compact(names)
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
	for _, check := range checks {
		byName[check.Name] = check
	}
	isDone := map[*Check]bool{}
	// visit goes depth first. The chain holds the checks whose needs have led to this one.
	var visit func(check *Check, chain []string)
	visit = func(check *Check, chain []string) {
		if isDone[check] {
			return
		}
		chain = append(chain, check.Name)
		for _, name := range check.Needs {
			at := slices.Index(chain, name)
			switch {
			case at >= 0:
				circle := strings.Join(chain[at:], " needs ") + " needs " + name
				check.Section.Reject("needs", circle+", which is a circle; remove one of these needs")
			case byName[name] == nil:
				check.Section.Reject("needs", noSuchCheck(name, namesOf(checks)).Error())
			default:
				visit(byName[name], chain)
			}
		}
		isDone[check] = true
	}
	for _, check := range checks {
		visit(check, nil)
	}
}
