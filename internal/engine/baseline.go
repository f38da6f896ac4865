package engine

import (
	"fmt"
	"sync"
	"time"

	"hpcanary/internal/health/baseline"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

// baselineMemo is what the daemon has saved of a check's baseline. The results since then are in the store.
type baselineMemo struct {
	Workload string `json:"workload"`
	baseline.Baseline
}

func baselineKey(check string) string { return "baseline/" + check }

// acceptedKey names the memo of when an operator last accepted the check's levels.
func acceptedKey(check string) string { return "baseline-accepted/" + check }

// AcceptBaselines makes the present levels of the checks their usual ones, whether or not a daemon runs. State may be nil.
func AcceptBaselines(state *store.Store, plan *probes.Plan, checks []string) error {
	for _, name := range checks {
		if LoadBaseline(state, plan.Check(name), plan.Config.Vantage).Size() == 0 {
			return fmt.Errorf("%s has no baseline to accept; the daemon learns one, unless the check has baseline: off", name)
		}
	}
	for _, name := range checks {
		store.SaveMemo(state, acceptedKey(name), time.Now())
	}
	return state.Flush()
}

// LoadBaseline returns what a check has learned from the daemon's results, up to now. State may be nil.
func LoadBaseline(state *store.Store, check *probes.Check, vantage string) *baseline.Baseline {
	const oldest, mostResults = 28 * 24 * time.Hour, 50_000
	if state == nil || !check.HasBaseline() {
		return &baseline.Baseline{Rules: check.Baseline}
	}
	now := time.Now()
	memo, _ := store.LoadMemo[baselineMemo](state, baselineKey(check.Name)) // without the memo it is learned again
	if memo.Workload != "" && memo.Workload != check.Workload() {
		return &baseline.Baseline{Rules: check.Baseline, Through: now}
	}
	learned := &memo.Baseline
	learned.Rules = check.Baseline
	unlearned := results.Period{From: results.Later(learned.Through.Add(time.Millisecond), now.Add(-oldest)), To: now.Add(time.Second)}
	unlearned, _ = state.ShortenToLatest(check.Name, vantage, unlearned, mostResults) // what cannot be read is not learned
	accepted, _ := store.LoadMemo[time.Time](state, acceptedKey(check.Name))
	past := replay{Baseline: learned, accepted: accepted}
	_ = state.Scan(check.Name, vantage, unlearned, past.add)
	past.endJob()
	past.acceptBefore(now.Add(time.Second))
	return learned
}

// replay has a baseline learn from stored results, as it would have when they came.
type replay struct {
	*baseline.Baseline
	accepted time.Time
	// job holds the results of the nodes of one job, which share their start.
	job []results.Result
	// hasTargets means that the verdicts only sum up their rounds.
	hasTargets bool
}

func (p *replay) add(result results.Result) {
	if len(p.job) > 0 && !p.job[0].Start.Equal(result.Start) {
		p.endJob()
	}
	p.acceptBefore(result.Start)
	switch {
	case p.Rules.InJob && !result.IsVerdict():
		p.job = append(p.job, result)
	case p.Rules.InJob, !result.IsVerdict(), !p.hasTargets:
		p.hasTargets = p.hasTargets || !result.IsVerdict()
		p.Learn(&result)
	}
}

func (p *replay) endJob() {
	if len(p.job) > 0 {
		p.LearnJob(p.job, p.job[0].Start)
	}
	p.job = nil
}

func (p *replay) acceptBefore(moment time.Time) {
	if p.accepted.After(p.Accepted) && p.accepted.Before(moment) {
		p.Accept(p.accepted)
	}
}

// watcher is a runner's baseline, which its tasks share. A nil watcher does nothing.
type watcher struct {
	check *probes.Check
	store *store.Store
	// learns is false in a run by hand, which is only held against what the daemon has learned.
	learns bool

	mu      sync.Mutex
	learned *baseline.Baseline
	savedAt time.Time
}

// newWatcher gives none to a trial's workload, whose terms alone judge it.
func (e *engine) newWatcher(check *probes.Check) *watcher {
	if !check.HasBaseline() || e.origin == results.Trial || e.unrecorded {
		return nil
	}
	return &watcher{check: check, store: e.store, learns: e.origin == results.Scheduled, learned: LoadBaseline(e.store, check, e.vantage)}
}

func (w *watcher) use(work func(*baseline.Baseline)) {
	if w != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		work(w.learned)
	}
}

// review takes a result that is complete. One that only repeats an earlier answer teaches nothing.
func (w *watcher) review(result *results.Result, isRepeat bool) {
	w.use(func(learned *baseline.Baseline) {
		if w.learns && !isRepeat {
			learned.Learn(result)
		}
		learned.Mark(result, !w.learns)
	})
}

// reviewJob takes the complete results of a job's nodes.
func (w *watcher) reviewJob(parts []results.Result, at time.Time) {
	w.use(func(learned *baseline.Baseline) {
		if w.learns && len(parts) > 0 {
			learned.LearnJob(parts, at.Truncate(time.Millisecond))
		}
		learned.MarkNodes(parts, !w.learns)
	})
}

func (w *watcher) reviewVerdict(verdict *results.Result, targets []results.Result) {
	w.use(func(learned *baseline.Baseline) { learned.MarkVerdict(verdict, targets, !w.learns) })
}

// takeAcceptance reports whether an operator has accepted the check's levels since it last looked.
func (w *watcher) takeAcceptance() (isNew bool) {
	w.use(func(learned *baseline.Baseline) {
		accepted, _ := store.LoadMemo[time.Time](w.store, acceptedKey(w.check.Name))
		isNew = accepted.After(learned.Accepted)
		if isNew {
			learned.Accept(accepted)
		}
	})
	return isNew
}

// saveIfDue saves a baseline of many series less often.
func (w *watcher) saveIfDue() {
	const often, forEachSeries = 10 * time.Minute, 300 * time.Millisecond
	isDue := false
	w.use(func(learned *baseline.Baseline) {
		isDue = time.Since(w.savedAt) >= max(often, time.Duration(learned.Size())*forEachSeries)
	})
	if isDue {
		w.save()
	}
}

func (w *watcher) save() {
	if w == nil || !w.learns {
		return
	}
	w.takeAcceptance()
	w.use(func(learned *baseline.Baseline) {
		w.savedAt = time.Now()
		learned.Forget()
		store.SaveMemo(w.store, baselineKey(w.check.Name), baselineMemo{Workload: w.check.Workload(), Baseline: *learned})
	})
}
