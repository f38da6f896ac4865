package probes

import (
	"time"

	"hpcanary/canary/rotation"
	"hpcanary/config"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
)

const defaultCover = 24 * time.Hour

// readCover reads the time in which a check gets round every node. A check that may hold its nodes for long,
// or that a cron expression confines to its hours, does so only if the config asks for it.
func (c *Check) readCover() time.Duration {
	const longestByDefault = 3 * time.Minute
	if !c.InJob {
		return 0
	}
	canCover := c.Usage.Rotates && c.Sweep != nil
	var usual time.Duration
	if canCover && c.Schedule.Cron == "" && c.Schedule.Every < defaultCover && c.longestTask() <= longestByDefault {
		usual = defaultCover
	}
	cover := yamlfile.Value(c.Section, "cover", parseCover, usual)
	switch {
	case cover == 0 || canCover:
		return cover
	case c.Sweep == nil:
		c.Section.Reject("cover", "a soak, a check with via or scaling, a command with a launcher or several nodes, "+
			"and a journey whose nodes could not share a job each keep to one job; remove it")
	default:
		c.Section.Reject("cover", "the check cannot choose its nodes, because of rotate, its args or the batch system; remove it")
	}
	return 0
}

func (c *Check) longestTask() time.Duration {
	if c.Sweep.Task == nil {
		return 0
	}
	return c.Sweep.Task.Longest(2)
}

func parseCover(text string) (time.Duration, error) {
	if isOn, err := yamlfile.Bool(text); err == nil && !isOn {
		return 0, nil
	}
	return units.ParseDuration(text)
}

// wantsCover reports whether the config gives a cover time, which makes even a plain canary rotate.
func wantsCover(section *yamlfile.Section) bool {
	return yamlfile.Value(section, "cover", parseCover, 0) > 0
}

// Rotations lists the cluster's checks that have a cover time, in the sets that share their jobs.
func (p *Plan) Rotations(cluster *config.Cluster) [][]rotation.Check {
	var checks []rotation.Check
	for _, check := range p.Checks {
		if check.Cluster == cluster && check.Cover > 0 {
			checks = append(checks, rotation.Check{Check: *check.Sweep, Cover: check.Cover})
		}
	}
	return rotation.Group(checks)
}
