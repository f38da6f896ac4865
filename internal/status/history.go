package status

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"hpcanary/internal/health"
	"hpcanary/probes"
	"hpcanary/results"
)

// history keeps each check's runs in memory, so that incidents go on while the disk refuses writes.
type history struct {
	arriving sync.Mutex
	inbox    []results.Result
	// latest holds each check's last run, without its past.
	latest map[string][]health.Run

	mu sync.Mutex
	// runs are replaced and never changed, since views hold them.
	runs map[string][]health.Run
	// meanwhile holds the verdicts that came before the first read of the store, or during one. It is nil at other times.
	meanwhile []results.Result
}

// add reports whether the verdict says something new, or is among the first that confirm a trouble.
func (h *history) add(verdict results.Result) (isNews bool) {
	const confirming = 5
	h.arriving.Lock()
	defer h.arriving.Unlock()
	h.inbox = append(h.inbox, verdict)
	runs := health.Extend(h.latest[verdict.Check], verdict, health.NodeCount{})
	last := runs[len(runs)-1]
	h.latest[verdict.Check] = append(runs[:0], last)
	return last.Count == 1 || (last.Count <= confirming && last.Status != results.Pass)
}

func (h *history) current() map[string][]health.Run {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.takeInbox()
	return h.runs
}

// takeInbox needs mu.
func (h *history) takeInbox() {
	h.arriving.Lock()
	fresh := h.inbox
	h.inbox = nil
	h.arriving.Unlock()
	if len(fresh) == 0 {
		return
	}
	if h.meanwhile != nil {
		h.meanwhile = append(h.meanwhile, fresh...)
	}
	h.runs = maps.Clone(h.runs)
	copied := map[string]bool{}
	for _, verdict := range fresh {
		if !copied[verdict.Check] {
			h.runs[verdict.Check] = slices.Clone(h.runs[verdict.Check])
			copied[verdict.Check] = true
		}
		h.runs[verdict.Check] = extend(h.runs[verdict.Check], verdict)
	}
}

// extend keeps the runs InOrder. What a clock that was set back has left in the future gives way to the verdict.
func extend(runs []health.Run, verdict results.Result) []health.Run {
	if last := len(runs) - 1; last >= 0 && runs[last].Last.Sub(verdict.Start) < time.Minute {
		verdict.Start = results.Later(verdict.Start, runs[last].Last)
	}
	for len(runs) > 0 && runs[len(runs)-1].From.After(verdict.Start) {
		runs = runs[:len(runs)-1]
	}
	runs = health.Extend(runs, verdict, health.NodeCount{})
	if before := len(runs) - 2; before >= 0 {
		runs[before].Until, runs[before].Last = results.Earlier(runs[before].Until, verdict.Start), results.Earlier(runs[before].Last, verdict.Start)
	}
	return runs
}

// keep forgets the checks that have left the config.
func (h *history) keep(plan *probes.Plan) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.takeInbox()
	h.runs = maps.Clone(h.runs)
	isGone := func(check string, _ []health.Run) bool { return plan.Check(check) == nil }
	maps.DeleteFunc(h.runs, isGone)
	h.arriving.Lock()
	defer h.arriving.Unlock()
	maps.DeleteFunc(h.latest, isGone)
}

// read puts the runs that fill finds in the place of its own, unless that fails.
func (h *history) read(fill func(stored map[string][]health.Run, isFirst bool) error) error {
	h.mu.Lock()
	isFirst := h.meanwhile != nil
	h.takeInbox()
	if !isFirst {
		h.meanwhile = []results.Result{}
	}
	h.mu.Unlock()
	stored := map[string][]health.Run{}
	err := fill(stored, isFirst)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.takeInbox()
	for _, verdict := range h.meanwhile {
		if runs := stored[verdict.Check]; len(runs) == 0 || verdict.Start.After(runs[len(runs)-1].Last) {
			stored[verdict.Check] = extend(runs, verdict)
		}
	}
	h.meanwhile = nil
	if err == nil {
		h.runs = stored
	}
	return err
}

// readHistory keeps its own runs if the store lacks some verdicts.
func (w *Status) readHistory(ctx context.Context) error {
	plan := w.Plan()
	return w.history.read(func(stored map[string][]health.Run, isFirst bool) error {
		return w.Survive(func() error {
			if err := w.store.Flush(); err != nil && !isFirst { // at first, meanwhile has every verdict of this process
				return err
			}
			for _, check := range plan.Checks {
				account, err := w.store.Account(check.Name, plan.Config.Vantage, results.Period{})
				err = cmp.Or(err, ctx.Err())
				if err != nil {
					return err
				}
				stored[check.Name] = joined(account.Runs, time.Now().Add(-detailedFor))
			}
			return nil
		})
	})
}

// detailedFor is longer than any page looks back.
const detailedFor = 92 * 24 * time.Hour

// joined makes one of the runs that only midnight or a count of nodes has parted. Before the horizon
// only incidents are asked for, so a wait that comes and goes takes no room there.
func joined(runs []health.Run, horizon time.Time) (fewer []health.Run) {
	for _, run := range runs {
		run.Nodes = health.NodeCount{}
		last := len(fewer) - 1
		isStillUp := last >= 0 && run.Status.Up() && fewer[last].Status.Up() && fewer[last].Until.Equal(run.From)
		// What follows a wait may be the proof of a recovery, which the wait is not.
		isWell := isStillUp && !isOfIncident(run) && !isOfIncident(fewer[last])
		if isWell && (fewer[last].Finding == run.Finding || (run.Until.Before(horizon) && fewer[last].Reason != results.ReasonBusy)) {
			fewer[last].Last = run.Last
			fewer[last].Until = run.Until
			fewer[last].Count = fewer[last].Count + run.Count
		} else {
			fewer = append(fewer, run)
		}
	}
	return fewer
}

func isOfIncident(run health.Run) bool {
	return run.IsDegraded() ||
		slices.ContainsFunc(run.Troubles, func(trouble results.Trouble) bool { return trouble.Sighting == results.Left })
}

// IsCalm reports, far more cheaply than a View, whether every check's last verdict is a pass that still holds.
func (w *Status) IsCalm() bool {
	plan, now := w.Plan(), time.Now()
	w.history.arriving.Lock()
	defer w.history.arriving.Unlock()
	return !slices.ContainsFunc(plan.Checks, func(check *probes.Check) bool {
		latest := w.history.latest[check.Name]
		return len(latest) == 0 || latest[0].Status != results.Pass ||
			!(results.Period{From: latest[0].Last, To: latest[0].Until}).Holds(now)
	})
}
