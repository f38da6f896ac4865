// Package kernel proves that a GPU computes. It holds the kernels, the answers that they must give, and the steps that run them.
//
// The program hpcanary-gpu calls Serve, with the drivers of package driver. The agent sends it an Order, and reads its Events.
package kernel

import (
	_ "embed" // the kernels' source
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// The oldest target is chosen, since a driver compiles PTX for any newer GPU.
//go:generate clang-15 -x cl -cl-std=CL1.2 -target nvptx64-nvidia-cuda -march=sm_35 -O2 -S -o kernels.ptx kernels.cl

// Source is OpenCL C, and PTX is the same kernels for CUDA.
var (
	//go:embed kernels.cl
	Source string
	//go:embed kernels.ptx
	PTX string
)

// Name is that of a kernel in kernels.cl.
type Name string

const (
	fill       Name = "fill"
	countWrong Name = "count_wrong"
	compute    Name = "compute"
)

// Names lists the kernels.
func Names() []Name { return []Name{fill, countWrong, compute} }

const (
	// Threads is how many run each kernel, as in kernels.cl.
	Threads = 1 << 18
	// WordSize is in bytes.
	WordSize = 8
)

// Buffer is a driver's handle for some of a GPU's memory.
type Buffer uintptr

// Launch is one run of a kernel.
type Launch struct {
	Name          Name
	Data, Answers Buffer
	Seed          uint64
	// Count is the words of Data, or the rounds to compute.
	Count uint32
}

// Device is one GPU behind its driver. Its errors are those of package fault, and its times are by the GPU's own clock.
// One goroutine uses it at a time. What it allocates lasts until the process ends.
type Device interface {
	// Identity has no status and no values.
	Identity() results.GPU
	// Open builds the kernels, and returns how many bytes of the GPU's memory a test may use.
	Open() (usable uint64, err error)
	Allocate(words int) (Buffer, error)
	// AllocateOnHost returns pinned memory, which is the only kind that copies at the link's full rate.
	AllocateOnHost(words int) ([]uint64, error)
	Write(to Buffer, from []uint64) (time.Duration, error)
	Read(to []uint64, from Buffer) (time.Duration, error)
	Run(launch Launch) (time.Duration, error)
}

// Order is the first line of the program's input. The load goes on until that input ends.
type Order struct {
	Token string `json:"token"`
	// IsBurn tests most of each GPU's memory, and does so again and again under the load.
	IsBurn bool `json:"burn,omitempty"`
	// NoCUDA is for a node whose GPUs are not NVIDIA's.
	NoCUDA bool `json:"no_cuda,omitempty"`
	// Spared are the bus ids of GPUs that other work is using.
	Spared []string `json:"spared,omitempty"`
}

// Event is a line of the program's output. The first is about the node, and has API and Found, or a Fault.
// Each of the others is about one GPU.
type Event struct {
	API   string        `json:"api,omitempty"`
	Found []results.GPU `json:"found,omitempty"`

	// GPU is a place in Found, counted from 1.
	GPU int `json:"gpu,omitempty"`
	// Phase is what the GPU is about to do, so that the agent can say where it hung. It is empty while it waits for the others.
	Phase  string           `json:"phase,omitempty"`
	Values results.Measures `json:"values,omitempty"`
	Fault  *fault.Error     `json:"fault,omitempty"`
	// Token is the order's, once the GPU has given every answer rightly.
	Token string `json:"token,omitempty"`
}
