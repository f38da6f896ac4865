package probes

import (
	"cmp"
	"time"

	"hpcanary/config"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
)

// Pace is what a check may do between the rounds of its schedule.
type Pace struct {
	// WhileFailing, if not zero, is the shorter interval at which it rechecks what is not up.
	// For a job, the interval grows with the fault's age.
	WhileFailing time.Duration
	// RunsOutOfTurn means that it runs at once when another check sees its fault begin or end.
	RunsOutOfTurn bool
	// ExtraJobsPerHour bounds the jobs that those two add.
	ExtraJobsPerHour int
}

// readPace reads how soon the check runs again after a failure.
func (c *Check) readPace() Pace {
	interval := c.Schedule.TypicalInterval()
	pace := c.usualPace()
	pace.WhileFailing = yamlfile.Value(c.Section, "while_failing", units.ParseDuration, pace.WhileFailing)
	switch {
	case !c.Section.Has("while_failing"):
	case c.loadsBatchSystem():
		c.Section.Reject("while_failing", "the cluster's calls_per_minute sets how often a batch system in trouble is asked; remove it")
	case pace.WhileFailing < time.Second || pace.WhileFailing > interval:
		longest := units.FormatDuration(interval)
		c.Section.Reject("while_failing", "it must be from 1s to the check's interval, "+longest+", which turns it off")
	}
	if pace.WhileFailing >= interval {
		pace.WhileFailing = 0
	}
	return pace
}

// readRule reads when the check's failures are an incident. Its Pace must have been read.
func (c *Check) readRule() config.CheckRule {
	interval := c.Schedule.TypicalInterval()
	runsAgainSoon := c.WhileFailing > 0 || interval < 5*time.Minute
	// A batch system is blamed only when two login nodes say the same, so it needs no second round.
	confirmsSoon := runsAgainSoon && !c.loadsBatchSystem()
	rule := config.DefaultCheckRule(c.Name, interval, confirmsSoon)
	rule.Needs = c.Needs
	if c.Cluster != nil {
		rule.Cluster = c.Cluster.Name
	}
	rule.Tests = cmp.Or(c.tests, ownCause(c.Check))
	rule.Samples = c.MayPin && !c.isSoak && !c.Section.Has("quorum")
	return config.ReadCheckRule(c.Section, rule)
}

// loadsBatchSystem reports whether a round gives the batch system work, directly or through a compute element.
func (c *Check) loadsBatchSystem() bool { return c.InJob || c.Usage.Calls > 0 }

// usualPace allows no extra rounds to a costly check, or to one that a cron expression confines to its hours.
func (c *Check) usualPace() Pace {
	const longestTask, costliestJob = time.Minute, 30 * time.Minute
	interval := c.Schedule.TypicalInterval()
	job := c.Usage.Job
	switch {
	case c.Schedule.Cron != "" || c.isSoak || c.isRationed:
		return Pace{}
	case c.InJob && time.Duration(job.Nodes)*job.Walltime > costliestJob:
		return Pace{}
	case c.InJob:
		return Pace{WhileFailing: time.Minute, RunsOutOfTurn: true, ExtraJobsPerHour: extraJobsPerHour(c.Cluster)}
	case c.Usage.Calls > 0:
		return Pace{WhileFailing: min(max(interval/4, 15*time.Second), time.Minute), RunsOutOfTurn: true}
	case !c.isCheap && c.Timeout > longestTask:
		return Pace{}
	}
	return Pace{WhileFailing: min(max(interval/4, 10*time.Second), time.Minute), RunsOutOfTurn: true}
}

// These are the extra jobs that each check may have in an hour.
const (
	stagedExtraJobs = 40
	// installedExtraJobs is within the room that an installed agent's policy has beside the schedule.
	installedExtraJobs = 8
)

func extraJobsPerHour(cluster *config.Cluster) int {
	if cluster != nil && cluster.Agent != "" {
		return installedExtraJobs
	}
	return stagedExtraJobs
}

// WithInstalledAgent returns the pace that the check will have once its cluster has an installed agent.
func (p Pace) WithInstalledAgent() Pace {
	p.ExtraJobsPerHour = min(p.ExtraJobsPerHour, installedExtraJobs)
	return p
}

// FailingRoundsPerHour is the most rounds in an hour of failures, for a check that has that many while it is healthy.
func (p Pace) FailingRoundsPerHour(healthy float64) float64 {
	switch {
	case p.ExtraJobsPerHour > 0:
		return healthy + float64(p.ExtraJobsPerHour)
	case p.WhileFailing > 0:
		return max(healthy, timesPerHour(p.WhileFailing))
	}
	return healthy
}

// PeakRoundsPerHour is the most rounds in an hour of a healthy check. For a cron expression, it goes by the next thousand.
func (c *Check) PeakRoundsPerHour() float64 {
	if c.Schedule.Cron == "" {
		return timesPerHour(c.Schedule.Every)
	}
	roundsByHour := map[int64]int{}
	most := 0
	run := time.Now()
	for range 1000 {
		run = c.Schedule.NextCron(run)
		if run.IsZero() {
			break
		}
		hour := run.Unix() / 3600
		roundsByHour[hour]++
		most = max(most, roundsByHour[hour])
	}
	return float64(most)
}

// MeanRoundsPerHour is the mean over a year of a healthy check, whose config has that time zone.
func (c *Check) MeanRoundsPerHour(zone *time.Location) float64 {
	if c.Schedule.Cron == "" {
		return timesPerHour(c.Schedule.Every)
	}
	const daysInYear = 365
	newYear := time.Date(2025, 1, 1, 0, 0, 0, 0, zone)
	days, roundsInDay := 0, 0
	for day := range daysInYear {
		midnight := newYear.AddDate(0, 0, day)
		nextMidnight := newYear.AddDate(0, 0, day+1)
		isToday := func(run time.Time) bool { return !run.IsZero() && run.Before(nextMidnight) }
		first := c.Schedule.NextCron(midnight.Add(-time.Second))
		if !isToday(first) {
			continue
		}
		days++
		if days > 1 { // a cron expression runs as often on each of its days as on the first
			continue
		}
		for run := first; isToday(run); run = c.Schedule.NextCron(run) {
			roundsInDay++
		}
	}
	return float64(days*roundsInDay) / (daysInYear * 24)
}

func timesPerHour(interval time.Duration) float64 { return float64(time.Hour) / float64(interval) }

// IsForOneProber reports whether only one of several probers runs it at a time, so that the controller's load stays that of one.
func (c *Check) IsForOneProber() bool { return c.loadsBatchSystem() }
