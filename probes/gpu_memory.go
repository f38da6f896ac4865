package probes

import (
	"reflect"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// gpuMemory holds what a check has seen of each node's GPUs, and of the last few nodes' rates.
type gpuMemory struct{ key string }

func newGPUMemory(check *config.Check) *gpuMemory {
	if check.Cluster == nil {
		return nil
	}
	return &gpuMemory{key: "gpus/" + check.Name + "/" + check.Cluster.Name}
}

// recentNode is a node that serves as a peer in later jobs, each of which has only a node or two.
type recentNode struct {
	Name string        `json:"name"`
	At   time.Time     `json:"at"`
	GPUs []results.GPU `json:"gpus"`
}

// ReviewGPUs holds the nodes of a job or a sweep against each other, the nodes of recent jobs, and their own past.
// Results that have a Start are from an earlier run, and serve only as peers.
func (c *Check) ReviewGPUs(memory store.Memory, nodes []results.Result) {
	if c.gpus == nil || len(nodes) == 0 {
		return
	}
	all := append(slices.Clone(nodes), c.gpus.swapRecent(memory, nodes)...)
	peers := health.NewGPUPeers(all)
	for i := range nodes {
		node := &nodes[i]
		if !node.Start.IsZero() {
			continue
		}
		peers.Judge(node)
		key := c.gpus.key + "/" + node.Target
		known, _ := store.LoadMemo[health.GPUInventory](memory, key) // without the memo it is learned again
		inventory := known
		inventory.Review(node, all)
		if !reflect.DeepEqual(inventory, known) {
			store.SaveMemo(memory, key, inventory)
		}
	}
}

// swapRecent returns the other nodes that were tested lately, and remembers these in their turn.
func (m *gpuMemory) swapRecent(memory store.Memory, nodes []results.Result) (others []results.Result) {
	const mostNodes, oldest = 24, 48 * time.Hour
	recent, _ := store.LoadMemo[[]recentNode](memory, m.key) // without the memo there are fewer peers
	recent = slices.DeleteFunc(recent, func(known recentNode) bool {
		isHere := slices.ContainsFunc(nodes, func(node results.Result) bool { return node.Target == known.Name })
		return isHere || time.Since(known.At) > oldest
	})
	for _, known := range recent {
		others = append(others, results.Result{Target: known.Name, GPUs: known.GPUs})
	}
	for _, node := range nodes {
		if node.Status.Up() {
			recent = append(recent, recentNode{Name: node.Target, At: time.Now(), GPUs: health.Clean(node).GPUs})
		}
	}
	store.SaveMemo(memory, m.key, recent[max(len(recent)-mostNodes, 0):])
	return others
}
