package cost

import (
	"cmp"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/probes"
)

// AssumedGPUs is how many a node is taken to have, where the config leaves their count to the batch system.
const AssumedGPUs = 8

// GPUsOnEachNode is 0 for a check that needs none.
func GPUsOnEachNode(check *probes.Check) (count int, isAssumed bool) {
	job := check.Usage.Job
	if job == nil || !job.UsesGPUs() {
		return 0, false
	}
	count = job.Tasks[0].GPUCount()
	if dialect, isKnown := batch.Find(check.Cluster.Batch); isKnown && check.Usage.Via == "" {
		parsed, _ := dialect.ReadArgs(job.Request) // the config has been checked
		count = cmp.Or(parsed.GPUsOnEachNode(), count)
	}
	return cmp.Or(count, AssumedGPUs), count == 0
}

func gpuHold(job *agent.Job) time.Duration {
	if !job.UsesGPUs() {
		return 0
	}
	task := job.Tasks[0]
	if task.GPU != nil {
		return task.GPU.Hold(task.Limit)
	}
	return task.Longest(job.Nodes)
}

// launchesOf counts the job's uses of the batch system's launcher. An all-reduce has one for each pair.
func launchesOf(job *agent.Job) int {
	if job.UsesGPUs() && job.Tasks[0].Fabric != nil {
		return 1 + len(payload.Ring(job.Nodes))
	}
	return 1
}
