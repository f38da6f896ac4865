package accesskit

import (
	"math"
	"slices"
	"time"

	"hpcanary/canary/rotation"
	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/probes"
)

// checksUsingAgent leaves out the cluster's checks that run on this host or go through a compute element.
func checksUsingAgent(plan *probes.Plan, cluster *config.Cluster) (checks []*probes.Check) {
	for _, check := range plan.Checks {
		if check.Cluster == cluster && check.OnCluster && check.Usage.Via == "" {
			checks = append(checks, check)
		}
	}
	return checks
}

// policyFor allows all that the checks do. It has no rates yet.
func policyFor(cluster *config.Cluster, checks []*probes.Check, options Options) agent.Policy {
	policy := agent.Policy{
		Workdir:      cluster.Workdir,
		Batch:        cluster.Batch,
		Setup:        cluster.Setup,
		Log:          "/var/log/hpcanary-agent.log",
		MaxNodes:     options.MaxNodes,
		Grants:       payload.Grants{MaxTime: max(options.MaxTime, time.Minute)},
		Reservations: slices.Clone(options.Reservations),
	}
	payload.Allow(&policy.BatchClusters, cluster.BatchCluster)
	for _, check := range checks {
		policy.MaxTime = max(policy.MaxTime, check.Timeout)
		if check.Usage.Job != nil {
			allowJob(&policy, *check.Usage.Job)
		}
		if check.Usage.ReadsRecords {
			roundsPerMinute := math.Ceil(check.FailingRoundsPerHour(check.PeakRoundsPerHour()) / 60)
			policy.RecordQueriesPerMinute += probes.MostRecordQueries * (int(roundsPerMinute) + 1)
		}
		if check.Usage.Task != nil {
			task := *check.Usage.Task
			task.Limit = check.Timeout
			task.Grant(&policy.Grants, payload.Where{})
			policy.MaxTime = max(policy.MaxTime, task.OnLoginNode())
		}
	}
	if options.MaxNodes > 0 {
		policy.MaxTime = max(policy.MaxTime, sweepTime(checks, options.MaxNodes))
	}
	return policy
}

func allowJob(policy *agent.Policy, job agent.Job) {
	policy.DefaultQueue = policy.DefaultQueue || job.Queue == ""
	payload.Allow(&policy.Queues, job.Queue)
	payload.Allow(&policy.Reservations, job.Reservation)
	// These two are the cluster's, so every job has the same.
	policy.Parallel = job.Parallel
	policy.SlotsPerNode = job.SlotsPerNode
	isListed := slices.ContainsFunc(policy.Args, func(known []string) bool { return slices.Equal(known, job.Args) })
	if len(job.Args) > 0 && !isListed {
		policy.Args = append(policy.Args, job.Args)
	}
	dialect, _ := batch.Find(policy.Batch)
	parsed, _ := dialect.ReadArgs(job.Request) // the config has been checked
	payload.Allow(&policy.BatchClusters, parsed.Cluster)
	policy.MaxNodes = max(policy.MaxNodes, job.Nodes)
	policy.MaxTime = max(policy.MaxTime, job.Walltime)
	for _, task := range job.Tasks {
		task.Grant(&policy.Grants, payload.Where{JobNodes: job.Nodes})
	}
}

// allowRotations makes room for the jobs that get round every node, and says how many rotations there are.
func allowRotations(policy *agent.Policy, plan *probes.Plan, cluster *config.Cluster) int {
	groups := plan.Rotations(cluster)
	for _, group := range groups {
		var checks []*probes.Check
		for _, check := range group {
			checks = append(checks, plan.Check(check.Name))
		}
		policy.RotationNodes = cluster.SweepWidth
		policy.RotationJobsPerHour += rotation.JobsPerHour
		policy.MaxTime = max(policy.MaxTime, sweepTime(checks, cluster.SweepWidth))
	}
	return len(groups)
}

// sweepTime is the walltime of a sweep's job of that many nodes, which runs the payloads of all the checks.
// It is zero if no check has a job.
func sweepTime(checks []*probes.Check, nodes int) time.Duration {
	const toLaunch = 3 * time.Minute
	var payloads time.Duration
	hasJobs := false
	for _, check := range checks {
		if check.Usage.Job == nil {
			continue
		}
		hasJobs = true
		for _, task := range check.Usage.Job.Tasks {
			if task.Soak == nil { // a soak is never swept
				payloads += task.Longest(nodes)
			}
		}
	}
	if !hasJobs {
		return 0
	}
	return (payloads + toLaunch).Truncate(time.Minute)
}

// load is the most that the schedule asks of the agent, with every check failing.
type load struct {
	checks, jobChecks, rotations int
	roundsPerHour, jobsPerHour   float64
}

func loadOf(checks []*probes.Check) load {
	total := load{checks: len(checks)}
	for _, check := range checks {
		rounds := check.WithInstalledAgent().FailingRoundsPerHour(check.PeakRoundsPerHour())
		total.roundsPerHour += rounds
		if check.Usage.Job != nil {
			total.jobChecks++
			total.jobsPerHour += rounds
		}
	}
	return total
}

// setRates allows the schedule's load, and leaves room for ad-hoc runs and for any sweeps.
func setRates(policy *agent.Policy, cluster *config.Cluster, load load, options Options) {
	const (
		jobsAtOncePerCheck    = 3
		adhocRunsPerHour      = 12
		adhocCallsPerMinute   = 30
		sweepJobsPerHour      = 300
		requestsPerRound      = 8
		requestsPerCheckOrJob = 30
	)
	jobsAtOnce := jobsAtOncePerCheck*load.jobChecks + rotation.MostPasses*load.rotations
	jobsPerHour := int(math.Ceil(load.jobsPerHour)) + adhocRunsPerHour*load.jobChecks
	if options.MaxNodes > 0 && load.jobChecks > 0 {
		jobsAtOnce += cluster.SweepJobs
		jobsPerHour += sweepJobsPerHour
	}
	policy.MaxJobs = max(jobsAtOnce, options.MaxJobs)
	policy.JobsPerHour = max(jobsPerHour, options.JobsPerHour)
	scheduledRequests := int(load.roundsPerHour * requestsPerRound / 60)
	policy.RequestsPerMinute = scheduledRequests + requestsPerCheckOrJob*(load.checks+policy.MaxJobs+1) + policy.RecordQueriesPerMinute
	if cluster.Batch != "" {
		policy.CallsPerMinute = cluster.CallsPerMinute + adhocCallsPerMinute
	}
}
