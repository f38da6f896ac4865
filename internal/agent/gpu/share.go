package gpu

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

// A job may have only a share of its node's GPUs. This file says which are its own, and whether it sees as many as it should.

// visibleDevices reads the variable by which a batch system or a prologue names the job's GPUs.
func visibleDevices() (count int, isSet bool) {
	for _, variable := range []string{"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"} {
		list, isSet := os.LookupEnv(variable)
		if list == "NoDevFiles" || list == "-1" {
			return 0, true
		}
		if isSet {
			return len(strings.FieldsFunc(list, func(r rune) bool { return r == ',' })), true
		}
	}
	return 0, false
}

// givenGPUs prefers Slurm's own count, which also holds for a job that asked for a total.
func givenGPUs(asked int) int {
	bySlurm, _ := strconv.Atoi(os.Getenv("SLURM_GPUS_ON_NODE"))
	visible, _ := visibleDevices()
	return cmp.Or(bySlurm, asked, visible)
}

// expected is 0 if nothing says how many GPUs the job must see.
func (r *run) expected() int { return cmp.Or(r.Count, r.given) }

// listed counts the GPUs that the driver has. A batch system hands out each instance of a split GPU as a GPU.
func (r *run) listed() (count int) {
	for _, one := range r.cards {
		switch {
		case one.isLost:
		case one.isSplit:
			count += max(one.instances, 1)
		default:
			count++
		}
	}
	return count
}

// isConfined reports whether every GPU that the job can compute on is surely its own.
func (r *run) isConfined() bool {
	visible, _ := visibleDevices()
	return visible > 0 || (r.given > 0 && r.listed() <= r.given)
}

// hasWholeNode reports whether the kernels ran on every GPU that the node is known to have.
func (r *run) hasWholeNode() bool {
	isIdle := func(one *card) bool { return !one.isLoaded }
	return len(r.bus.gpus()) <= len(r.cards) && !slices.ContainsFunc(r.cards, isIdle)
}

// countListed notes it if the vendor's tool lists too few GPUs.
func (r *run) countListed() {
	if r.hasLostAGPU() || len(r.problems) > 0 {
		return
	}
	if r.listed() == 0 {
		r.noteNoGPU("the driver lists no GPU")
		return
	}
	if r.listed() < r.expected() {
		r.noteTooFew(fmt.Sprintf("the driver lists %d of %d GPUs", r.listed(), r.expected()))
	}
}

// noteNoGPU blames the node only if the job should have had a GPU.
func (r *run) noteNoGPU(what string) {
	_, isHidden := visibleDevices()
	mayBeKeptFromThem := r.given == 0 && (isHidden || len(r.bus.gpus()) > 0)
	if r.expected() > 0 && !mayBeKeptFromThem {
		r.noteTooFew(what + ", and the job should have " + plaintext.Plural(r.expected(), "GPU"))
		return
	}
	const fix = "give the check a queue of GPU nodes, and any args with which this site's jobs ask for GPUs"
	r.note(nil, obstacle(results.PhaseGPUHealth, what, fix))
}

// noteTooFew names the missing GPUs if they are still on the bus. Otherwise the prober does, from what it has seen before.
func (r *run) noteTooFew(what string) {
	unlisted := slices.DeleteFunc(r.bus.gpus(), func(bus string) bool { return r.findCard(bus) != nil })
	if len(unlisted) == 0 || len(unlisted) != r.expected()-r.listed() {
		r.note(nil, failure(results.ReasonMissing, "", what, doReseat))
		return
	}
	for _, bus := range unlisted {
		r.noteLost(bus, "it is on the bus, but "+what)
	}
}
