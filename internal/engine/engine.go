// Package engine owns time: it starts rounds, holds them to their deadlines, and records what they find.
//
// There are three ways in. A Daemon runs checks on their schedules. Once runs each of them one time, for hpcanary probe.
// A Session leaves it to its caller what to run and when.
//
// All three run a round in the same way. A runner asks the check for its tasks (round.go) and runs them at once (tasks.go).
// It turns a failure unknown if the prober may be at fault (prober_fault.go), gives the round a verdict and adds the faults
// that still stand from earlier rounds (judge.go), and records the results (record.go).
package engine

import (
	"log/slog"
	"sync/atomic"

	"github.com/jonboulle/clockwork"

	"hpcanary/internal/agent"
	"hpcanary/internal/engine/uplink"
	"hpcanary/internal/remote"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

// engine is what a Daemon, a Once and a Session share.
type engine struct {
	store   *store.Store
	log     *slog.Logger
	vantage string
	origin  results.Origin
	// owner is the claim under which jobs are journalled.
	owner       string
	retryPolicy remote.RetryPolicy
	// clock is the wall clock.
	clock clockwork.Clock
	// stalls is nil except in a daemon.
	stalls *stallDetector
	// connectivity tells whether the prober's own network works, if the config has controls. Otherwise uplink does.
	connectivity *connectivity
	uplink       *uplink.Monitor

	// hasPeers means that other probers' verdicts are joined with its own. Only a daemon sets it.
	hasPeers *atomic.Bool
	// unrecorded keeps all that its rounds find out of the store.
	unrecorded bool
	// relabel, if set, gives what to record in the place of each result.
	relabel Relabel
	// onResult, if set, sees every result that is recorded.
	onResult func(result results.Result, measured bool)
}

// newEngine returns an engine for an ad-hoc run. With retryLogin it tries logins even during a back-off.
func newEngine(plan *probes.Plan, state *store.Store, retryLogin bool, log *slog.Logger) *engine {
	e := &engine{
		store:        state,
		log:          log,
		vantage:      plan.Config.Vantage,
		origin:       results.Adhoc,
		owner:        store.OneOffClaim + agent.NewToken(),
		retryPolicy:  remote.RetryOnce,
		clock:        clockwork.NewRealClock(),
		connectivity: newConnectivity(plan.Config.Controls),
		uplink:       uplink.New(uplink.System{}, state),
		hasPeers:     new(atomic.Bool),
	}
	if !plan.Config.StatesVantage {
		state.KeepVantage(e.vantage)
	}
	e.uplink.SetPeers(plan.Peers())
	if retryLogin {
		e.retryPolicy = remote.RetryNow
	}
	return e
}

func (e *engine) owns(job store.Job) bool { return job.Owner == e.owner }
