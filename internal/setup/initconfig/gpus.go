package initconfig

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
)

// GPUQueue is a queue through which some of the GPU nodes are tested.
type GPUQueue struct {
	Name string `json:"name"`
	// Nodes counts those with GPUs, and MostGPUs is the most that one of them has.
	Nodes    int `json:"nodes"`
	MostGPUs int `json:"most_gpus"`

	members map[string]bool
	// isMixed means that it has other nodes too.
	isMixed bool
}

// chooseGPUQueues takes few queues that reach all GPU nodes between them. It prefers those that were made for GPU jobs.
func chooseGPUQueues(machine *batch.Machine, usable []Queue) (chosen []GPUQueue) {
	const mostQueues = 4
	var all []GPUQueue
	for _, queue := range usable {
		found := GPUQueue{Name: queue.Name, members: map[string]bool{}, isMixed: queue.hasPlainNodes}
		for _, set := range machine.NodeSets {
			if set.In(queue.Name) && set.GPUs().Count > 0 {
				maps.Copy(found.members, hostlist.Set(set.Names))
				found.MostGPUs = max(found.MostGPUs, set.GPUs().Count)
			}
		}
		found.Nodes = len(found.members)
		all = append(all, found)
	}
	slices.SortStableFunc(all, func(a, b GPUQueue) int { return cmp.Or(a.rank()-b.rank(), b.Nodes-a.Nodes) })
	reached := map[string]bool{}
	for _, queue := range all {
		before := len(reached)
		maps.Copy(reached, queue.members)
		if len(reached) > before && len(chosen) < mostQueues {
			chosen = append(chosen, queue)
		}
	}
	return chosen
}

func (q GPUQueue) rank() int {
	switch {
	case strings.Contains(strings.ToLower(q.Name), "gpu"):
		return 0
	case q.isMixed:
		return 2
	}
	return 1
}

func (f Facts) gpuChecks() (checks []draftCheck) {
	const format = "Prove that each GPU computes, on another of %s each time. " +
		"A job asks for all GPUs of an idle node (up to %d), or for one if no node is idle, and holds them for seconds."
	dialect, _ := batch.Find(f.Batch)
	for i, queue := range f.GPUQueues {
		name := checkGPU
		if i > 0 {
			name = fmt.Sprint(checkGPU, "-", i+1)
		}
		inQueue := f
		inQueue.Queue = queue.Name
		checks = append(checks, draftCheck{
			name:    name,
			about:   fmt.Sprintf(format, plaintext.Plural(queue.Nodes, "node"), queue.MostGPUs),
			keys:    inQueue.inJob(kind("gpu"), "1h"),
			isGuess: true,
		})
		if f.HasAllReduce && queue.Nodes > 1 && dialect.Widest(batch.Request{Parallel: f.Parallel}) > 1 {
			checks = append(checks, draftCheck{
				name:    name + "-fabric",
				about:   "An all-reduce between the GPUs of two nodes.",
				keys:    inQueue.inJob(kind("fabric").with("transport", "nccl"), "24h"),
				isGuess: true,
			})
		}
	}
	return checks
}
