// Package cost works out, from a config alone, what its schedule asks of each cluster.
package cost

import (
	"time"

	"hpcanary/internal/agent/payload"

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
	// GPUHoursPerDay has each job hold its GPUs for as long as its test may take on a healthy node.
	GPUHoursPerDay float64 `json:"gpu_hours_per_day,omitempty"`
}

// Total is a cluster's cost, and what trouble can raise it to.
type Total struct {
	Cost
	MostLoginsPerHour  float64 `json:"most_logins_per_hour"`
	MostCallsPerMinute float64 `json:"most_calls_per_minute"`
}

func (c Cost) rounded() Cost {
	return Cost{
		LoginsPerHour:     round(c.LoginsPerHour),
		CallsPerMinute:    round(c.CallsPerMinute),
		JobsPerMonth:      round(c.JobsPerMonth),
		NodeHoursPerMonth: round(c.NodeHoursPerMonth),
		GPUHoursPerDay:    round(c.GPUHoursPerDay),
	}
}

func round(value float64) float64 { return units.Significant(value, 6) }

// Of gives one check's cost, which is zero if it does not use its cluster.
func Of(plan *probes.Plan, check *probes.Check) Cost {
	cost, _ := costAt(check, check.MeanRoundsPerHour(plan.Config.Timezone))
	return cost.rounded()
}

// costAt is the check's cost at that many rounds an hour.
// It also says how many of the calls a minute are queries, which the cluster's budget bounds.
func costAt(check *probes.Check, rounds float64) (cost Cost, queries float64) {
	if !check.OnCluster {
		return cost, 0
	}
	dialect, _ := batch.Find(check.Cluster.Batch)
	queries = rounds * float64(check.Usage.Calls) / 60
	soak := soakOf(check)
	if soak != nil { // a check has one job at a time
		rounds = min(rounds, 1/soak.For.Hours())
	}
	if job := check.Usage.Job; job != nil {
		shareOfTimeInJobs := min(rounds*job.Walltime.Hours(), 1)
		cost.JobsPerMonth = rounds * hoursInMonth
		cost.NodeHoursPerMonth = float64(job.Nodes) * shareOfTimeInJobs * hoursInMonth
		gpus, _ := GPUsOnEachNode(check)
		cost.GPUHoursPerDay = float64(job.Nodes*gpus) * min(rounds*gpuHold(job).Hours(), 1) * 24
		if check.Usage.Via != "" { // the element makes the calls, and no login is used
			return cost, 0
		}
		cost.CallsPerMinute = rounds / 60
		if job.Launches() {
			cost.CallsPerMinute *= float64(1 + launchesOf(job)*dialect.Costs.Launch)
		}
	}
	if check.Usage.Rotates || (check.Usage.Job != nil && check.Usage.Job.GPUWish(dialect).IsOpen()) {
		queries += rounds * float64(dialect.Costs.Machine) / 60
	}
	cost.LoginsPerHour = rounds * loginsPerRound(check)
	if soak != nil {
		shareOfTimeInSoaks := rounds * soak.For.Hours()
		// A running job is polled with half of the budget, of which only the list of jobs is needed.
		pollsPerMinute := float64(check.Cluster.CallsPerMinute) / float64(2*max(dialect.Costs.WaitingJob(), 1))
		queries += shareOfTimeInSoaks * pollsPerMinute * float64(dialect.Costs.Jobs)
		if logsInForEachRequest(check) {
			// Each reading of its nodes' reports also cuts a wait short, so it costs two logins.
			readingInterval := max(2*soak.Pace(), time.Second)
			cost.LoginsPerHour += shareOfTimeInSoaks * (loginsWhileFollowing(check) + 2/readingInterval.Hours())
		}
	}
	cost.CallsPerMinute += queries
	if !dialect.HasController {
		cost.CallsPerMinute = 0
		queries = 0
	}
	return cost, queries
}

// soakOf is nil unless the check's job is a soak.
func soakOf(check *probes.Check) *payload.Soak {
	job := check.Usage.Job
	if job == nil || len(job.Tasks) == 0 {
		return nil
	}
	return job.Tasks[0].Soak
}

// logsInForEachRequest reports whether each request about the check's job is a login of its own.
func logsInForEachRequest(check *probes.Check) bool {
	return check.InJob && check.Usage.Via == "" && loginsPerRound(check) > 1
}

// loginsWhileFollowing is for an hour of waiting for a job. There is a wait for its proof every 30 seconds,
// and as many polls of the queue as half of the budget allows.
func loginsWhileFollowing(check *probes.Check) float64 {
	const waitsPerHour, loginsPerPoll, mostPollsPerHour = 120, 3, 1800
	dialect, _ := batch.Find(check.Cluster.Batch)
	callsPerHour := 30 * float64(check.Cluster.CallsPerMinute)
	polls := callsPerHour / float64(max(dialect.Costs.WaitingJob(), 1))
	return waitsPerHour + loginsPerPoll*min(polls, mostPollsPerHour)
}

func loginsPerRound(check *probes.Check) float64 {
	// The system's ssh logs in for each request: to greet the agent, to see that the node is ready, and to ask.
	// A job also has two polls and its removal.
	const forQuestion, forJob = 3, 6
	login := check.Cluster.Login
	switch {
	case login == nil || login.ControlSocket != "":
		return 0
	case !login.SystemSSH || check.Usage.Proof != "":
		return 1
	case check.InJob:
		return forJob
	}
	return forQuestion
}

// OfCluster adds up the costs of the cluster's checks.
func OfCluster(plan *probes.Plan, cluster *config.Cluster) Total {
	var sum Cost
	// These are calls a minute. The budget bounds the queries, and not the others.
	var queries, submits, cancels float64
	var mostLogins float64
	dialect, _ := batch.Find(cluster.Batch)
	for _, check := range plan.Checks {
		if check.Cluster != cluster {
			continue
		}
		rounds := check.MeanRoundsPerHour(plan.Config.Timezone)
		cost, ownQueries := costAt(check, rounds)
		sum.LoginsPerHour += cost.LoginsPerHour
		sum.JobsPerMonth += cost.JobsPerMonth
		sum.GPUHoursPerDay += cost.GPUHoursPerDay
		sum.NodeHoursPerMonth += cost.NodeHoursPerMonth
		queries += ownQueries
		submits += cost.CallsPerMinute - ownQueries
		if cost.CallsPerMinute > 0 {
			jobsPerMinute := cost.JobsPerMonth / hoursInMonth / 60
			cancels += jobsPerMinute * float64(dialect.Costs.Jobs+1)
		}
		mostLogins += loginsWhileFailing(check, rounds)
	}
	budget := float64(cluster.CallsPerMinute)
	sum.CallsPerMinute = submits + min(queries, budget)
	total := Total{Cost: sum.rounded(), MostLoginsPerHour: round(mostLogins)}
	if submits+queries > 0 { // the calls of jobs out of turn are within the budget
		total.MostCallsPerMinute = round(submits + cancels + budget)
	}
	return total
}

// loginsWhileFailing is for an hour, of a check that has that many rounds an hour while it is healthy.
func loginsWhileFailing(check *probes.Check, healthyRounds float64) float64 {
	rounds := check.FailingRoundsPerHour(healthyRounds)
	cost, _ := costAt(check, rounds)
	if logsInForEachRequest(check) { // its job may wait all day
		return max(cost.LoginsPerHour, rounds*loginsPerRound(check)+loginsWhileFollowing(check))
	}
	return cost.LoginsPerHour
}
