package gpu

import (
	"context"
	"fmt"
	"os/exec"

	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

// vendorTool reads the health of one vendor's GPUs, and notes it on the run's cards.
type vendorTool interface {
	// list makes a card for each GPU. It reports false if the tool cannot be read, which says nothing of the GPUs.
	list(ctx context.Context) bool
	// sample reads what changes under load.
	sample(ctx context.Context)
	// finish reads the rest, once the load has had its chance to provoke a fault.
	finish(ctx context.Context)
}

// survey has the vendor's tool list the GPUs. One image may serve nodes of both vendors, and so have both tools.
func (r *run) survey(ctx context.Context) {
	var tools []vendorTool
	if path := findProgram("nvidia-smi"); path != "" {
		tools = append(tools, newNVIDIA(r, path))
	}
	if path := findProgram("amd-smi", "/opt/rocm/bin/amd-smi"); path != "" {
		tools = append(tools, &amd{run: r, path: path})
	}
	for _, tool := range tools {
		if tool.list(ctx) {
			r.tool = tool
			r.countListed()
			return
		}
	}
	if len(r.gaps) == 0 {
		r.gaps = append(r.gaps, "health, for lack of nvidia-smi or amd-smi")
	}
}

func findProgram(names ...string) string {
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}

func (r *run) readTheRest(ctx context.Context) {
	if r.tool != nil && !r.hasDeadGPU() && len(r.cards) > 0 {
		r.tool.finish(ctx)
	}
	if !r.bus.hasOnlyAMD() {
		r.readXids(ctx)
	}
}

// judgeECC takes the errors since the driver was loaded.
func (r *run) judgeECC(on *card, uncorrected, corrected float64) {
	const flood = 20e6
	on.covered[partECC] = true
	if uncorrected > 0 {
		count := plaintext.Plural(int(uncorrected), "uncorrected ECC error")
		r.note(on, failure(results.ReasonECC, partECC, count, doReset+"; replace it if they return"))
	}
	if corrected > flood {
		r.note(on, flaw(results.ReasonECC, partECC, fmt.Sprintf("%.0f corrected ECC errors", corrected), "plan to replace the GPU"))
	}
}

// noteWidth leaves the judgement to the prober, which knows the GPU's peers. OfGPU is 0 if it is not known.
func (r *run) noteWidth(on *card, lanes, ofGPU float64) {
	if r.ignores(partPCIe) {
		return
	}
	on.covered[partPCIe] = true
	on.keepMost(results.ValuePCIeWidth, lanes)
	if most := widestLink(on.Bus, ofGPU); most > 0 {
		on.Values.Set(results.ValuePCIeMaxWidth, most)
	}
}

// countClockReading takes the last reading as one under load. A GPU fails on two slowed ones in a row, since one can be a blip.
func (r *run) countClockReading(on *card) {
	if !on.isLoaded || !on.covered[partClocks] {
		return
	}
	on.readings++
	on.slowReadings++
	if on.slowedBy == "" {
		on.slowReadings = 0
	}
	if on.slowReadings < 2 {
		return
	}
	what := "its clocks are slowed under load by " + on.slowedBy
	if degrees, isKnown := on.Values.Get(results.ValueTemperature); isKnown {
		what += fmt.Sprintf(", at %.0f C", degrees)
	}
	found := failure(results.ReasonThrottled, partClocks, what, "drain the node, and check its cooling and its power supplies")
	found.phase = results.PhaseGPUCompute
	r.note(on, found)
}
