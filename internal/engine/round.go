package engine

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"hpcanary/internal/fault"
	"hpcanary/internal/health"
	"hpcanary/internal/hostlist"
	"hpcanary/internal/probes"
	"hpcanary/internal/scope"
	"hpcanary/internal/units"
	"hpcanary/results"
)

// runner runs the rounds of one check. Rounds may overlap, so that a slow target
// never delays another, but no target is probed twice at once.
type runner struct {
	*probes.Check
	engine    *engine
	site      *site
	log       *slog.Logger
	timetable timetable

	// before gives the check's present, which a round adds to. It is nil where each round stands alone.
	before func() health.State
	// isSweep means that a round returns only what it saw, and isAside that the check's present is not its to change.
	isSweep, isAside bool
	// amend, if set, adds to each verdict that is up.
	amend  func(verdict *results.Result)
	lastUp atomic.Pointer[answer]
	// learnedAt and lastVerdict belong to the round whose turn it is to publish.
	learnedAt, lastVerdict time.Time

	mu      sync.Mutex
	flights map[string]*flight
	// backoffs holds, for each target in a back-off, how long its recorded result is valid.
	backoffs map[string]time.Time
	// previous closes when the last round to have started has its verdict.
	previous chan struct{}
}

func (e *engine) newRunner(check *probes.Check, site *site) *runner {
	first := make(chan struct{})
	close(first)
	return &runner{
		Check: check, engine: e, site: site, log: e.log.With("check", check.Name), timetable: newTimetable(check.Check, e.vantage),
		flights: map[string]*flight{}, backoffs: map[string]time.Time{}, previous: first,
	}
}

// sight is what a round's tasks found.
type sight struct {
	targets []results.Result
	// whole is what was seen of the check as a whole, if anything. isOwn is false if an earlier round lent it.
	whole *probes.Observation
	isOwn bool
	// hasLentFault means that some fault was found by an earlier round, which was still under way.
	hasOwnFault, hasLentFault bool
	// repeated are the targets whose results only repeat an earlier answer.
	repeated []string
	// isPartial means that only the round's Only were looked at.
	isPartial bool
	started   time.Time
	took      time.Duration
}

// round runs the check once, unless there is an obstacle. It passes the check's new present to publish, in
// the order in which rounds began. What an interrupted round finds is returned and not recorded.
// The state is zero if a round out of turn had nothing to add.
func (r *runner) round(
	ctx context.Context,
	round probes.Round,
	obstacle error,
	publish func(health.State),
) (_ health.State, unfinished bool) {
	own := make(chan struct{})
	defer close(own)
	r.mu.Lock()
	previous := r.previous
	r.previous = own
	r.mu.Unlock()

	seen := r.look(ctx, round, obstacle, own)
	<-previous
	state, present, isNews := r.judge(seen, round)
	if !isNews {
		return health.State{}, false
	}

	wasCutShort := r.engine.origin == results.Scheduled && state.Verdict.Reason == results.ReasonUntested
	if ctx.Err() == nil || (state.Verdict.Status.Up() && !wasCutShort) {
		isNew, latest := r.addsToRecord(seen, present), present.Targets
		latest = append(latest, present.Verdict)
		present.Targets, state.Targets = slices.Clip(present.Targets), slices.Clip(state.Targets) // the store has what lies beyond
		if r.before != nil && !r.isAside {
			r.engine.store.SetLatestRound(latest)
		}
		publish(present)
		if isNew {
			r.engine.record(state.Verdict, seen.whole != nil)
		}
		if seen.whole != nil && seen.whole.Release != nil {
			seen.whole.Release(ctx)
		}
		r.learnAddresses(ctx, present)
	}
	return state, seen.whole != nil && seen.whole.Unfinished
}

// addsToRecord is false for a round whose one observation, or whose every fault, was lent by another: a blip must not count twice.
// Where a probe may take longer than the interval, the verdicts keep coming all the same.
func (r *runner) addsToRecord(seen sight, present health.State) bool {
	if seen.whole != nil {
		return seen.isOwn
	}
	if !seen.hasLentFault || seen.hasOwnFault || r.before == nil || r.Timeout >= r.Schedule.Usual() {
		return true
	}
	begun, ended := health.Changes(r.before(), present)
	return len(begun)+len(ended) > 0
}

// look runs the round's tasks. Own identifies the round.
func (r *runner) look(ctx context.Context, round probes.Round, obstacle error, own chan struct{}) sight {
	seen, began := sight{started: r.engine.clock.Now()}, time.Now()
	round.Origin, round.Interval, round.Limits, round.Memory = r.engine.origin, r.Schedule.Interval(seen.started), r.Limits, r.engine.store
	if r.site != nil {
		round.Cluster, round.Canaries = r.site.cluster, r.site.canaries
	}
	stopLooking := r.lookMidway(ctx, "")
	tasks, err := r.findTasks(ctx, round, obstacle)
	stopLooking()
	if err != nil {
		seen.whole, seen.isOwn = &probes.Observation{Result: fault.Result(err)}, true
		r.doubt(ctx, &seen.whole.Result, began)
		seen.whole.Result.Seconds = units.Elapsed(time.Since(began))
	}
	tasks, seen.isPartial = narrow(tasks, round.Only)
	if len(tasks) > 1 {
		seen.targets = make([]results.Result, 0, len(tasks)+1)
	}
	r.flyAll(ctx, tasks, round.Interval, own, func(flight *flight) {
		if flight.Result.IsFault() {
			seen.hasOwnFault = seen.hasOwnFault || flight.round == own
			seen.hasLentFault = seen.hasLentFault || flight.round != own
		}
		if flight.Held {
			seen.repeated = append(seen.repeated, flight.Result.Target)
		}
		if flight.Result.IsVerdict() {
			seen.whole, seen.isOwn = new(flight.Observation), flight.round == own
		} else {
			seen.targets = append(seen.targets, flight.Result)
		}
		seen.targets = append(seen.targets, flight.Parts...)
	})
	seen.targets = r.mergeShared(seen.targets, seen.started)
	r.ReviewMounts(r.engine.store, seen.targets) // a node that answered first may have been on a mount that a later one shows to be wrong
	seen.took = time.Since(began)
	return seen
}

// narrow keeps the tasks of some targets, if each of them has one.
func narrow(tasks []probes.Task, only []string) (_ []probes.Task, isNarrowed bool) {
	if len(only) == 0 {
		return tasks, false
	}
	isWanted := hostlist.SetOf(only)
	kept := slices.DeleteFunc(slices.Clone(tasks), func(task probes.Task) bool { return !isWanted[task.Target] })
	if len(kept) < len(only) {
		return tasks, false
	}
	return kept, true
}

// blockedBy is the obstacle of a check that needs one which is down. It is nil for no name.
func blockedBy(needed string) error {
	if needed == "" {
		return nil
	}
	return fault.Unknown(results.ReasonBlocked, "", needed+" is down, and this check needs it")
}

func roundDueIn(wait time.Duration) probes.Round {
	return probes.Round{Due: time.Now().Add(wait), Progress: func(string) {}}
}

func (r *runner) findTasks(ctx context.Context, round probes.Round, obstacle error) (tasks []probes.Task, err error) {
	if obstacle != nil {
		return nil, obstacle
	}
	defer fault.Catch(r.log, func(failure *fault.Error) { tasks, err = nil, failure })
	return r.Tasks(ctx, round)
}

// mergeShared records each storage target once, however many nodes tested it.
func (r *runner) mergeShared(targets []results.Result, started time.Time) []results.Result {
	if slices.ContainsFunc(targets, func(target results.Result) bool { _, has := target.Notes.Get(scope.Unreached); return has }) {
		targets = append(targets, health.JudgeReach(health.NodesAmong(targets), false)...)
	}
	targets = health.MergeShared(targets)
	for i, target := range targets {
		if scope.Of(target) != scope.StorageTarget {
			continue
		}
		if target.Start.IsZero() {
			r.complete(&targets[i], nil, started, time.Time{})
		}
		if !targets[i].Start.Before(started.Truncate(time.Millisecond)) {
			r.engine.record(targets[i], true)
		}
	}
	return targets
}

// verdict joins what was seen of the check as a whole, if anything, with its targets' results.
func (r *runner) verdict(started time.Time, took time.Duration, whole *probes.Observation, targets []results.Result) results.Result {
	verdict := results.Result{Seconds: units.Elapsed(took)}
	if whole != nil {
		verdict = whole.Result
		verdict.Notes = slices.Clone(verdict.Notes) // a round that overlaps this one may hold the same result
	}
	if whole == nil || len(targets) > 0 {
		judges := targets
		if at := slices.IndexFunc(targets, func(target results.Result) bool { return target.Target == r.JudgedOn }); at >= 0 {
			judges = targets[at : at+1]
		}
		speaks := len(verdict.Values) > 0 || verdict.Status != results.Pass // or else it has nothing to add to its targets
		if judged := health.Judge(judges, r.Quorum); whole == nil || judged.Status.WorseThan(verdict.Status) || (judged.Status == verdict.Status && !speaks) {
			verdict.Finding = judged
		}
	}
	started = health.Later(started, verdict.Start)
	for _, part := range targets { // the verdict ends its round
		started = health.Later(started, part.Start)
	}
	// Each verdict is dated after the last, so that the store keeps their order. A long lag is a clock that was set back.
	if lag := r.lastVerdict.Sub(started.Truncate(time.Millisecond)); lag >= 0 && lag < time.Minute {
		started = r.lastVerdict.Add(time.Millisecond)
	}
	r.complete(&verdict, nil, started, time.Time{})
	r.lastVerdict = verdict.Start
	return verdict
}
