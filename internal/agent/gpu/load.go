package gpu

import (
	"cmp"
	"context"
	"slices"
	"time"

	"hpcanary/internal/agent/gpu/kernel"
	"hpcanary/results"
)

// load follows the program that runs the kernels, and reads the GPUs' health while they compute.
type load struct {
	*run
	program *program
	// api is empty until the program has said which GPUs it has found. Those are the workers.
	api     string
	workers []*worker
	// phase is the latest that any worker has begun, and phaseBegan is when the first of them did.
	phase      string
	phaseBegan time.Duration

	// loadBegan is zero until every worker computes.
	loadBegan, nextReading time.Duration
	readings               int
	isStopped              bool
}

// worker is a GPU, or an instance of one, that the program runs kernels on.
type worker struct {
	*card
	// phase is empty while it waits for the others, and once it has ended.
	phase   string
	heardAt time.Duration
	isOver  bool
}

func (r *run) runKernels(ctx context.Context) {
	_, isNVIDIA := r.tool.(*nvidia)
	order := kernel.Order{Token: r.Token, IsBurn: r.Burn > 0, NoCUDA: !isNVIDIA && (r.tool != nil || r.bus.hasOnlyAMD())}
	for _, one := range r.cards {
		if one.isInUse && !r.isConfined() {
			order.Spared = append(order.Spared, one.Bus)
		}
	}
	if len(order.Spared) > 0 && len(order.Spared) == len(r.cards) {
		r.note(nil, problem{status: results.Unknown, reason: results.ReasonBusy, what: "other work is using every GPU, so none was tested"})
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	started, err := startProgram(ctx, order, r.Lock)
	if err != nil {
		r.noteNotStarted(err.Error())
		return
	}
	defer started.stopLoad()

	l := &load{run: r, program: started, phase: results.PhaseGPUOpen, phaseBegan: r.elapsed()}
	l.follow(ctx, cancel)
	l.beginPhase("")
	l.judgeEnd(ctx.Err() != nil, len(order.Spared))
}

// follow returns once the program has ended. It kills one in which a GPU has hung.
func (l *load) follow(ctx context.Context, kill func()) {
	ticks := time.NewTicker(50 * time.Millisecond)
	defer ticks.Stop()
	for {
		select {
		case event, isOpen := <-l.program.events:
			if !isOpen {
				return
			}
			l.take(event)
		case <-ticks.C:
			if len(l.program.events) > 0 {
				continue
			}
			hasNotOpened := l.api == "" && l.elapsed() > l.Limit
			if l.isStuck || hasNotOpened || slices.ContainsFunc(l.workers, l.isSilent) {
				kill()
			} else if !l.isStopped {
				l.steer(ctx)
			}
		}
	}
}

func (l *load) isSilent(one *worker) bool {
	return one.phase != "" && l.elapsed()-one.heardAt > l.Limit
}

// steer takes a reading when one is due, and stops the load once it has lasted long enough or has shown a fault.
func (l *load) steer(ctx context.Context) {
	isNotComputing := func(one *worker) bool { return !one.isOver && one.phase != results.PhaseGPUCompute }
	if len(l.workers) == 0 || slices.ContainsFunc(l.workers, isNotComputing) {
		return
	}
	length := cmp.Or(l.Burn, usualLoad)
	pause := min(length/4, 5*time.Second)
	if l.loadBegan == 0 {
		l.loadBegan = l.elapsed()
		l.nextReading = l.loadBegan + pause
	}
	if l.tool != nil && l.elapsed() >= l.nextReading {
		l.tool.sample(ctx)
		for _, one := range l.cards {
			l.countClockReading(one)
		}
		l.readings++
		l.nextReading = l.elapsed() + pause
	}
	if l.isEnough(length) {
		l.isStopped = true
		l.program.stopLoad()
	}
}

// isEnough waits for the two readings that a slowed clock needs. On a node that was slow to start, it settles for less.
func (l *load) isEnough(length time.Duration) bool {
	isReadEnough := l.tool == nil || l.readings >= 2
	isInDoubt := slices.ContainsFunc(l.cards, func(one *card) bool { return one.slowReadings > 0 })
	switch {
	case l.hasDeadGPU():
		return true
	case !isReadEnough:
		return l.Burn == 0 && l.spareTime() <= 0 && !isInDoubt
	}
	return l.hasFailed() || l.elapsed()-l.loadBegan >= length || l.spareTime() <= 0 && l.Burn == 0
}

func (l *load) take(event kernel.Event) {
	if event.GPU == 0 {
		l.takeFirst(event)
		return
	}
	if event.GPU < 0 || event.GPU > len(l.workers) {
		return
	}
	one := l.workers[event.GPU-1]
	one.phase = event.Phase
	one.heardAt = l.elapsed()
	if event.Phase != "" {
		l.beginPhase(event.Phase)
	}
	if !one.isSplit && !one.isInUse { // a share of a GPU has no peers
		for _, value := range event.Values {
			one.Values.Set(value.Name, value.Value)
		}
	}
	switch {
	case event.Fault != nil:
		one.isOver = true
		l.note(one.card, l.problemWith(event.Fault.Finding))
	case event.Token == l.Token:
		one.isOver = true
		one.isProven = true
		l.proven++
	}
}

func (l *load) takeFirst(event kernel.Event) {
	l.api = cmp.Or(event.API, "no API")
	if event.Fault != nil {
		event.Fault.Phase = results.PhaseGPUOpen
		l.note(nil, problemOf(event.Fault.Finding))
	}
	for _, found := range event.Found {
		on := l.cardAt(found.Bus)
		on.UUID = cmp.Or(on.UUID, found.UUID)
		on.Model = cmp.Or(on.Model, found.Model)
		on.isLoaded = true
		l.workers = append(l.workers, &worker{card: on})
	}
}

// problemWith adds the next action to what a GPU's kernels found.
func (l *load) problemWith(finding results.Finding) problem {
	found := problemOf(finding)
	switch {
	case found.reason == results.ReasonCorrupt:
		found.next = doReplace + ", and distrust its recent results"
	case found.reason == results.ReasonBusy && l.given > 0 && l.isConfined():
		found.status = results.Fail
		found.reason = results.ReasonDriver
		found.next = "the batch system gave it to this job, so end what an earlier job has left on it"
	}
	return found
}

func (l *load) beginPhase(phase string) {
	if phase != l.phase {
		l.addTime(l.phase, l.elapsed()-l.phaseBegan)
		l.phase = phase
		l.phaseBegan = l.elapsed()
	}
}
