// Package engine owns time: it starts rounds, holds them to their deadlines, and records what they find.
package engine

import (
	"log/slog"

	"github.com/jonboulle/clockwork"

	"hpcanary/internal/agent"
	"hpcanary/internal/engine/uplink"
	"hpcanary/internal/remote"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

// engine is what a one-off run, a trial and the daemon share.
type engine struct {
	store   *store.Store
	log     *slog.Logger
	vantage string
	origin  results.Origin
	// owner is the claim under which jobs are journalled.
	owner      string
	insistence remote.Insistence
	// clock is the wall clock. Only a daemon has a pulse.
	clock   clockwork.Clock
	pulse   *pulse
	lookout *lookout
	uplink  *uplink.Monitor
	// unrecorded keeps all that its rounds find out of the store.
	unrecorded bool
	// label, if set, gives what to record for a result of a trial's workload.
	label func(results.Result) []results.Result
	// onResult sees every result that is recorded.
	onResult func(result results.Result, measured bool)
}

// newEngine is as an ad-hoc run needs it. With retryLogin it tries logins even during a back-off.
func newEngine(plan *probes.Plan, state *store.Store, retryLogin bool, log *slog.Logger) *engine {
	e := &engine{
		store: state, log: log, vantage: plan.Config.Vantage, origin: results.Adhoc, owner: store.Passing + agent.NewToken(), insistence: remote.RetryOnce,
		clock: clockwork.NewRealClock(), lookout: newLookout(plan.Config.Controls), uplink: uplink.New(uplink.System{}, state),
	}
	if !plan.Config.StatesVantage {
		state.KeepVantage(e.vantage)
	}
	e.uplink.SetPeers(plan.Peers())
	if retryLogin {
		e.insistence = remote.RetryNow
	}
	return e
}

func (e *engine) owns(job store.Job) bool { return job.Owner == e.owner }
