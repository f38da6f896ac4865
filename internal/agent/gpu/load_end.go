package gpu

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"syscall"
	"time"

	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

// judgeEnd explains every GPU that has neither passed nor failed.
func (l *load) judgeEnd(wasKilled bool, spared int) {
	unfinished := slices.DeleteFunc(slices.Clone(l.workers), func(one *worker) bool { return one.isOver })
	switch {
	case l.isStuck:
	case wasKilled:
		l.judgeHang(unfinished)
	case l.program.err != nil:
		l.judgeStart(l.program.err)
	case l.api == "" || len(unfinished) > 0:
		l.judgeCrash(unfinished)
	case len(l.problems) == 0:
		l.result.Notes.Set(results.NoteGPUAPI, l.api)
		l.countWorkers(spared)
	}
}

// judgeHang names the GPU that has been silent longest, with any that fell silent at about that time.
func (l *load) judgeHang(unfinished []*worker) {
	busy := slices.DeleteFunc(unfinished, func(one *worker) bool { return one.phase == "" })
	if len(busy) == 0 {
		l.noteHang(nil, results.PhaseGPUOpen, "the GPUs' driver")
		return
	}
	first := slices.MinFunc(busy, func(a, b *worker) int { return cmp.Compare(a.heardAt, b.heardAt) })
	for _, one := range busy {
		if one.heardAt-first.heardAt < time.Second {
			l.noteHang(one.card, one.phase, "a call to its driver")
		}
	}
}

func (l *load) judgeStart(err error) {
	if _, statErr := os.Stat(programPath()); !errors.Is(statErr, fs.ErrNotExist) {
		l.noteNotStarted(err.Error())
		return
	}
	const fix = "install it in the same folder as hpcanary, on the prober and wherever the agent is installed"
	l.note(nil, obstacle(results.PhaseGPUOpen, "no kernel was run, since hpcanary-gpu is not beside the agent", fix))
}

func (r *run) noteNotStarted(why string) {
	what := "no kernel was run, since hpcanary-gpu did not start: " + why
	const fix = "it must be built for that node, with CGO_ENABLED=0"
	r.note(nil, obstacle(results.PhaseGPUOpen, what, fix))
}

// crashInLibrary matches how Go's runtime reports a signal in a library's code, and not in its own.
var crashInLibrary = regexp.MustCompile(`(?m)^SIG(SEGV|BUS|ABRT|ILL|FPE): |signal arrived during cgo execution`)

func (l *load) judgeCrash(unfinished []*worker) {
	output := l.program.output
	found := problem{status: results.Unknown, reason: results.ReasonAgent, phase: results.PhaseGPUOpen}
	if len(unfinished) > 0 {
		found.phase = cmp.Or(unfinished[0].phase, found.phase)
	}
	switch {
	case crashInLibrary.MatchString(output.Stderr):
		found = problem{status: results.Fail, reason: results.ReasonDriver, phase: found.phase, next: doReboot}
		found.what = "the GPUs' driver crashed the program that called it: " + plaintext.Cut(output.Complaint(), 120)
	case output.Code == 128+int(syscall.SIGKILL):
		found.what = "hpcanary-gpu was killed, most likely for its use of memory"
		found.next = "ask for more memory in the check's args"
	default:
		found.what = "hpcanary-gpu ended without its proof: " + output.Complaint()
	}
	l.note(nil, found)
}

// countWorkers notes it if the kernels could reach too few GPUs.
func (l *load) countWorkers(spared int) {
	hasSplitGPU := slices.ContainsFunc(l.cards, func(one *card) bool { return one.isSplit })
	reached := len(l.workers) + spared
	switch {
	case reached == 0 && l.api == "OpenCL" && (len(l.cards) > 0 || len(l.bus.gpus()) > 0):
		const fix = "install the vendor's OpenCL driver on the node, or load it in the cluster's setup line"
		what := "no kernel was run, since OpenCL offers no GPU"
		l.note(nil, obstacle(results.PhaseGPUOpen, what, fix))
	case reached == 0 && l.given > 0 && len(l.cards) > 0:
		l.note(nil, failure(results.ReasonDriver, "", l.api+" offers the job none of the GPUs that the driver lists", doReboot))
	case reached == 0:
		l.noteNoGPU(l.api + " offers the job no GPU")
	case reached < l.expected() && !hasSplitGPU: // CUDA shows a process only one instance
		l.noteUnreached(fmt.Sprintf("%s offers the job %d of its %d GPUs", l.api, reached, l.expected()))
	}
}

// noteUnreached names the GPUs that the kernels could not reach, if the job should have had all that the driver lists.
func (l *load) noteUnreached(what string) {
	if l.tool == nil {
		l.noteTooFew(what)
		return
	}
	if l.given > 0 && l.given < l.expected() {
		l.note(nil, failure(results.ReasonMissing, "", what, "look at the batch system's count of this node's GPUs, and at the check's"))
		return
	}
	if len(l.cards) != l.expected() {
		l.note(nil, failure(results.ReasonMissing, "", what, doReset))
		return
	}
	for _, one := range l.cards {
		if !one.isLoaded && !one.isInUse {
			l.note(one, failure(results.ReasonMissing, "", "the driver lists it, but "+what, doReset))
		}
	}
}
