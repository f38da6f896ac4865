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
	"hpcanary/internal/lib/units"
	"hpcanary/probes"
)

// Options are what the config does not say.
type Options struct {
	// From lists the prober's addresses or networks.
	From []string
	// JumpFrom lists those that the first jump host sees, where From are the last jump host's.
	JumpFrom              []string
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
	Jumps                []Jump
	// Rounds and Jobs are the most that the schedule has in an hour, with every check failing.
	Rounds, Jobs int
}

// Jump is what the key may do on a jump host.
type Jump struct {
	Host, User, PublicKey string
	// From is empty if the addresses that it sees are not known. Opens lists where it may connect to, as HOST:PORT.
	From, Opens []string
}

// JumpKeysPath is KeysPath on a jump host. It differs, since one host may be both.
func (k Kit) JumpKeysPath() string { return path.Join(path.Dir(k.PolicyPath), "jump_authorized_keys") }

// New allows what the cluster's checks need, with room for ad-hoc runs beside the daemon.
func New(plan *probes.Plan, cluster *config.Cluster, options Options) Kit {
	checks := checksUsingAgent(plan, cluster)
	load := loadOf(checks)
	policy := policyFor(cluster, checks, options)
	load.rotations = allowRotations(&policy, plan, cluster)
	setRates(&policy, cluster, load, options)
	return Kit{
		Options:              options,
		Cluster:              cluster.Name,
		User:                 cluster.Login.User,
		Vantage:              plan.Config.Vantage,
		Backoff:              cluster.Login.Backoff,
		LogsInForEachRequest: cluster.Login.SystemSSH,
		Policy:               policy,
		Rounds:               int(math.Ceil(load.roundsPerHour)),
		Jobs:                 int(math.Ceil(load.jobsPerHour)),
	}
}

// ForcedCommand is all that sshd runs for the account.
func (k Kit) ForcedCommand() string { return k.AgentPath + " agent --policy " + k.PolicyPath }

// KeysPath lies beside the policy, where the account cannot add a key.
func (k Kit) KeysPath() string { return path.Join(path.Dir(k.PolicyPath), "authorized_keys") }

// HasSlurmLimits reports whether there are jobs for Slurm to limit.
func (k Kit) HasSlurmLimits() bool {
	dialect, _ := batch.Find(k.Policy.Batch)
	return dialect.UsesSacctmgr && k.Policy.MaxJobs > 0
}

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
	nodeJobs := k.Policy.JobsPerHour*k.Policy.MaxNodes + k.Policy.RotationJobsPerHour*k.Policy.RotationNodes
	nodeHours := float64(nodeJobs) * k.Policy.MaxTime.Hours()
	return units.Format(nodeHours, units.Count)
}

// WidestJob is the most nodes that the policy allows in any job.
func (k Kit) WidestJob() int { return max(k.Policy.MaxNodes, k.Policy.RotationNodes) }
