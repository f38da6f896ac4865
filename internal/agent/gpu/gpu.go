// Package gpu tests the GPUs of one node, from inside a job and without privileges. docs/gpus.md has the rules.
//
// Start at Test.Run. It reads the vendor's tool (nvidia.go, amd.go), has a child program run kernels on each GPU (load.go),
// reads the kernel's log (xid.go), and runs the site's own tests (allreduce.go, dcgmi.go). Each of those notes what it finds
// on the GPU's card, and verdict.go turns the cards into a result.
package gpu

import (
	"context"
	"os"
	"slices"
	"time"

	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

const (
	// UsualHold is the most time that a test takes on a healthy node, unless its settings ask for more.
	UsualHold = 15 * time.Second
	// usualLoad is how long the GPUs compute without a burn.
	usualLoad = 3 * time.Second
	// ProgramSuffix turns the path of any copy of hpcanary into that of the program which runs the kernels.
	ProgramSuffix = "-gpu"
)

// Test holds the settings of a test.
type Test struct {
	// Count is how many GPUs the job must see. Zero leaves that to the batch system.
	Count int           `json:"count,omitempty"`
	Burn  time.Duration `json:"burn_ns,omitempty"`
	// AllReduce is a shell line that starts all_reduce_perf, and DCGMI is a level of dcgmi diag.
	// One that is not set runs if it is on PATH, for as long as UsualHold allows.
	AllReduce string `json:"all_reduce,omitempty"`
	DCGMI     int    `json:"dcgmi,omitempty"`
	Ignore    []Part `json:"ignore,omitempty"`
}

// Job is what a test knows of the job that it runs in.
type Job struct {
	Token string
	// Asked is how many GPUs it asked for on this node, or 0.
	Asked int
	// Limit is the time after which the driver or a tool counts as hung.
	Limit time.Duration
	// Lock is handed to every program that calls the driver.
	Lock *os.File
}

// Part is something that a test covers if the node lets it, and that a site may have it ignore.
type Part string

const (
	partECC       Part = "ecc"
	partRemapping Part = "remapping"
	partClocks    Part = "clocks"
	partLinks     Part = "links"
	partPCIe      Part = "pcie"
	partFabric    Part = "fabric"
	partXid       Part = "xid"
	partAllReduce Part = "all_reduce"
	partDCGMI     Part = "dcgmi"
)

// Parts lists them all.
func Parts() []Part {
	return []Part{partECC, partRemapping, partClocks, partLinks, partPCIe, partFabric, partXid, partAllReduce, partDCGMI}
}

// Longest is the most time that Run takes, whatever hangs.
func (t Test) Longest(limit time.Duration) time.Duration {
	longest := limit + t.Burn
	if t.AllReduce != "" {
		longest += limit
	}
	if t.DCGMI > 0 {
		longest += dcgmiLimit(t.DCGMI)
	}
	return longest + process.GentleStop
}

// Hold is about the most time that Run takes on a healthy node.
func (t Test) Hold(limit time.Duration) time.Duration {
	return UsualHold + t.Longest(limit) - Test{}.Longest(limit)
}

// run is a test under way. One goroutine uses it.
type run struct {
	Test
	Job
	clock *process.Clock
	// tool is nil if the node has none that can be read.
	tool vendorTool
	bus  pciBus
	// given is how many GPUs the batch system has given the job here, or 0 if that is not known.
	given int

	cards []*card
	// problems are those of no one GPU.
	problems []problem
	// gaps are what was not covered, beside the parts that the cards lack.
	gaps []string
	// proven counts the GPUs, or instances of one, that gave every answer rightly.
	proven     int
	hasReadLog bool
	// isStuck means that something has hung, so that nothing more may be started.
	isStuck bool
	result  results.Result
}

// Run returns the node's result. It returns in time even if the driver hangs.
func (t Test) Run(ctx context.Context, job Job) results.Result {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r := &run{Test: t, Job: job, clock: process.StartClock(ctx), bus: readPCIBus(), given: givenGPUs(job.Asked)}
	limited, cancel := process.WithRunTime(ctx, job.Limit+t.Burn)
	defer cancel()

	r.timed(results.PhaseGPUHealth, func() { r.survey(limited) })
	if !r.hasDeadGPU() && len(r.problems) == 0 {
		r.runKernels(limited)
	}
	r.timed(results.PhaseGPUHealth, func() { r.readTheRest(limited) })
	if r.isSound() {
		r.runDCGMI(ctx)
	}
	if r.isSound() {
		r.runAllReduce(ctx)
	}
	return r.verdict()
}

func (r *run) elapsed() time.Duration {
	ran, _ := r.clock.Read()
	return ran
}

// spareTime is what is left of UsualHold, less the time that a program may take to stop.
func (r *run) spareTime() time.Duration { return UsualHold + r.Burn - r.elapsed() - process.GentleStop }

// timed adds the work's time to a phase of the result.
func (r *run) timed(phase string, work func()) {
	started := r.elapsed()
	work()
	r.addTime(phase, r.elapsed()-started)
}

func (r *run) addTime(phase string, took time.Duration) {
	soFar, _ := r.result.Phases.Get(phase)
	r.result.Phases.Set(phase, units.Measured(soFar+took.Seconds()))
}

func (r *run) ignores(part Part) bool { return slices.Contains(r.Ignore, part) }

// call runs a program that calls the driver, and notes it if that hangs. It reports false if the program did not run to its end.
func (r *run) call(ctx context.Context, phase string, command process.Command) (process.Output, bool) {
	if r.isStuck {
		return process.Output{}, false
	}
	ctx, cancel := process.WithRunTime(ctx, r.Limit)
	defer cancel()
	command.Lock = r.Lock
	output, err := process.Run(ctx, command)
	if err != nil && ctx.Err() != nil {
		r.noteHang(nil, phase, nameOf(command))
	}
	return output, err == nil
}
