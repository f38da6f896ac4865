// Package accesskit writes the set-up of a restricted account from a config.
package accesskit

import (
	"cmp"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/units"
	"hpcanary/probes"
)

// Options are what the config does not say.
type Options struct {
	// From lists the prober's addresses or networks.
	From                  []string
	PublicKey             string
	AgentPath, PolicyPath string
	// These widen what the checks need, for sweeps and trials.
	MaxNodes, MaxJobs, JobsPerHour int
	MaxTime                        time.Duration
	Reservations                   []string
}

// Kit is what the files are written from.
type Kit struct {
	Options
	Cluster, User, Vantage string
	Backoff                time.Duration
	// LogsInForEachRequest is true of the system's ssh.
	LogsInForEachRequest bool
	Policy               agent.Policy
	// Rounds and Jobs are the most that the schedule has in an hour, with every check failing.
	Rounds, Jobs int
}

// New allows what the cluster's checks need, with room for ad-hoc runs beside the daemon.
func New(plan *probes.Plan, cluster *config.Cluster, options Options) Kit {
	kit := Kit{Options: options, Cluster: cluster.Name, User: cluster.Login.User, Vantage: plan.Config.Vantage, Backoff: cluster.Login.Backoff}
	kit.LogsInForEachRequest = cluster.Login.SystemSSH
	policy := &kit.Policy
	*policy = agent.Policy{
		Workdir: cluster.Workdir, Batch: cluster.Batch, Setup: cluster.Setup, Log: "/var/log/hpcanary-agent.log",
		MaxNodes: options.MaxNodes, Grants: payload.Grants{MaxTime: max(options.MaxTime, time.Minute)}, Reservations: slices.Clone(options.Reservations),
	}
	payload.Allow(&policy.BatchClusters, cluster.BatchCluster)
	var rounds, jobs float64
	checks, jobChecks := 0, 0
	var payloads time.Duration
	for _, check := range plan.Checks {
		if check.Cluster != cluster || !check.OnCluster || check.Usage.Via != "" {
			continue
		}
		perHour := busiestHour(check)
		rounds, checks = rounds+perHour, checks+1
		policy.MaxTime = max(policy.MaxTime, check.Timeout)
		if check.Usage.Job != nil {
			jobs, jobChecks = jobs+perHour, jobChecks+1
			allowJob(policy, *check.Usage.Job)
			for _, task := range check.Usage.Job.Tasks {
				if task.Soak == nil { // it is never swept
					payloads += task.Longest(options.MaxNodes)
				}
			}
		}
		if check.Usage.Task != nil {
			check.Usage.Task.Grant(&policy.Grants, payload.Where{})
		}
	}
	const adhocRunsPerHour, requestsPerRound, requestsPerCheck, adhocCalls = 12, 8, 30, 30
	kit.Rounds = int(math.Ceil(rounds))
	kit.Jobs = int(math.Ceil(jobs))
	policy.MaxJobs = 3 * jobChecks
	policy.JobsPerHour = kit.Jobs + adhocRunsPerHour*jobChecks
	if options.MaxNodes > 0 && jobChecks > 0 {
		const sweepJobsPerHour, toLaunch = 300, 3 * time.Minute
		policy.MaxTime = max(policy.MaxTime, (payloads + toLaunch).Truncate(time.Minute)) // a sweep's job runs them all
		policy.MaxJobs = policy.MaxJobs + cluster.SweepJobs
		policy.JobsPerHour = policy.JobsPerHour + sweepJobsPerHour
	}
	policy.MaxJobs, policy.JobsPerHour = max(policy.MaxJobs, options.MaxJobs), max(policy.JobsPerHour, options.JobsPerHour)
	policy.RequestsPerMinute = requestsPerCheck*(checks+policy.MaxJobs+1) + int(rounds*requestsPerRound/60)
	if cluster.Batch != "" {
		policy.CallsPerMinute = cluster.Budget + adhocCalls
	}
	return kit
}

// busiestHour is the most rounds in one: while the check fails, or among a cron schedule's next thousand.
func busiestHour(check *probes.Check) (most float64) {
	schedule := check.Schedule
	if check.InJob && schedule.Cron == "" {
		most = 1/schedule.Every.Hours() + float64(min(check.ExtraJobsPerHour, probes.InstalledExtraJobs))
	} else if interval := cmp.Or(check.WhileFailing, schedule.Every); interval > 0 {
		most = 1 / interval.Hours()
	}
	perHour := map[int64]float64{}
	for run, i := time.Now(), 0; i < 1000 && schedule.Cron != ""; i++ {
		run = schedule.NextCron(run)
		if run.IsZero() {
			break
		}
		perHour[run.Unix()/3600]++
		most = max(most, perHour[run.Unix()/3600])
	}
	return most
}

func allowJob(policy *agent.Policy, job agent.Job) {
	policy.DefaultQueue = policy.DefaultQueue || job.Queue == ""
	payload.Allow(&policy.Queues, job.Queue)
	payload.Allow(&policy.Reservations, job.Reservation)
	policy.Parallel = job.Parallel
	policy.SlotsPerNode = job.SlotsPerNode // they are the cluster's
	if len(job.Args) > 0 && !slices.ContainsFunc(policy.Args, func(known []string) bool { return slices.Equal(known, job.Args) }) {
		policy.Args = append(policy.Args, job.Args)
	}
	dialect, _ := batch.Find(policy.Batch)
	reading, _ := dialect.ReadArgs(job.Request) // the config has been checked
	payload.Allow(&policy.BatchClusters, reading.Cluster)
	policy.MaxNodes, policy.MaxTime = max(policy.MaxNodes, job.Nodes), max(policy.MaxTime, job.Walltime)
	for _, task := range job.Tasks {
		task.Grant(&policy.Grants, payload.Where{JobNodes: job.Nodes})
	}
}

// ForcedCommand is all that sshd runs for the account.
func (k Kit) ForcedCommand() string { return k.AgentPath + " agent --policy " + k.PolicyPath }

// KeysPath lies beside the policy, where the account cannot add a key.
func (k Kit) KeysPath() string { return path.Join(path.Dir(k.PolicyPath), "authorized_keys") }

// HasSlurmLimits reports whether there are jobs for Slurm to limit.
func (k Kit) HasSlurmLimits() bool { return k.Policy.Batch == "slurm" && k.Policy.MaxJobs > 0 }

// QueueWords names the queues for a reader.
func (k Kit) QueueWords() string {
	queues := slices.Clone(k.Policy.Queues)
	if k.Policy.DefaultQueue {
		queues = append(queues, "the default queue")
	}
	return cmp.Or(strings.Join(queues, " or "), "no queue")
}

// WorstNodeHours is what an hour's jobs would use at their widest and longest.
func (k Kit) WorstNodeHours() string {
	return units.Format(float64(k.Policy.JobsPerHour*k.Policy.MaxNodes)*k.Policy.MaxTime.Hours(), units.Count)
}
