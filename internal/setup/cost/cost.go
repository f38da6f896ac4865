// Package cost works out, from a config alone, what its schedule asks of each cluster.
package cost

import (
	"time"

	"hpcanary/config"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/units"
	"hpcanary/probes"
)

const hoursInMonth = 730

// Cost is the most for a healthy cluster on which jobs start at once.
type Cost struct {
	// LoginsPerHour are to each login node, if no two checks share one.
	LoginsPerHour  float64 `json:"logins_per_hour"`
	CallsPerMinute float64 `json:"calls_per_minute"`
	JobsPerMonth   float64 `json:"jobs_per_month"`
	// NodeHoursPerMonth has every job use all of its walltime, on whole nodes.
	NodeHoursPerMonth float64 `json:"node_hours_per_month"`
}

// Total is a cluster's cost, and what trouble can raise it to.
type Total struct {
	Cost
	MostLoginsPerHour  float64 `json:"most_logins_per_hour"`
	MostCallsPerMinute float64 `json:"most_calls_per_minute"`
}

func (c Cost) rounded() Cost {
	return Cost{round(c.LoginsPerHour), round(c.CallsPerMinute), round(c.JobsPerMonth), round(c.NodeHoursPerMonth)}
}

func round(value float64) float64 { return units.Significant(value, 6) }

// Of gives nothing for a check that does not use its cluster.
func Of(plan *probes.Plan, check *probes.Check) Cost {
	cost, _ := split(check, roundsPerHour(check.Schedule, plan.Config.Timezone))
	return cost.rounded()
}

// split also says how many of the calls a minute are queries, which the budget bounds.
func split(check *probes.Check, rounds float64) (cost Cost, queries float64) {
	if !check.OnCluster {
		return cost, 0
	}
	dialect, _ := batch.Find(check.Cluster.Batch)
	queries = rounds * float64(check.Usage.Calls) / 60
	if job := check.Usage.Job; job != nil {
		var busy time.Duration
		for _, task := range job.Tasks {
			if task.Soak != nil {
				busy += task.Soak.For
			}
		}
		if busy > 0 { // a check has one job at a time
			rounds = min(rounds, 1/busy.Hours())
		}
		cost.JobsPerMonth = rounds * hoursInMonth
		cost.NodeHoursPerMonth = float64(job.Nodes) * min(rounds*job.Walltime.Hours(), 1) * hoursInMonth
		if check.Usage.Via != "" { // the element makes the calls, and no login is used
			return cost, 0
		}
		cost.CallsPerMinute = rounds / 60
		if job.Launches() {
			cost.CallsPerMinute *= float64(1 + dialect.Costs.Launch)
		}
		if check.Usage.Rotates {
			queries += rounds * float64(dialect.Costs.Machine) / 60
		}
		// A running job is looked at with half of the budget, of which only the list of jobs is needed.
		queries += rounds * busy.Hours() * float64(check.Cluster.Budget*dialect.Costs.Jobs) / float64(2*max(dialect.Costs.Look(), 1))
	}
	cost.CallsPerMinute += queries
	if !dialect.HasController {
		cost.CallsPerMinute, queries = 0, 0
	}
	cost.LoginsPerHour = rounds * loginsPerRound(check)
	if job := check.Usage.Job; job != nil && len(job.Tasks) > 0 && job.Tasks[0].Soak != nil && logsInForEach(check) {
		soak := job.Tasks[0].Soak // each reading of its nodes' reports also cuts a wait short
		cost.LoginsPerHour += rounds * soak.For.Hours() * (loginsWhileFollowing(check) + 2/max(2*soak.Pace(), time.Second).Hours())
	}
	return cost, queries
}

// logsInForEach reports whether each request about the check's job is a login of its own.
func logsInForEach(check *probes.Check) bool {
	return check.InJob && check.Usage.Via == "" && loginsPerRound(check) > 1
}

// loginsWhileFollowing are an hour's: a wait for the proof each 30 s, and the looks at the queue that half of the budget allows.
func loginsWhileFollowing(check *probes.Check) float64 {
	const waits, forLook = 120, 3
	dialect, _ := batch.Find(check.Cluster.Batch)
	return waits + forLook*min(30*float64(check.Cluster.Budget)/float64(max(dialect.Costs.Look(), 1)), 1800)
}

func loginsPerRound(check *probes.Check) float64 {
	// The system's ssh logs in for each request: to greet, to call the roll and to ask; a job has two looks and its removal too.
	const forQuestion, forJob = 3, 6
	switch login := check.Cluster.Login; {
	case login == nil || login.ControlSocket != "":
		return 0
	case !login.SystemSSH || check.Usage.Proof != "":
		return 1
	case check.InJob:
		return forJob
	}
	return forQuestion
}

// OfCluster adds up its checks.
func OfCluster(plan *probes.Plan, cluster *config.Cluster) (total Total) {
	var queries, cancels float64
	dialect, _ := batch.Find(cluster.Batch)
	for _, check := range plan.Checks {
		if check.Cluster != cluster {
			continue
		}
		rounds := roundsPerHour(check.Schedule, plan.Config.Timezone)
		cost, own := split(check, rounds)
		total.LoginsPerHour += cost.LoginsPerHour
		total.CallsPerMinute += cost.CallsPerMinute - own
		total.JobsPerMonth += cost.JobsPerMonth
		total.NodeHoursPerMonth += cost.NodeHoursPerMonth
		queries += own
		if cost.CallsPerMinute > 0 {
			cancels += cost.JobsPerMonth / hoursInMonth / 60 * float64(dialect.Costs.Jobs+1)
		}
		if check.InJob { // the calls of jobs out of turn are within the budget
			rounds += float64(check.ExtraJobsPerHour)
			cost, _ = split(check, rounds)
		} else if check.WhileFailing > 0 {
			cost, _ = split(check, 1/check.WhileFailing.Hours())
		}
		if logsInForEach(check) { // its job may wait all day
			cost.LoginsPerHour = max(cost.LoginsPerHour, rounds*loginsPerRound(check)+loginsWhileFollowing(check))
		}
		total.MostLoginsPerHour += cost.LoginsPerHour
	}
	if total.CallsPerMinute+queries > 0 {
		total.MostCallsPerMinute = total.CallsPerMinute + cancels + float64(cluster.Budget)
	}
	total.CallsPerMinute += min(queries, float64(cluster.Budget))
	return Total{total.rounded(), round(total.MostLoginsPerHour), round(total.MostCallsPerMinute)}
}

// roundsPerHour is the mean over a year. A cron expression runs as often on each of its days as on any other.
func roundsPerHour(schedule config.Schedule, zone *time.Location) float64 {
	if schedule.Cron == "" {
		return 1 / schedule.Every.Hours()
	}
	const daysInYear = 365
	start := time.Date(2025, 1, 1, 0, 0, 0, 0, zone)
	days, runsInDay := 0, 0
	for day := range daysInYear {
		from := start.AddDate(0, 0, day)
		to := start.AddDate(0, 0, day+1)
		run := schedule.NextCron(from.Add(-time.Second))
		if run.IsZero() || !run.Before(to) {
			continue
		}
		for days++; days == 1 && !run.IsZero() && run.Before(to); run = schedule.NextCron(run) {
			runsInDay++
		}
	}
	return float64(days*runsInDay) / (daysInYear * 24)
}
