package batch

import (
	"cmp"
	"regexp"
	"slices"
)

const kindGPU = "gpu"

// GPUs adds up each node's whole GPUs. The sum has a model only if they are all of that one.
func (s *NodeSet) GPUs() (sum Device) {
	for _, device := range s.DeviceList {
		if device.Kind != kindGPU {
			continue
		}
		if (sum.Count > 0 && sum.Model != device.Model) || !plainModel.MatchString(device.Model) {
			device.Model = ""
		}
		device.Count += sum.Count
		sum = device
	}
	return sum
}

// GPUWish says which GPUs a check's jobs should get. The zero value is that of a check which needs none.
type GPUWish struct {
	IsWanted bool
	// Count is the most to ask for on each node. Zero means all that the node has.
	Count int
	// InArgs is set if the site's own arguments ask for them.
	InArgs *Device
}

// IsOpen reports whether it is left to us to ask for them.
func (w GPUWish) IsOpen() bool { return w.IsWanted && w.InArgs == nil }

// Narrow leaves out the nodes that lack the GPUs. No queues means all of them. Where the batch system
// counts no such GPU in those queues, it leaves out nothing, since any of their nodes may have some.
func (w GPUWish) Narrow(machine *Machine, queues []string) *Machine {
	suits := func(set NodeSet) bool {
		if w.InArgs != nil && w.InArgs.Count > 0 {
			return set.Has(*w.InArgs)
		}
		return set.Devices
	}
	isCounted := slices.ContainsFunc(machine.NodeSets, func(set NodeSet) bool {
		return suits(set) && (len(queues) == 0 || set.In(queues...))
	})
	if !w.IsWanted || !isCounted {
		return machine
	}
	narrowed := *machine
	narrowed.NodeSets = slices.DeleteFunc(slices.Clone(machine.NodeSets), func(set NodeSet) bool { return !suits(set) })
	return &narrowed
}

// On is what a job should ask for on each of these nodes: as many GPUs as all of them have.
func (w GPUWish) On(sets []*NodeSet) (common Device) {
	if !w.IsOpen() {
		return Device{}
	}
	for i, set := range sets {
		own := set.GPUs()
		if i > 0 && own.Model != common.Model {
			own.Model = ""
		}
		if i > 0 {
			own.Count = min(own.Count, common.Count)
		}
		common = own
	}
	common.Count = min(common.Count, cmp.Or(w.Count, common.Count))
	if common.Count == 0 {
		return Device{}
	}
	return common
}

// GPUsOnEachNode is how many the job asks for, in either way. It is 0 if it asks for none, or if its arguments do not say.
func (p ParsedRequest) GPUsOnEachNode() int {
	if p.GPUsInArgs != nil {
		return p.GPUsInArgs.Count
	}
	return p.GPUs.Count
}

// noteGPUs takes the number of GPUs that an argument asks for on each node.
func (p *ParsedRequest) noteGPUs(count string) {
	p.GPUsInArgs = &Device{Kind: kindGPU, Count: leadingNumber(count)}
}

// gpusCounted is a node's DeviceList where the batch system has only a number.
func gpusCounted(count int) []Device {
	if count <= 0 {
		return nil
	}
	return []Device{{Kind: kindGPU, Count: count}}
}

var plainModel = regexp.MustCompile(`^[\w.+-]*$`)

// IsPlainRequest reports whether GPUs could be asked for in this way, and nothing else with them.
func (d Device) IsPlainRequest() bool {
	return d.Count > 0 && plainModel.MatchString(d.Model) && (d.Resource == "" || slices.Contains(gridEngineGPUResources, d.Resource))
}
