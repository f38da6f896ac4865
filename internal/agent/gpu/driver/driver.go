// Package driver calls the GPU drivers' own libraries: CUDA's driver API, and OpenCL.
//
// Loading a library ends static linking, so only the program hpcanary-gpu may import this package.
package driver

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/ebitengine/purego"

	"hpcanary/internal/agent/gpu/kernel"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

var errNoLibrary = errors.New("no library")

// Find is a kernel.Finder. It takes CUDA's GPUs if there are any, and otherwise those of OpenCL.
// An API that is there and has no GPU is no error.
func Find(order kernel.Order) (api string, devices []kernel.Device, err error) {
	cudaErr := errNoLibrary
	if !order.NoCUDA {
		devices, cudaErr = findCUDA()
	}
	isBroken := cudaErr != nil && !errors.Is(cudaErr, errNoLibrary)
	if len(devices) > 0 || isBroken {
		return "CUDA", devices, cudaErr
	}
	devices, err = findOpenCL()
	switch {
	case cudaErr == nil && len(devices) == 0:
		return "CUDA", nil, nil
	case errors.Is(err, errNoLibrary):
		const fix = "add their folder to LD_LIBRARY_PATH in the cluster's setup line"
		return "", nil, fault.Unknown(results.ReasonAgent, results.PhaseGPUOpen, "neither libcuda.so.1 nor libOpenCL.so.1 loads; "+fix)
	}
	return "OpenCL", devices, err
}

// load opens the first library that is there, and fills each field of T with the function that its tag c names.
func load[T any](libraries ...string) (*T, error) {
	var library uintptr
	for _, name := range libraries {
		if library == 0 {
			library, _ = purego.Dlopen(name, purego.RTLD_NOW)
		}
	}
	if library == 0 {
		return nil, errNoLibrary
	}
	functions := new(T)
	for field, value := range reflect.ValueOf(functions).Elem().Fields() {
		name := field.Tag.Get("c")
		address, err := purego.Dlsym(library, name)
		if err != nil {
			return nil, fault.Unknown(results.ReasonAgent, results.PhaseGPUOpen, "the GPU's driver is too old to have "+name)
		}
		purego.RegisterFunc(value.Addr().Interface(), address)
	}
	return functions, nil
}

// meaning is what one of a driver's error codes says of a node.
type meaning struct {
	status results.Status
	reason results.Reason
	text   string
}

var (
	driverFault = meaning{results.Fail, results.ReasonDriver, "drain the node, and reset the GPU or reboot"}
	ownFault    = meaning{results.Unknown, results.ReasonAgent, "the driver does not take hpcanary's kernels"}
	taken       = meaning{results.Unknown, results.ReasonBusy, "other work holds it or its memory"}
	noRoom      = meaning{results.Unknown, results.ReasonAgent, "the job has too little memory or address space; ask for more in args"}
)

// explain takes a code that is not in the table for a fault of the driver, since a user's program would meet it too.
func explain(meanings map[int32]meaning, call string, code int32, name string) error {
	known := cmp.Or(meanings[code], driverFault)
	message := fmt.Sprintf("%s gave %s; %s", call, cmp.Or(name, fmt.Sprint("error ", code)), known.text)
	return &fault.Error{Finding: results.Finding{Status: known.status, Reason: known.reason, Message: message}}
}

// calls makes a run of calls to a driver, and skips those after the first that fails.
type calls struct {
	explain func(call string, code int32) error
	err     error
}

func (c *calls) do(name string, call func() int32) {
	if c.err != nil {
		return
	}
	if code := call(); code != 0 {
		c.err = c.explain(name, code)
	}
}

func formatUUID(id [16]byte) string {
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

// mostHostMemory bounds the test of a GPU whose memory is the host's, and so counts against the job's.
const mostHostMemory = 256 << 20

func sizeOf(words int) uint64 { return uint64(words) * kernel.WordSize }

// argumentsOf points to a kernel's arguments, in their order. argumentSizes are their sizes.
func argumentsOf(launch *kernel.Launch) []unsafe.Pointer {
	return []unsafe.Pointer{
		unsafe.Pointer(&launch.Data), unsafe.Pointer(&launch.Answers), unsafe.Pointer(&launch.Seed), unsafe.Pointer(&launch.Count),
	}
}

var argumentSizes = []uint64{8, 8, 8, 4}
