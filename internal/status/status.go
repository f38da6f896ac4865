// Package status holds the daemon's one view of the present, from which the page, the pushes and the alerts are all made.
package status

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

// Status is safe for many goroutines.
type Status struct {
	// Snapshot must be set before the first View.
	Snapshot func(now time.Time) Snapshot
	// Generated, if set, is when made-up history ends.
	Generated time.Time

	store   *store.Store
	log     *slog.Logger
	started time.Time
	history history
	reread  chan struct{}
	ready   chan struct{}
	news    chan struct{}

	mu           sync.Mutex
	plan         *probes.Plan
	firstDue     map[string]time.Time
	reloadFailed bool
	deliveries   map[string]Delivery
	counts       []callCount
	trial        judged
}

// New returns a watch that has no view before its first Apply.
func New(state *store.Store, log *slog.Logger) *Status {
	return &Status{
		store: state, log: log, started: time.Now(),
		history: history{runs: map[string][]health.Run{}, latest: map[string][]health.Run{}, meanwhile: []results.Result{}},
		reread:  make(chan struct{}, 1), ready: make(chan struct{}), news: make(chan struct{}, 1),
		deliveries: map[string]Delivery{},
	}
}

// Observe never waits for more than an append.
func (w *Status) Observe(result results.Result) {
	if result.IsVerdict() && w.history.add(result) {
		signal(w.news)
	}
}

// News has a token whenever a verdict that may change an alarm, or a new plan, has come since the last was taken.
func (w *Status) News() <-chan struct{} { return w.news }

func signal(to chan struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

// Apply makes the plan the one that views are of.
func (w *Status) Apply(plan *probes.Plan) {
	defer signal(w.news)
	defer w.history.keep(plan)
	w.mu.Lock()
	defer w.mu.Unlock()
	firstDue := map[string]time.Time{}
	for _, check := range plan.Checks {
		firstDue[check.Name] = w.firstDue[check.Name]
		if !firstDue[check.Name].IsZero() {
			continue
		}
		firstDue[check.Name] = time.Now()
		if check.Schedule.Cron != "" {
			firstDue[check.Name] = check.Schedule.NextCron(time.Now())
		}
		signal(w.reread)
	}
	w.plan, w.firstDue = plan, firstDue
}

// NoteReload records how the last one went.
func (w *Status) NoteReload(worked bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reloadFailed = !worked
}

// Run reads the history, and again each day and after an import, until ctx ends.
func (w *Status) Run(ctx context.Context) {
	markReady := sync.OnceFunc(func() { close(w.ready) })
	daily := time.NewTicker(24 * time.Hour)
	often := time.NewTicker(rateSpan / 5)
	defer daily.Stop()
	defer often.Stop()
	imports := w.importMark()
	for {
		select {
		case <-ctx.Done():
			return
		case <-often.C:
			_ = w.Survive(w.keepUp) // it has been logged
			if w.importMark() == imports {
				continue
			}
		case <-daily.C:
		case <-w.reread:
		}
		imports = w.importMark()
		if err := w.readHistory(ctx); err != nil && ctx.Err() == nil {
			w.log.Warn("the history could not be read; the page and the alerts go by what this process has seen", "error", err)
		}
		markReady()
		signal(w.news)
	}
}

func (w *Status) importMark() (mark string) {
	_ = w.Survive(func() error { // a crash has been logged
		mark = w.store.ImportMark()
		return nil
	})
	return mark
}

// keepUp does what a daemon that nobody looks at would leave undone.
func (w *Status) keepUp() error {
	w.history.current()
	w.countCalls(w.Snapshot(time.Now()).ControllerCalls)
	return nil
}

// AwaitHistory is false if ctx ended before the history had been read once.
func (w *Status) AwaitHistory(ctx context.Context) bool {
	select {
	case <-w.ready:
		return true
	case <-ctx.Done():
		return false
	}
}

// Plan is the one that runs.
func (w *Status) Plan() *probes.Plan {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.plan
}

// View gives the daemon's view. It starts no probe, and reads no raw result.
func (w *Status) View() View {
	now := time.Now()
	isReading := w.isReadingHistory()
	runs := w.history.current()
	snapshot := w.Snapshot(now) // after the runs, so that no incident is newer than the states that describe it

	w.mu.Lock()
	plan := w.plan
	firstDue := w.firstDue
	reloadFailed := w.reloadFailed
	deliveries := slices.Collect(maps.Values(w.deliveries))
	callRates := w.callRates(snapshot.ControllerCalls)
	w.mu.Unlock()
	slices.SortFunc(deliveries, func(a, b Delivery) int { return strings.Compare(a.Name, b.Name) })

	view := newView(plan, snapshot, now)
	view.History = sourceOf(plan, w.store, now).Over(runs, snapshot.Overlay)
	view.Started = w.started
	view.Generated = w.Generated
	view.IsReading = isReading
	view.ReloadWorked = !reloadFailed
	view.Deliveries = deliveries
	view.CallRates = callRates
	view.Alarms = make(map[string]health.Alarm, len(plan.Checks))
	unclosed := view.History.Unclosed()
	for i, check := range plan.Checks {
		view.Alarms[check.Name] = view.History.Record.Alarm(view.States[i].Verdict, unclosed, firstDue[check.Name], now)
	}
	return view
}

func (w *Status) isReadingHistory() bool {
	select {
	case <-w.ready:
		return false
	default:
		return true
	}
}
