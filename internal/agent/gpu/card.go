package gpu

import (
	"path/filepath"
	"slices"

	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// card is what is known of one GPU.
type card struct {
	results.GPU
	// index is the number that the vendor's tool gives it.
	index    int
	problems []problem
	// covered holds the parts that had a value. A part without one is neither a pass nor a fault.
	covered map[Part]bool

	isLost, needsReset bool
	// isInUse means that something held its memory before the test began.
	isInUse bool
	// isSplit means that MIG is on, and instances counts the parts that the job sees.
	isSplit   bool
	instances int
	// isLoaded means that the kernels were started on it, and isProven that they gave every answer rightly.
	isLoaded, isProven bool

	// slowedBy is why its clocks were slowed at the last reading, if they were.
	slowedBy string
	// readings counts those of its clocks under load, and slowReadings those in a row that were slowed.
	readings, slowReadings int
}

// problem is something wrong, with what to do about it.
type problem struct {
	status results.Status
	reason results.Reason
	phase  string
	// part is empty for what cannot be ignored.
	part       Part
	what, next string
}

// The next actions.
const (
	doReset      = "drain the node and reset the GPU"
	doLoadDriver = "drain the node and load its driver"
	doReboot     = "drain the node and reboot it"
	doReseat     = "drain the node and power-cycle it, and have the GPU reseated or replaced if it stays away"
	doReplace    = "drain the node and have the GPU replaced"
	doRelink     = "drain the node and reset its GPUs; if the link stays down, have the board looked at"
)

// failure is a problem that the vendor's tool or the kernel's log shows.
func failure(reason results.Reason, part Part, what, next string) problem {
	return problem{status: results.Fail, reason: reason, phase: results.PhaseGPUHealth, part: part, what: what, next: next}
}

// flaw is a failure that does not stop users yet.
func flaw(reason results.Reason, part Part, what, next string) problem {
	found := failure(reason, part, what, next)
	found.status = results.Warn
	return found
}

// obstacle is a problem of our own set-up, which says nothing of the GPUs.
func obstacle(phase, what, fix string) problem {
	return problem{status: results.Unknown, reason: results.ReasonAgent, phase: phase, what: what, next: fix}
}

func problemOf(finding results.Finding) problem {
	return problem{status: finding.Status, reason: finding.Reason, phase: finding.Phase, what: finding.Message}
}

// note keeps one problem of each kind, since a GPU is read again and again. A nil card stands for the node.
func (r *run) note(on *card, found problem) {
	list := &r.problems
	if on != nil {
		list = &on.problems
	}
	isKnown := slices.ContainsFunc(*list, func(known problem) bool {
		return known.status == found.status && known.reason == found.reason && known.part == found.part && known.next == found.next
	})
	if !isKnown && !r.ignores(found.part) {
		*list = append(*list, found)
	}
}

func (r *run) noteLost(bus, how string) {
	lost := r.cardAt(bus)
	lost.isLost = true
	r.note(lost, failure(results.ReasonMissing, "", how, doReseat))
}

func (r *run) noteHang(on *card, phase, what string) {
	r.isStuck = true
	message := what + " had not returned within the timeout of " + units.FormatDuration(r.Limit)
	r.note(on, problem{status: results.Fail, reason: results.ReasonHung, phase: phase, what: message, next: doReboot})
}

func nameOf(command process.Command) string { return filepath.Base(command.Path) }

// findCard returns nil for a bus id that no card has.
func (r *run) findCard(bus string) *card {
	at := slices.IndexFunc(r.cards, func(known *card) bool { return known.Bus == bus })
	if at < 0 || bus == "" {
		return nil
	}
	return r.cards[at]
}

// cardAt adds a card if it must.
func (r *run) cardAt(bus string) *card {
	found := r.findCard(bus)
	if found == nil {
		found = &card{GPU: results.GPU{Bus: bus}, index: -1, covered: map[Part]bool{}}
		r.cards = append(r.cards, found)
	}
	return found
}

// cardNumbered returns nil for an index that the vendor's tool has not given.
func (r *run) cardNumbered(index int) *card {
	at := slices.IndexFunc(r.cards, func(known *card) bool { return known.index == index })
	if at < 0 || index < 0 {
		return nil
	}
	return r.cards[at]
}

// keepMost is for a value that may dip while the GPU is idle.
func (c *card) keepMost(name string, value float64) {
	if known, has := c.Values.Get(name); !has || value > known {
		c.Values.Set(name, value)
	}
}

func hasFailure(problems []problem) bool {
	return slices.ContainsFunc(problems, func(found problem) bool { return found.status == results.Fail })
}

func (r *run) hasFailed() bool {
	return hasFailure(r.problems) || slices.ContainsFunc(r.cards, func(one *card) bool { return hasFailure(one.problems) })
}

// hasDeadGPU is true where more calls could only hang the driver.
func (r *run) hasDeadGPU() bool {
	return slices.ContainsFunc(r.cards, func(one *card) bool { return one.isLost || one.needsReset })
}

func (r *run) hasLostAGPU() bool {
	return slices.ContainsFunc(r.cards, func(one *card) bool { return one.isLost })
}

// isSound reports whether the GPUs have computed, and nothing stands against them so far.
func (r *run) isSound() bool { return r.proven > 0 && len(r.problems) == 0 && !r.hasFailed() }
