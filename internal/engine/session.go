package engine

import (
	"context"
	"log/slog"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

// Session holds a plan's clusters open for a caller that decides by itself what to run and when, as doctor, init
// and trials do. The login back-off, the controller's budget and the journal apply as they do to any other run.
type Session struct {
	engine   *engine
	clusters liveClusters
	release  func()
}

// OpenSession returns a session that records no result. It connects to nothing yet. Its caller must close it.
// With retryLogin it tries logins even during a back-off.
func OpenSession(plan *probes.Plan, state *store.Store, retryLogin bool, log *slog.Logger) (*Session, error) {
	e := newEngine(plan, state, retryLogin, log)
	e.unrecorded = true
	release, err := state.Claim(e.owner)
	if err != nil {
		return nil, err
	}
	return &Session{engine: e, clusters: e.openClusters(plan), release: release}, nil
}

// OpenTrialSession returns a session whose results and jobs are recorded as a trial's.
// It fails if another process is running a trial on the state folder.
func OpenTrialSession(plan *probes.Plan, state *store.Store, log *slog.Logger) (*Session, error) {
	release, err := state.Claim(store.TrialRunner)
	if err != nil {
		return nil, err
	}
	e := newEngine(plan, state, false, log)
	e.origin = results.Trial
	e.owner = store.TrialRunner
	return &Session{engine: e, clusters: e.openClusters(plan), release: release}, nil
}

// Close removes the session's jobs, and returns how many it could not remove.
func (s *Session) Close() (left int) {
	defer s.CloseKeepingJobs()
	return s.RemoveJobs(s.engine.owns)
}

// CloseKeepingJobs closes the session, and leaves its jobs on the clusters and in the journal.
func (s *Session) CloseKeepingJobs() {
	s.clusters.close()
	s.release()
}

// RemoveJobs cancels the chosen jobs of the journal and deletes their files. It returns how many it could not remove.
func (s *Session) RemoveJobs(choose func(store.Job) bool) (left int) {
	return len(s.engine.removeJobs(s.clusters, choose))
}

// Round gives a caller what it needs to work on a cluster directly. Such work waits for a job no longer than wait.
func (s *Session) Round(cluster *config.Cluster, wait time.Duration) probes.Round {
	round := roundDueIn(wait)
	round.Origin = s.engine.origin
	round.Interval = time.Minute
	round.Memory = s.engine.store
	if cluster != nil {
		round.Cluster = s.clusters[cluster.Name].connection
		round.Canaries = s.clusters[cluster.Name].canaries
	}
	return round
}

// Try runs one round of a check, without its limits, and returns the verdict.
func (s *Session) Try(ctx context.Context, check *probes.Check, wait time.Duration) results.Finding {
	unlimited := *check
	unlimited.Limits = nil
	state, _ := s.NewRunner(&unlimited, nil).RunRound(ctx, wait)
	return state.Verdict.Finding
}

// Relabel returns the results that are recorded in the place of one. There may be none.
type Relabel func(results.Result) []results.Result

// CheckRunner runs rounds of one check in a session. Each round stands alone: no fault is carried over to the next.
type CheckRunner struct{ runner *runner }

// NewRunner returns a runner for the check. If relabel is nil, results are recorded as they are.
func (s *Session) NewRunner(check *probes.Check, relabel Relabel) CheckRunner {
	own := *s.engine
	own.relabel = relabel
	return CheckRunner{runner: own.newRunner(check, s.clusters.of(check))}
}

// RunRound runs and records one round, which waits for a job no longer than wait.
// Unfinished means that there is more to see, and the next round should start at once.
func (c CheckRunner) RunRound(ctx context.Context, wait time.Duration) (state health.State, unfinished bool) {
	return c.runner.runRound(ctx, roundDueIn(wait), nil, func(health.State) {})
}

// Record stores a result that no round gave, as if one had.
func (c CheckRunner) Record(result results.Result) {
	c.runner.engine.record(result, true)
}
