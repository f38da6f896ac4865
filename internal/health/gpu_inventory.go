package health

import (
	"fmt"
	"slices"
	"strings"

	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// GPUInventory is what a check remembers of one node. It names a GPU that has vanished, and keeps a job
// that had other GPUs of the node from clearing the fault of one that it never touched.
type GPUInventory struct {
	// GPUs are the most that a job has seen there. They have no status and no values.
	GPUs []results.GPU `json:"gpus"`
	// Faulty are the bus ids of those that Fault stands against.
	Faulty []string        `json:"faulty,omitempty"`
	Fault  results.Finding `json:"fault,omitzero"`
}

// Review adds to the node's result what only its past can tell, and learns from that result.
// Peers are other nodes' results, whose slots name a missing GPU that has never been seen.
func (i *GPUInventory) Review(node *results.Result, peers []results.Result) {
	if _, wasCounted := node.Values.Get(results.ValueGPUs); !wasCounted {
		return
	}
	node.GPUs = slices.Clone(node.GPUs)
	i.nameMissing(node, peers)
	i.holdFault(node)
	if len(node.GPUs) >= len(i.GPUs) {
		i.GPUs = nil
		for _, gpu := range node.GPUs {
			i.GPUs = append(i.GPUs, results.GPU{Bus: gpu.Bus, UUID: gpu.UUID, Model: gpu.Model})
		}
	}
}

func findGPU(gpus []results.GPU, bus string) (results.GPU, bool) {
	at := slices.IndexFunc(gpus, func(gpu results.GPU) bool { return gpu.Bus == bus })
	if at < 0 {
		return results.GPU{}, false
	}
	return gpus[at], true
}

// absentFrom returns those of the GPUs whose slots the node's result does not have.
func absentFrom(node results.Result, gpus []results.GPU) []results.GPU {
	return slices.DeleteFunc(slices.Clone(gpus), func(gpu results.GPU) bool {
		_, isThere := findGPU(node.GPUs, gpu.Bus)
		return isThere
	})
}

func (i *GPUInventory) nameMissing(node *results.Result, peers []results.Result) {
	for at, gpu := range node.GPUs { // one that has fallen off the bus no longer tells its UUID
		known, isKnown := findGPU(i.GPUs, gpu.Bus)
		if isKnown && gpu.UUID == "" && gpu.Bus != "" {
			node.GPUs[at].UUID = known.UUID
			node.GPUs[at].Model = known.Model
			node.Message = strings.Replace(node.Message, gpu.Name(), known.Name(), 1)
		}
	}
	listed, _ := node.Values.Get(results.ValueGPUs)
	expected, isCounted := node.Values.Get(results.ValueGPUsExpected)
	missing := absentFrom(*node, i.GPUs)
	if !isCounted && node.Status.Up() && len(node.GPUs) < len(i.GPUs) {
		const next = "drain the node and power-cycle it; if the GPU was taken out on purpose, set the check's count"
		message := fmt.Sprintf("it has %d GPUs, and had %d; %s", len(node.GPUs), len(i.GPUs), next)
		node.Finding = fault.Fail(results.ReasonMissing, results.PhaseGPUHealth, message).Finding
		expected = listed + float64(len(missing))
	}
	lacking := int(expected - listed)
	if len(missing) != lacking {
		missing = missingBesidePeers(*node, peers, lacking)
	}
	if node.Reason != results.ReasonMissing || len(missing) == 0 {
		return
	}
	node.Message = results.GPUNames(missing) + " cannot be found: " + node.Message
	for _, gpu := range missing {
		gpu.Status = results.Fail
		node.GPUs = append(node.GPUs, gpu)
	}
}

// missingBesidePeers looks for a peer that has all of the node's slots, and just as many more as it lacks.
func missingBesidePeers(node results.Result, peers []results.Result, lacking int) []results.GPU {
	for _, peer := range peers {
		missing := absentFrom(node, peer.GPUs)
		if len(node.GPUs) == 0 || len(missing) != lacking || len(peer.GPUs) != len(node.GPUs)+lacking {
			continue
		}
		for at, gpu := range missing {
			missing[at] = results.GPU{Bus: gpu.Bus}
		}
		return missing
	}
	return nil
}

// holdFault gives the node its last fault again, until each GPU that had it has been tested, or the whole node has.
func (i *GPUInventory) holdFault(node *results.Result) {
	isUntested := func(gpu results.GPU) bool { return gpu.Status == results.Unknown }
	_, hadWholeNode := node.Notes.Get(results.NoteGPUs)
	if hadWholeNode && !slices.ContainsFunc(node.GPUs, isUntested) {
		i.Faulty = nil
	}
	i.Faulty = slices.DeleteFunc(slices.Clone(i.Faulty), func(bus string) bool {
		gpu, isThere := findGPU(node.GPUs, bus)
		return isThere && !isUntested(gpu)
	})
	if len(i.Faulty) > 0 && node.Status.Up() {
		node.Finding = i.Fault
		node.Message += " (as last seen; this job was given other GPUs of the node)"
		return
	}
	if len(i.Faulty) == 0 {
		i.Fault = results.Finding{}
	}
	for _, gpu := range node.GPUs {
		if gpu.Status == results.Fail {
			i.Faulty = append(i.Faulty, gpu.Bus)
			i.Fault = node.Finding
		}
	}
}
