package driver

import (
	"runtime"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"hpcanary/internal/agent/gpu/kernel"
	"hpcanary/results"
)

// cuda is the part of cuda.h that is used. Every driver since CUDA 9.2 has these symbols.
type cuda struct {
	Init         func(flags uint32) int32                                `c:"cuInit"`
	ErrorName    func(code int32, name **byte) int32                     `c:"cuGetErrorName"`
	Count        func(count *int32) int32                                `c:"cuDeviceGetCount"`
	Device       func(device *int32, ordinal int32) int32                `c:"cuDeviceGet"`
	Name         func(name *byte, length, device int32) int32            `c:"cuDeviceGetName"`
	Bus          func(bus *byte, length, device int32) int32             `c:"cuDeviceGetPCIBusId"`
	UUID         func(id *[16]byte, device int32) int32                  `c:"cuDeviceGetUuid"`
	Attribute    func(value *int32, attribute, device int32) int32       `c:"cuDeviceGetAttribute"`
	Context      func(context *uintptr, device int32) int32              `c:"cuDevicePrimaryCtxRetain"`
	Enter        func(context uintptr) int32                             `c:"cuCtxSetCurrent"`
	Module       func(module *uintptr, ptx string) int32                 `c:"cuModuleLoadData"`
	Function     func(found *uintptr, module uintptr, name string) int32 `c:"cuModuleGetFunction"`
	Memory       func(free, total *uint64) int32                         `c:"cuMemGetInfo_v2"`
	Allocate     func(buffer *kernel.Buffer, size uint64) int32          `c:"cuMemAlloc_v2"`
	AllocateHost func(words **uint64, size uint64) int32                 `c:"cuMemAllocHost_v2"`
	Event        func(event *uintptr, flags uint32) int32                `c:"cuEventCreate"`
	Record       func(event, stream uintptr) int32                       `c:"cuEventRecord"`
	Await        func(event uintptr) int32                               `c:"cuEventSynchronize"`
	Elapsed      func(milliseconds *float32, start, end uintptr) int32   `c:"cuEventElapsedTime"`

	Write func(to kernel.Buffer, from *uint64, size uint64, stream uintptr) int32 `c:"cuMemcpyHtoDAsync_v2"`
	Read  func(to *uint64, from kernel.Buffer, size uint64, stream uintptr) int32 `c:"cuMemcpyDtoHAsync_v2"`

	Launch cudaLaunch `c:"cuLaunchKernel"`
}

type cudaLaunch func(
	function uintptr, blocksX, blocksY, blocksZ, threadsX, threadsY, threadsZ, shared uint32, stream uintptr, args, extra *unsafe.Pointer,
) int32

const (
	cudaOutOfMemory = 2
	cudaStubLibrary = 34
	cudaNoDevice    = 100

	cudaIsIntegrated = 18
	// cudaSleepingEvent keeps the wait for a GPU from taking a CPU, of which the job may have only one.
	cudaSleepingEvent = 1
)

var cudaMismatch = meaning{results.Fail, results.ReasonDriver, "the driver and its library do not match; drain the node and reboot it"}

var cudaMeanings = map[int32]meaning{
	1: ownFault, 200: ownFault, 209: ownFault, 218: ownFault, 222: ownFault, 223: ownFault, 500: ownFault, 801: ownFault,

	cudaOutOfMemory: taken,
	46:              taken,
	214:             {results.Fail, results.ReasonECC, "drain the node and reset the GPU"},
	220:             {results.Fail, results.ReasonLink, "drain the node, and reset its GPUs"},
	221:             {results.Unknown, results.ReasonAgent, "install the driver's libnvidia-ptxjitcompiler"},
	802:             {results.Fail, results.ReasonLink, "the NVSwitch fabric is not ready; look at nvidia-fabricmanager on that node"},
	803:             cudaMismatch,
	804:             cudaMismatch,
}

func (c *cuda) explain(call string, code int32) error {
	var name *byte
	c.ErrorName(code, &name)
	meanings := cudaMeanings
	if call == "cuInit" || call == "cuMemAllocHost" { // these take only the host's memory
		meanings = map[int32]meaning{code: cudaMeanings[code], cudaOutOfMemory: noRoom}
	}
	return explain(meanings, call, code, unix.BytePtrToString(name))
}

func findCUDA() (devices []kernel.Device, _ error) {
	api, err := load[cuda]("libcuda.so.1")
	if err != nil {
		return nil, err
	}
	switch code := api.Init(0); code {
	case 0:
	case cudaStubLibrary:
		return nil, errNoLibrary
	case cudaNoDevice:
		return nil, nil
	default:
		return nil, api.explain("cuInit", code)
	}
	c := calls{explain: api.explain}
	var count int32
	c.do("cuDeviceGetCount", func() int32 { return api.Count(&count) })
	for ordinal := range count {
		device := &cudaDevice{api: api, functions: map[kernel.Name]uintptr{}}
		var name, bus [256]byte
		var id [16]byte
		c.do("cuDeviceGet", func() int32 { return api.Device(&device.handle, ordinal) })
		c.do("cuDeviceGetName", func() int32 { return api.Name(&name[0], int32(len(name)), device.handle) })
		c.do("cuDeviceGetPCIBusId", func() int32 { return api.Bus(&bus[0], int32(len(bus)), device.handle) })
		c.do("cuDeviceGetUuid", func() int32 { return api.UUID(&id, device.handle) })
		device.identity = results.GPU{
			Bus:   strings.ToLower(unix.ByteSliceToString(bus[:])),
			UUID:  "GPU-" + formatUUID(id),
			Model: unix.ByteSliceToString(name[:]),
		}
		devices = append(devices, device)
	}
	if c.err != nil {
		return nil, c.err
	}
	return devices, nil
}

type cudaDevice struct {
	api        *cuda
	identity   results.GPU
	handle     int32
	context    uintptr
	functions  map[kernel.Name]uintptr
	start, end uintptr
}

func (d *cudaDevice) Identity() results.GPU { return d.identity }

// inContext does the work on one thread, since that is what a context is current on.
func (d *cudaDevice) inContext(work func(*calls)) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	c := calls{explain: d.api.explain}
	if d.context == 0 {
		c.do("cuDevicePrimaryCtxRetain", func() int32 { return d.api.Context(&d.context, d.handle) })
	}
	c.do("cuCtxSetCurrent", func() int32 { return d.api.Enter(d.context) })
	work(&c)
	return c.err
}

func (d *cudaDevice) Open() (usable uint64, err error) {
	var module uintptr
	var total uint64
	var isIntegrated int32
	err = d.inContext(func(c *calls) {
		c.do("cuModuleLoadData", func() int32 { return d.api.Module(&module, kernel.PTX) })
		for _, name := range kernel.Names() {
			var function uintptr
			c.do("cuModuleGetFunction", func() int32 { return d.api.Function(&function, module, string(name)) })
			d.functions[name] = function
		}
		c.do("cuEventCreate", func() int32 { return d.api.Event(&d.start, cudaSleepingEvent) })
		c.do("cuEventCreate", func() int32 { return d.api.Event(&d.end, cudaSleepingEvent) })
		c.do("cuMemGetInfo", func() int32 { return d.api.Memory(&usable, &total) })
		c.do("cuDeviceGetAttribute", func() int32 { return d.api.Attribute(&isIntegrated, cudaIsIntegrated, d.handle) })
	})
	if isIntegrated != 0 {
		usable = min(usable, mostHostMemory)
	}
	return usable, err
}

func (d *cudaDevice) Allocate(words int) (buffer kernel.Buffer, err error) {
	err = d.inContext(func(c *calls) {
		c.do("cuMemAlloc", func() int32 { return d.api.Allocate(&buffer, sizeOf(words)) })
	})
	return buffer, err
}

func (d *cudaDevice) AllocateOnHost(words int) ([]uint64, error) {
	var first *uint64
	err := d.inContext(func(c *calls) {
		defer preferMemoryNear(d.identity.Bus)()
		c.do("cuMemAllocHost", func() int32 { return d.api.AllocateHost(&first, sizeOf(words)) })
	})
	if err != nil {
		return nil, err
	}
	return unsafe.Slice(first, words), nil
}

// timed starts one piece of work on the GPU, and waits for its end.
func (d *cudaDevice) timed(name string, start func() int32) (time.Duration, error) {
	var milliseconds float32
	err := d.inContext(func(c *calls) {
		c.do("cuEventRecord", func() int32 { return d.api.Record(d.start, 0) })
		c.do(name, start)
		c.do("cuEventRecord", func() int32 { return d.api.Record(d.end, 0) })
		c.do(name, func() int32 { return d.api.Await(d.end) })
		c.do("cuEventElapsedTime", func() int32 { return d.api.Elapsed(&milliseconds, d.start, d.end) })
	})
	return time.Duration(float64(milliseconds) * float64(time.Millisecond)), err
}

func (d *cudaDevice) Write(to kernel.Buffer, from []uint64) (time.Duration, error) {
	return d.timed("cuMemcpyHtoD", func() int32 { return d.api.Write(to, &from[0], sizeOf(len(from)), 0) })
}

func (d *cudaDevice) Read(to []uint64, from kernel.Buffer) (time.Duration, error) {
	return d.timed("cuMemcpyDtoH", func() int32 { return d.api.Read(&to[0], from, sizeOf(len(to)), 0) })
}

func (d *cudaDevice) Run(launch kernel.Launch) (time.Duration, error) {
	const threadsInBlock = 256
	args := argumentsOf(&launch)
	return d.timed("cuLaunchKernel", func() int32 {
		return d.api.Launch(d.functions[launch.Name], kernel.Threads/threadsInBlock, 1, 1, threadsInBlock, 1, 1, 0, 0, &args[0], nil)
	})
}
