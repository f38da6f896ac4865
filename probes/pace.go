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
	// WhileFailing, if not zero, is the shorter interval at which it looks at what is not up. A job's grows with the fault's age.
	WhileFailing time.Duration
	// RunsOutOfTurn means that it looks at once when another check sees its fault begin or end.
	RunsOutOfTurn bool
	// ExtraJobsPerHour bounds the jobs that those two add.
	ExtraJobsPerHour int
}

// readPace reads what a check does about its failures: how soon it looks again, and when they are an incident.
func readPace(check *config.Check, probe probe) (Pace, config.CheckRule) {
	interval := check.Schedule.Usual()
	pace := usualPace(check, probe)
	pace.WhileFailing = yamlfile.Value(check.Section, "while_failing", units.ParseDuration, pace.WhileFailing)
	usesBatch := probe.inJob || probe.usage.Calls > 0
	switch {
	case !check.Section.Has("while_failing"):
	case usesBatch:
		check.Section.Reject("while_failing", "the cluster's calls_per_minute sets how often a batch system in trouble is asked; remove it")
	case pace.WhileFailing < time.Second || pace.WhileFailing > interval:
		check.Section.Reject("while_failing", "it must be from 1s to the check's interval, "+units.FormatDuration(interval)+", which turns it off")
	}
	if pace.WhileFailing >= interval {
		pace.WhileFailing = 0
	}

	// A batch system is blamed only when two login nodes say the same, so it needs no second round.
	confirmsSoon := !usesBatch && (pace.WhileFailing > 0 || interval < 5*time.Minute)
	rule := config.DefaultCheckRule(check.Name, interval, confirmsSoon)
	rule.Needs = check.Needs
	rule.Tests = cmp.Or(probe.tests, ownCause(check))
	rule.Samples = probe.mayPin && !probe.isSoak && !check.Section.Has("quorum")
	return pace, config.ReadCheckRule(check.Section, rule)
}

// usualPace keeps to the schedule all that is costly, and all that a cron expression confines to its hours.
func usualPace(check *config.Check, probe probe) Pace {
	const longestTask, costliestJob = time.Minute, 30 * time.Minute
	interval := check.Schedule.Usual()
	job := probe.usage.Job
	switch {
	case check.Schedule.Cron != "" || probe.isSoak:
		return Pace{}
	case probe.inJob && time.Duration(job.Nodes)*job.Walltime > costliestJob:
		return Pace{}
	case probe.inJob:
		return Pace{WhileFailing: time.Minute, RunsOutOfTurn: true, ExtraJobsPerHour: extraJobsPerHour(check.Cluster)}
	case probe.usage.Calls > 0:
		return Pace{WhileFailing: min(max(interval/4, 15*time.Second), time.Minute), RunsOutOfTurn: true}
	case !probe.cheap && check.Timeout > longestTask:
		return Pace{}
	}
	return Pace{WhileFailing: min(max(interval/4, 10*time.Second), time.Minute), RunsOutOfTurn: true}
}

// InstalledExtraJobs is an hour's for each check. It is within the room that an installed agent's policy has beside the schedule.
const InstalledExtraJobs = 8

func extraJobsPerHour(cluster *config.Cluster) int {
	if cluster != nil && cluster.Agent != "" {
		return InstalledExtraJobs
	}
	return 40
}
