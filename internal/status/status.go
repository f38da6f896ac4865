// Package status makes the View: how everything stands at one moment. The terminal, the page, the API,
// the metrics and the alerts all show a View, so they cannot disagree.
//
// In the daemon, a Status follows the running engine and makes views of it. Any other process makes one with FromStore.
package status

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"hpcanary/internal/engine"
	"hpcanary/internal/engine/peer"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

// Status follows a daemon, and makes its views. It is safe for many goroutines.
type Status struct {
	// Snapshot asks the engine for its state. It must be set before the first View.
	Snapshot func(now time.Time) engine.Snapshot
	// Peers is set by Follow.
	Peers *peer.Group
	// Generated, if set, is when the demo's made-up history ends.
	Generated time.Time

	store   *store.Store
	log     *slog.Logger
	started time.Time
	runs    *runCache
	// reread has a token when the history should be read again, and news when the alerts should take a new view.
	reread, news chan struct{}
	// ready is closed when the history has been read once.
	ready chan struct{}
	// lastReading is nil until then.
	lastReading atomic.Pointer[reading]

	// mu guards the rest.
	mu       sync.Mutex
	plan     *probes.Plan
	peerRuns map[string]*runCache
	// firstDue is when each check was first due to run in this process. Before then, its silence is no alarm.
	firstDue     map[string]time.Time
	reloadFailed bool
	deliveries   map[string]Delivery
	callCounts   []callCount
	trial        cachedTrial
}

// New returns a Status that can make no view before its first Apply.
func New(state *store.Store, log *slog.Logger) *Status {
	return &Status{
		store:      state,
		log:        log,
		started:    time.Now(),
		runs:       newRunCache(),
		reread:     make(chan struct{}, 1),
		news:       make(chan struct{}, 1),
		ready:      make(chan struct{}),
		peerRuns:   map[string]*runCache{},
		deliveries: map[string]Delivery{},
	}
}

// Observe takes each result that the engine records. It never waits for more than an append.
func (s *Status) Observe(result results.Result) {
	if !result.IsVerdict() {
		return
	}
	isNews := s.runs.add(result)
	if isNews {
		signal(s.news)
	}
}

// News has a token whenever a verdict that may change an alarm, or a new plan, has come since the last was taken.
func (s *Status) News() <-chan struct{} { return s.news }

// signal leaves a token in the channel, unless one is there.
func signal(to chan struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

// Apply makes the plan the one that views are of.
func (s *Status) Apply(plan *probes.Plan) {
	s.setPlan(plan)
	s.runs.keepOnly(plan)
	signal(s.news)
}

// setPlan has the history read again if the plan has a new check.
func (s *Status) setPlan(plan *probes.Plan) {
	s.mu.Lock()
	defer s.mu.Unlock()
	firstDue := map[string]time.Time{}
	for _, check := range plan.Checks {
		firstDue[check.Name] = s.firstDue[check.Name]
		if !firstDue[check.Name].IsZero() {
			continue
		}
		firstDue[check.Name] = time.Now()
		if check.Schedule.Cron != "" {
			firstDue[check.Name] = check.Schedule.NextCron(time.Now())
		}
		signal(s.reread)
	}
	s.plan = plan
	s.firstDue = firstDue
}

// NoteReload records whether the last reload worked.
func (s *Status) NoteReload(worked bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reloadFailed = !worked
}

// Run reads the history from the store. Until ctx ends, it reads it again each day, after an import, and for a new check.
func (s *Status) Run(ctx context.Context) {
	markReady := sync.OnceFunc(func() { close(s.ready) })
	daily := time.NewTicker(24 * time.Hour)
	often := time.NewTicker(rateSpan / 5)
	defer daily.Stop()
	defer often.Stop()
	imports := s.importMark()
	storeWorked := s.store.Works()
	for {
		select {
		case <-ctx.Done():
			return
		case <-often.C:
			_ = s.CatchPanic(s.keepUp)                // a crash has been logged
			isBack := !storeWorked && s.store.Works() // it may now hold what an earlier process could not commit
			storeWorked = s.store.Works()
			if s.importMark() == imports && !isBack {
				continue
			}
		case <-daily.C:
		case <-s.reread:
		}
		imports = s.importMark()
		err := s.readHistory(ctx)
		if err != nil && ctx.Err() == nil {
			s.log.Warn("the history could not be read; the page and the alerts go by what this process has seen", "error", err)
		}
		s.noteReading(imports)
		markReady()
		signal(s.news)
	}
}

// CatchPanic turns a panic in the work into an error, and logs it, so that no output can end the probing.
func (s *Status) CatchPanic(work func() error) (err error) {
	defer fault.Catch(s.log, func(crash *fault.Error) { err = crash })
	return work()
}

// importMark changes with each import.
func (s *Status) importMark() (mark string) {
	_ = s.CatchPanic(func() error { // a crash has been logged
		mark = s.store.ImportMark()
		return nil
	})
	return mark
}

// keepUp empties the inbox of verdicts, which would grow while no view is made, and notes the count of calls.
func (s *Status) keepUp() error {
	s.runsByVantage(s.Plan())
	snapshot := s.Snapshot(time.Now())
	s.noteCalls(snapshot.ControllerCalls)
	return nil
}

// AwaitHistory waits until the history has been read once. It returns false if ctx ends first.
func (s *Status) AwaitHistory(ctx context.Context) bool {
	select {
	case <-s.ready:
		return true
	case <-ctx.Done():
		return false
	}
}

// Plan is the one that runs.
func (s *Status) Plan() *probes.Plan {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.plan
}

// IsCalm reports, far more cheaply than a View, whether results are stored, and every check's last verdict is a pass that still holds.
func (s *Status) IsCalm() bool {
	caches := []*runCache{s.runs}
	for _, other := range s.peers() {
		if !other.Answers() || other.Offset() != 0 {
			return false
		}
		caches = append(caches, s.runsOf(other.Name))
	}
	now := time.Now()
	isInDoubt := func(check *probes.Check) bool {
		passes := 0
		for _, cache := range caches {
			if status := cache.statusAt(check.Name, now); status == results.Pass {
				passes++
			} else if status != "" {
				return true
			}
		}
		return passes == 0
	}
	return s.store.Works() && !slices.ContainsFunc(s.Plan().Checks, isInDoubt)
}

// View gives the daemon's view. It starts no probe, and reads no raw result.
func (s *Status) View() View {
	now := time.Now()
	isReading := s.isReadingHistory()
	runs := s.runsByVantage(s.Plan())
	snapshot := s.Snapshot(now) // after the runs, so that no incident is newer than the states that describe it

	s.mu.Lock()
	plan := s.plan
	firstDue := s.firstDue
	reloadFailed := s.reloadFailed
	deliveries := slices.Collect(maps.Values(s.deliveries))
	callRates := s.callRatesLocked(snapshot.ControllerCalls)
	s.mu.Unlock()
	slices.SortFunc(deliveries, func(a, b Delivery) int { return strings.Compare(a.Name, b.Name) })

	view := newView(plan, snapshot, now)
	view.History = sourceOf(plan, s.store, now).Over(runs, snapshot.Overlay)
	view.joinStates()
	view.Started = s.started
	view.Generated = s.Generated
	view.IsReading = isReading
	view.ReloadWorked = !reloadFailed
	view.Deliveries = deliveries
	view.CallRates = callRates
	view.Alarms = make(map[string]health.Alarm, len(plan.Checks))
	unclosed := view.History.Unclosed()
	for i, check := range plan.Checks {
		view.Alarms[check.Name] = view.History.Record.Alarm(view.States[i].Verdict, unclosed, firstDue[check.Name], now)
	}
	view.holdForSecondLooks()
	view.PathFaults = view.findPathFaults()
	return view
}

func (s *Status) isReadingHistory() bool {
	select {
	case <-s.ready:
		return false
	default:
		return true
	}
}
