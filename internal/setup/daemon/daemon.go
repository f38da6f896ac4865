// Package daemon puts together what hpcanary run is: the store, the engine, the status, and the outputs that are made from it.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"hpcanary/internal/engine"
	"hpcanary/internal/lib/version"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output/alert"
	"hpcanary/internal/output/metrics"
	"hpcanary/internal/output/web"
	"hpcanary/internal/status"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

// Service is the daemon as its caller configures it.
type Service struct {
	// LoadPlan reads the config with its secrets. It is called at the start and for each reload.
	LoadPlan func() (*probes.Plan, error)
	Log      *slog.Logger
	// KeepJobs leaves waiting jobs in the queue on SIGTERM, for the next start.
	KeepJobs bool
	// OnStop is called when a signal has begun the clean-up.
	OnStop func()

	// Generated is when the demo's made-up history ends.
	Generated time.Time
	// Beside, if set, runs for as long as the outputs do. Address is where the page is served.
	Beside func(ctx context.Context, address string, state *store.Store)
}

// running is a Service that has started. It passes the engine's results on to the metrics and the status.
type running struct {
	Service
	store   *store.Store
	engine  *engine.Daemon
	status  *status.Status
	metrics *metrics.Metrics
}

func (r *running) Observe(result results.Result, measured bool) {
	r.metrics.Observe(result, measured)
	r.status.Observe(result)
}

func (r *running) Forget(check string) { r.metrics.Forget(check) }

// Run reloads the config on SIGHUP, and stops on any other of the signals.
func (s Service) Run(signals <-chan os.Signal) (err error) {
	if os.Getenv("GOGC") == "" { // most of the heap is the last round, which lives long
		debug.SetGCPercent(40)
	}
	plan, err := s.LoadPlan()
	if err != nil {
		return err
	}
	state, err := store.OpenChecked(plan.Config.StateDir, s.Log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, state.Close()) }()

	r := &running{Service: s, store: state, status: status.New(state, s.Log), metrics: metrics.NewMetrics()}
	r.engine, err = engine.NewDaemon(plan.Config.Vantage, state, r, s.Log)
	if err != nil {
		return err
	}
	keepJobs := s.KeepJobs
	defer func() { r.engine.Stop(keepJobs) }()
	r.status.Snapshot = r.engine.Snapshot
	r.status.Follow(r.engine.Peers())
	r.status.Generated = s.Generated

	listener, err := net.Listen("tcp", plan.Config.Listen)
	if err != nil {
		return fmt.Errorf("%w; set listen to a free address and port", err)
	}
	if err := r.apply(plan); err != nil {
		return errors.Join(err, listener.Close())
	}
	s.Log.Info("running", "version", version.String(), "checks", len(plan.Checks),
		"listen", listener.Addr().String(), "state_dir", plan.Config.StateDir)
	stopOutputs := r.startOutputs(listener)
	defer stopOutputs() // before the engine stops, so that no output shows the rounds that are cut short

	received := <-signals
	for received == syscall.SIGHUP {
		r.reload()
		received = <-signals
	}
	s.Log.Info("stopping", "signal", received.String())
	keepJobs = keepJobs && received == syscall.SIGTERM
	s.OnStop()
	return nil
}

// startOutputs starts the server, the alerts and the pushes.
func (r *running) startOutputs(listener net.Listener) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	server := web.Serve(listener, r.status, r.metrics, r.Log)
	var all sync.WaitGroup
	all.Go(func() { r.status.Run(ctx) })
	all.Go(func() { alert.Run(ctx, r.status, r.store, r.Log) })
	all.Go(func() { metrics.Run(ctx, r.status, r.metrics, r.store) })
	if r.Beside != nil {
		all.Go(func() { r.Beside(ctx, listener.Addr().String(), r.store) })
	}
	return func() {
		cancel()
		_ = server.Close() // the process is about to end
		all.Wait()
	}
}

// apply makes the plan the one that runs.
func (r *running) apply(plan *probes.Plan) error {
	old := r.status.Plan()
	if old != nil && usesTLS(old) != usesTLS(plan) {
		return errors.New("TLS cannot be turned on or off while running; restart hpcanary, or change web back")
	}
	if err := r.engine.Apply(plan); err != nil {
		return err
	}
	r.status.Apply(plan)
	for _, warning := range plan.Config.File.Warnings() {
		r.Log.Warn(warning.String())
	}
	return nil
}

func usesTLS(plan *probes.Plan) bool { return plan.Config.Outputs.Web.Cert != "" }

// reload leaves the old config running if the new one is refused.
func (r *running) reload() {
	plan, err := r.LoadPlan()
	if err == nil {
		err = r.apply(plan)
	}
	r.status.NoteReload(err == nil)
	if err == nil {
		r.Log.Info("reloaded", "checks", len(plan.Checks))
		return
	}
	if problems, ok := errors.AsType[yamlfile.Problems](err); ok {
		for _, problem := range problems {
			r.Log.Error(problem.String())
		}
		err = errors.New("the config has errors")
	}
	r.Log.Error("the reload was refused; the old config is still running", "error", err)
}
