package health

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// gpuNode has passed on all of its GPUs, which are of one model and have these values of one measure.
func gpuNode(model, measure string, values ...float64) results.Result {
	node := results.Result{Finding: fault.Pass("")}
	node.Values.Set(results.ValueGPUs, float64(len(values)))
	node.Notes.Set(results.NoteGPUs, "all")
	for i, value := range values {
		gpu := results.GPU{Bus: fmt.Sprint("bus", i), UUID: fmt.Sprint("id", i), Model: model, Status: results.Pass}
		gpu.Values.Set(measure, value)
		node.GPUs = append(node.GPUs, gpu)
	}
	return node
}

func TestAGPUIsHeldAgainstItsOwnModel(t *testing.T) {
	f := func(want, words string, nodes ...results.Result) {
		t.Helper()
		peers := NewGPUPeers(nodes)
		for i := range nodes {
			peers.Judge(&nodes[i])
			if i > 0 && nodes[i].Status != results.Pass {
				t.Errorf("peer %d got %+v", i, nodes[i].Finding)
			}
		}
		if got := nodes[0]; strings.TrimSpace(fmt.Sprint(got.Status, " ", got.Reason)) != want || !strings.Contains(got.Message, words) {
			t.Errorf("got %+v", got.Finding)
		}
	}
	const compute, copies, lanes, links = results.ValueComputeRate, results.ValueToGPURate, results.ValuePCIeWidth, results.ValueNVLinks
	f("warn outlier", "GPU bus2 (id2): compute_rate is 85op/s, and 100op/s on", gpuNode("a", compute, 100, 101, 85, 102))
	bothWays := func(to, from float64) results.Result {
		node := gpuNode("a", copies, to, 55.1)
		node.GPUs[0].Values.Set(results.ValueFromGPURate, from)
		node.GPUs[1].Values.Set(results.ValueFromGPURate, 55.2)
		return node
	}
	f("warn outlier", "bus0", bothWays(46.8, 46.9))
	f("warn outlier", "bus0", bothWays(55.1, 27))
	f("pass", "", bothWays(41.9, 49.7)) // a healthy H100 in a busy host
	f("warn outlier", "bus1", gpuNode("a", compute, 85, 85), gpuNode("a", compute, 100, 100), gpuNode("a", compute, 100, 100))
	f("pass", "", gpuNode("a", compute, 94, 100, 100))
	f("pass", "", gpuNode("old", compute, 30, 30), gpuNode("new", compute, 100, 100, 100, 100))
	f("pass", "", gpuNode("a", copies, 50, 50, 25), gpuNode("a", copies, 50, 50, 25), gpuNode("a", copies, 50, 50, 25))

	f("fail link", "GPU bus1 (id1): its PCIe link is x8, and x16 on", gpuNode("a", lanes, 16, 8, 16, 16))
	f("fail link", "x4", gpuNode("a", lanes, 4), gpuNode("a", lanes, 16), gpuNode("a", lanes, 16))
	f("pass", "", gpuNode("a", lanes, 16, 16, 8), gpuNode("a", lanes, 16, 16, 8), gpuNode("a", lanes, 16, 16, 8))
	narrowSlot := gpuNode("a", lanes, 16, 16, 8)
	narrowSlot.GPUs[2].Values.Set(results.ValuePCIeMaxWidth, 8)
	f("pass", "", narrowSlot)

	f("fail link", "it has 8 NVLinks up", gpuNode("a", links, 12, 12, 8, 12))
	f("pass", "", gpuNode("a", links, 12, 12, 0))
	f("fail link", "0 NVLinks", gpuNode("a", links, 0, 0), gpuNode("a", links, 12, 12), gpuNode("a", links, 12, 12))
}

func TestAmongThousandsOfGPUsOnlyTheSlowOneIsNamed(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		nodes := make([]results.Result, 500)
		for i := range nodes {
			rates := make([]float64, 4)
			for j := range rates {
				rates[j] = 100 + 2*random.NormFloat64()
			}
			nodes[i] = gpuNode("a", results.ValueComputeRate, rates...)
		}
		nodes[7].GPUs[1].Values.Set(results.ValueComputeRate, 85)
		peers := NewGPUPeers(nodes)
		for i, node := range nodes {
			if how, _ := peers.Slow(node); (len(how) > 0) != (i == 7) {
				t.Errorf("seed %d, node %d: %v", seed, i, how)
			}
		}
	}
}

// without is the node's result once one of its GPUs has vanished.
func without(node results.Result, gone int, isCounted bool) results.Result {
	lacking := results.Result{Finding: node.Finding, GPUs: append(append([]results.GPU{}, node.GPUs[:gone]...), node.GPUs[gone+1:]...)}
	lacking.Values.Set(results.ValueGPUs, float64(len(lacking.GPUs)))
	if isCounted {
		lacking.Values.Set(results.ValueGPUsExpected, float64(len(node.GPUs)))
		lacking.Finding = fault.Fail(results.ReasonMissing, "", "too few").Finding
	}
	return lacking
}

func TestAGPUThatHasVanishedIsNamed(t *testing.T) {
	whole := gpuNode("a", results.ValueComputeRate, 1, 1, 1)
	f := func(inventory *GPUInventory, node results.Result, want results.Status, words string, peers ...results.Result) {
		t.Helper()
		inventory.Review(&node, peers)
		if node.Status != want || !strings.HasPrefix(node.Message, words) {
			t.Errorf("got %+v", node.Finding)
		}
	}
	f(&GPUInventory{}, without(whole, 1, true), results.Fail, "GPU bus1 cannot be found: too few", whole)
	for _, isCounted := range []bool{true, false} {
		var inventory GPUInventory
		f(&inventory, whole, results.Pass, "")
		f(&inventory, without(whole, 1, isCounted), results.Fail, "GPU bus1 (id1) cannot be found")
		f(&inventory, without(whole, 1, isCounted), results.Fail, "GPU bus1 (id1) cannot be found")
		f(&inventory, whole, results.Pass, "")
	}
}

func TestAnotherGPUsPassClearsNoFault(t *testing.T) {
	share := func(statuses ...results.Status) results.Result {
		node := gpuNode("a", results.ValueComputeRate, 1, 1)
		node.Notes = nil
		for i, status := range statuses {
			node.GPUs[i].Status = status
			if status == results.Fail {
				node.Finding = fault.Fail(results.ReasonCorrupt, "", "wrong").Finding
			}
		}
		return node
	}
	var inventory GPUInventory
	for i, step := range []struct {
		node results.Result
		want results.Reason
	}{
		{share(results.Unknown, results.Fail), results.ReasonCorrupt},
		{share(results.Pass, results.Unknown), results.ReasonCorrupt},
		{share(results.Pass, results.Unknown), results.ReasonCorrupt},
		{share(results.Unknown, results.Pass), ""},
		{share(results.Pass, results.Unknown), ""},
	} {
		inventory.Review(&step.node, nil)
		if step.node.Reason != step.want {
			t.Errorf("step %d: got %+v", i, step.node.Finding)
		}
	}
}
