package agent

import (
	"slices"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
)

// UsesGPUs reports whether one of the job's tasks needs GPUs.
func (j *Job) UsesGPUs() bool { return slices.ContainsFunc(j.Tasks, payload.Task.UsesGPUs) }

// GPUWish says which GPUs the job should get.
func (j *Job) GPUWish(dialect batch.Dialect) (wish batch.GPUWish) {
	if !j.UsesGPUs() {
		return wish
	}
	wish.IsWanted = true
	for _, task := range j.Tasks {
		wish.Count = max(wish.Count, task.GPUCount())
	}
	parsed, _ := dialect.ReadArgs(j.Request) // the config was checked when it was read
	wish.InArgs = parsed.GPUsInArgs
	return wish
}

// askedGPUs is how many the job asks for on each node, or 0.
func (f *jobFolder) askedGPUs() int {
	parsed, _ := f.dialect.ReadArgs(f.job.Request) // the submit has checked them
	return parsed.GPUsOnEachNode()
}
