package results

import "strings"

// GPU is one of a node's GPUs, as a check of the kind gpu found it.
type GPU struct {
	// Bus is its PCI address, as in 0000:43:00.0.
	Bus   string `json:"bus"`
	UUID  string `json:"uuid"`
	Model string `json:"model"`
	// Status is unknown for a GPU that has no fault and ran no kernel, as when the job was not given it.
	Status Status `json:"status"`
	// Values holds those of the values below that were measured on it.
	Values Measures `json:"values"`
}

// Name tells it from every other, for a message.
func (g GPU) Name() string {
	switch {
	case g.Bus == "" && g.UUID == "":
		return "the GPU " + g.Model
	case g.Bus == "" || g.UUID == "":
		return "GPU " + g.Bus + g.UUID
	}
	return "GPU " + g.Bus + " (" + g.UUID + ")"
}

// GPUNames names some GPUs for a message. Of more than two, it gives only the bus ids.
func GPUNames(gpus []GPU) string {
	var names, buses []string
	for _, gpu := range gpus {
		names = append(names, gpu.Name())
		buses = append(buses, gpu.Bus)
	}
	if len(gpus) > 2 {
		return "GPUs " + strings.Join(buses, ", ")
	}
	return strings.Join(names, " and ")
}

// The values of a GPU. A node's result has each rate of its slowest GPU, and the temperature of its hottest.
const (
	ValueComputeRate = "compute_rate"
	// ValueMemoryRate is how fast a kernel reads the GPU's own memory.
	ValueMemoryRate  = "memory_rate"
	ValueToGPURate   = "to_gpu_rate"
	ValueFromGPURate = "from_gpu_rate"
	// ValueTemperature is in degrees Celsius.
	ValueTemperature = "temperature"
	// ValuePCIeWidth counts the lanes in use, and ValuePCIeMaxWidth those that both the GPU and its slot have.
	ValuePCIeWidth    = "pcie_width"
	ValuePCIeMaxWidth = "pcie_max_width"
	// ValueNVLinks counts the links that are up.
	ValueNVLinks = "nvlinks"
)

// The values of a node's GPUs together.
const (
	// ValueGPUs counts those that the node's driver lists, and ValueGPUsProven those that ran the kernels rightly.
	ValueGPUs       = "gpus"
	ValueGPUsProven = "gpus_proven"
	// ValueGPUsExpected is absent if neither the config nor the batch system gives a count.
	ValueGPUsExpected = "gpus_expected"
	// ValueAllReduceRate is the bus bandwidth of an all-reduce among them.
	ValueAllReduceRate = "all_reduce_rate"
)

// The phases of a test of GPUs.
const (
	// PhaseGPUHealth is the reading of the vendor's tool and of the kernel's log.
	PhaseGPUHealth = "gpu_health"
	// PhaseGPUOpen lasts until the driver has built the kernels.
	PhaseGPUOpen    = "gpu_open"
	PhaseGPUCopy    = "gpu_copy"
	PhaseGPUMemory  = "gpu_memory"
	PhaseGPUCompute = "gpu_compute"
	PhaseAllReduce  = "all_reduce"
	PhaseDCGMI      = "dcgmi"
)

// GPUPhases lists the phases of a test of GPUs.
func GPUPhases() []string {
	return []string{PhaseGPUHealth, PhaseGPUOpen, PhaseGPUCopy, PhaseGPUMemory, PhaseGPUCompute, PhaseAllReduce, PhaseDCGMI}
}
