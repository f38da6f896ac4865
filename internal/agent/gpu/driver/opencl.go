package driver

import (
	"fmt"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"hpcanary/internal/agent/gpu/kernel"
	"hpcanary/results"
)

// openCL is the part of OpenCL 1.2 that is used.
type openCL struct {
	Platforms func(most uint32, platforms *uintptr, count *uint32) int32                                `c:"clGetPlatformIDs"`
	Devices   func(platform uintptr, kind uint64, most uint32, devices *uintptr, count *uint32) int32   `c:"clGetDeviceIDs"`
	Info      func(device uintptr, name uint32, size uint64, value unsafe.Pointer, used *uint64) int32  `c:"clGetDeviceInfo"`
	Context   func(_ uintptr, count uint32, devices *uintptr, _, _ uintptr, code *int32) uintptr        `c:"clCreateContext"`
	Queue     func(context, device uintptr, properties uint64, code *int32) uintptr                     `c:"clCreateCommandQueue"`
	Program   func(context uintptr, count uint32, source **byte, _ uintptr, code *int32) uintptr        `c:"clCreateProgramWithSource"`
	Build     func(program uintptr, count uint32, devices *uintptr, options string, _, _ uintptr) int32 `c:"clBuildProgram"`
	Kernel    func(program uintptr, name string, code *int32) uintptr                                   `c:"clCreateKernel"`
	Buffer    func(context uintptr, flags, size uint64, _ uintptr, code *int32) kernel.Buffer           `c:"clCreateBuffer"`
	Argument  func(function uintptr, index uint32, size uint64, value unsafe.Pointer) int32             `c:"clSetKernelArg"`
	Await     func(count uint32, events *uintptr) int32                                                 `c:"clWaitForEvents"`
	Time      func(event uintptr, name uint32, size uint64, nanoseconds, used *uint64) int32            `c:"clGetEventProfilingInfo"`
	Release   func(event uintptr) int32                                                                 `c:"clReleaseEvent"`

	Write  clCopy   `c:"clEnqueueWriteBuffer"`
	Read   clCopy   `c:"clEnqueueReadBuffer"`
	Map    clMap    `c:"clEnqueueMapBuffer"`
	Launch clLaunch `c:"clEnqueueNDRangeKernel"`
}

type (
	clCopy   func(queue uintptr, buffer kernel.Buffer, waits uint32, offset, size uint64, host *uint64, _ uint32, _, event *uintptr) int32
	clLaunch func(queue, function uintptr, dimensions uint32, offset, threads, inGroup *uint64, _ uint32, _, event *uintptr) int32
	clMap    func(
		queue uintptr, buffer kernel.Buffer, waits uint32, flags, offset, size uint64, _ uint32, _, event *uintptr, code *int32,
	) *uint64
)

const (
	clCPU = 1 << 1
	clGPU = 1 << 2

	clDeviceType    = 0x1000
	clMemorySize    = 0x101F
	clDeviceName    = 0x102B
	clSharesMemory  = 0x1035
	clDeviceUUID    = 0x106A
	clAMDTopology   = 0x4037
	clAMDBoardName  = 0x4038
	clPCIBusInfo    = 0x410F
	clStarted       = 0x1282
	clEnded         = 0x1283
	clProfiling     = 1 << 1
	clReadAndWrite  = 1 << 0
	clInHostMemory  = 1 << 4
	clMapBothWays   = 3
	mostOpenCLItems = 128
)

var openCLMeanings = map[int32]meaning{-2: taken, -3: ownFault, -4: taken, -6: noRoom, -11: ownFault, -61: ownFault}

func explainOpenCL(call string, code int32) error { return explain(openCLMeanings, call, code, "") }

// findOpenCL takes the platform with the most GPUs, since two may offer the same ones. It never takes a CPU for one.
func findOpenCL() (most []kernel.Device, _ error) {
	api, err := load[openCL]("libOpenCL.so.1", "/opt/rocm/lib/libOpenCL.so.1")
	if err != nil {
		return nil, err
	}
	// Both calls fail where there is nothing to list, and leave the count at 0.
	var platforms, handles [mostOpenCLItems]uintptr
	var platformCount uint32
	api.Platforms(mostOpenCLItems, &platforms[0], &platformCount)
	if platformCount == 0 {
		return nil, errNoLibrary
	}
	for _, platform := range platforms[:min(platformCount, mostOpenCLItems)] {
		var count uint32
		api.Devices(platform, clGPU, mostOpenCLItems, &handles[0], &count)
		var devices []kernel.Device
		for _, handle := range handles[:min(count, mostOpenCLItems)] {
			device := &clDevice{api: api, handle: handle, functions: map[kernel.Name]uintptr{}}
			if kind, _ := info[uint64](device, clDeviceType); kind&clCPU == 0 {
				devices = append(devices, device)
			}
		}
		if len(devices) > len(most) {
			most = devices
		}
	}
	return most, nil
}

type clDevice struct {
	api                    *openCL
	handle, context, queue uintptr
	functions              map[kernel.Name]uintptr
}

// info reports false for what the driver does not know.
func info[T any](d *clDevice, name uint32) (value T, isKnown bool) {
	code := d.api.Info(d.handle, name, uint64(unsafe.Sizeof(value)), unsafe.Pointer(&value), nil)
	return value, code == 0
}

func (d *clDevice) Identity() (identity results.GPU) {
	name, hasBoardName := info[[256]byte](d, clAMDBoardName)
	if !hasBoardName || name[0] == 0 {
		name, _ = info[[256]byte](d, clDeviceName)
	}
	identity.Model = unix.ByteSliceToString(name[:])
	if id, isKnown := info[[16]byte](d, clDeviceUUID); isKnown {
		identity.UUID = formatUUID(id)
	}
	const busFormat = "%04x:%02x:%02x.%x"
	if address, isKnown := info[[4]uint32](d, clPCIBusInfo); isKnown {
		identity.Bus = fmt.Sprintf(busFormat, address[0], address[1], address[2], address[3])
	} else if topology, isKnown := info[[24]byte](d, clAMDTopology); isKnown {
		identity.Bus = fmt.Sprintf(busFormat, 0, topology[21], topology[22], topology[23])
	}
	return identity
}

// create makes a call that returns what it has made, and gives its code through a pointer.
func create[T any](c *calls, name string, call func(code *int32) T) (made T) {
	c.do(name, func() (code int32) {
		made = call(&code)
		return code
	})
	return made
}

func (d *clDevice) Open() (usable uint64, _ error) {
	source, err := unix.BytePtrFromString(kernel.Source)
	c := &calls{explain: explainOpenCL, err: err}
	d.context = create(c, "clCreateContext", func(code *int32) uintptr { return d.api.Context(0, 1, &d.handle, 0, 0, code) })
	d.queue = create(c, "clCreateCommandQueue", func(code *int32) uintptr { return d.api.Queue(d.context, d.handle, clProfiling, code) })
	program := create(c, "clCreateProgramWithSource", func(code *int32) uintptr { return d.api.Program(d.context, 1, &source, 0, code) })
	c.do("clBuildProgram", func() int32 { return d.api.Build(program, 1, &d.handle, "", 0, 0) })
	for _, name := range kernel.Names() {
		d.functions[name] = create(c, "clCreateKernel", func(code *int32) uintptr { return d.api.Kernel(program, string(name), code) })
	}
	usable, _ = info[uint64](d, clMemorySize)
	if sharesMemory, _ := info[uint32](d, clSharesMemory); sharesMemory != 0 {
		usable = min(usable, mostHostMemory)
	}
	return usable, c.err
}

func (d *clDevice) buffer(c *calls, flags uint64, words int) kernel.Buffer {
	return create(c, "clCreateBuffer", func(code *int32) kernel.Buffer { return d.api.Buffer(d.context, flags, sizeOf(words), 0, code) })
}

func (d *clDevice) Allocate(words int) (kernel.Buffer, error) {
	c := &calls{explain: explainOpenCL}
	buffer := d.buffer(c, clReadAndWrite, words)
	return buffer, c.err
}

func (d *clDevice) AllocateOnHost(words int) ([]uint64, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer preferMemoryNear(d.Identity().Bus)()
	c := &calls{explain: explainOpenCL}
	buffer := d.buffer(c, clReadAndWrite|clInHostMemory, words)
	first := create(c, "clEnqueueMapBuffer", func(code *int32) *uint64 {
		return d.api.Map(d.queue, buffer, 1, clMapBothWays, 0, sizeOf(words), 0, nil, nil, code)
	})
	if c.err != nil {
		return nil, c.err
	}
	return unsafe.Slice(first, words), nil
}

// timed starts one piece of work on the GPU, and waits for its end.
func (d *clDevice) timed(c *calls, name string, start func(event *uintptr) int32) (time.Duration, error) {
	var event uintptr
	var started, ended uint64
	c.do(name, func() int32 { return start(&event) })
	c.do(name, func() int32 { return d.api.Await(1, &event) })
	c.do("clGetEventProfilingInfo", func() int32 { return d.api.Time(event, clStarted, 8, &started, nil) })
	c.do("clGetEventProfilingInfo", func() int32 { return d.api.Time(event, clEnded, 8, &ended, nil) })
	c.do("clReleaseEvent", func() int32 { return d.api.Release(event) })
	return time.Duration(ended - started), c.err
}

func (d *clDevice) Write(to kernel.Buffer, from []uint64) (time.Duration, error) {
	return d.timed(&calls{explain: explainOpenCL}, "clEnqueueWriteBuffer", func(event *uintptr) int32 {
		return d.api.Write(d.queue, to, 0, 0, sizeOf(len(from)), &from[0], 0, nil, event)
	})
}

func (d *clDevice) Read(to []uint64, from kernel.Buffer) (time.Duration, error) {
	return d.timed(&calls{explain: explainOpenCL}, "clEnqueueReadBuffer", func(event *uintptr) int32 {
		return d.api.Read(d.queue, from, 0, 0, sizeOf(len(to)), &to[0], 0, nil, event)
	})
}

func (d *clDevice) Run(launch kernel.Launch) (time.Duration, error) {
	c := &calls{explain: explainOpenCL}
	function := d.functions[launch.Name]
	for i, argument := range argumentsOf(&launch) {
		c.do("clSetKernelArg", func() int32 { return d.api.Argument(function, uint32(i), argumentSizes[i], argument) })
	}
	threads := uint64(kernel.Threads)
	return d.timed(c, "clEnqueueNDRangeKernel", func(event *uintptr) int32 {
		return d.api.Launch(d.queue, function, 1, nil, &threads, nil, 0, nil, event)
	})
}
