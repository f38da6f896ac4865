package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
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

// service is the daemon with its server, its outputs and its signals.
type service struct {
	file *configFile
	log  *slog.Logger
	// keepJobs leaves waiting jobs in the queue on SIGTERM.
	keepJobs bool
	// generated and beside are the demo's: when its made-up history ends, and what runs while the daemon does.
	generated time.Time
	beside    func(ctx context.Context, address string, state *store.Store)

	daemon  *engine.Daemon
	watch   *status.Status
	metrics *metrics.Metrics
}

func (s *service) Observe(result results.Result, measured bool) {
	s.metrics.Observe(result, measured)
	s.watch.Observe(result)
}

func (s *service) Forget(check string) { s.metrics.Forget(check) }

func (s *service) run() (err error) {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	outlast(syscall.SIGPIPE)
	if os.Getenv("GOGC") == "" { // most of the heap is the last round, which lives long
		debug.SetGCPercent(40)
	}
	plan, err := s.file.planWithSecrets()
	if err != nil {
		return err
	}
	state, err := store.OpenChecked(plan.Config.StateDir, s.log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, state.Close()) }()
	s.metrics, s.watch = metrics.NewMetrics(), status.New(state, s.log)
	s.daemon, err = engine.NewDaemon(plan.Config.Vantage, state, s, s.log)
	if err != nil {
		return err
	}
	s.watch.Snapshot = s.daemon.Snapshot
	s.watch.Generated = s.generated
	keepJobs := s.keepJobs
	defer func() { s.daemon.Stop(keepJobs) }()
	listener, err := net.Listen("tcp", plan.Config.Listen)
	if err != nil {
		return fmt.Errorf("%w; set listen to a free address and port", err)
	}
	if err := s.apply(plan); err != nil {
		return errors.Join(err, listener.Close())
	}
	s.log.Info("running", "version", version.String(), "checks", len(plan.Checks), "listen", listener.Addr().String(), "state_dir", plan.Config.StateDir)
	defer s.startOutputs(listener, state)()

	received := <-signals
	for ; received == syscall.SIGHUP; received = <-signals {
		s.reload()
	}
	s.log.Info("stopping", "signal", received.String())
	keepJobs = keepJobs && received == syscall.SIGTERM
	go leaveOnInterrupt(signals)
	return nil
}

// startOutputs gives a stop that must come before the daemon's, whose last rounds are cut short.
func (s *service) startOutputs(listener net.Listener, state *store.Store) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	server := web.Serve(listener, s.watch, s.metrics, s.log)
	var all sync.WaitGroup
	all.Go(func() { s.watch.Run(ctx) })
	all.Go(func() { alert.Run(ctx, s.watch, state, s.log) })
	all.Go(func() { metrics.Run(ctx, s.watch, s.metrics) })
	if s.beside != nil {
		all.Go(func() { s.beside(ctx, listener.Addr().String(), state) })
	}
	return func() {
		cancel()
		_ = server.Close() // the process is about to end
		all.Wait()
	}
}

func (s *service) apply(plan *probes.Plan) error {
	if old := s.watch.Plan(); old != nil && (old.Config.Outputs.Web.Cert == "") != (plan.Config.Outputs.Web.Cert == "") {
		return errors.New("TLS cannot be turned on or off while running; restart hpcanary, or change web back")
	}
	if err := s.daemon.Apply(plan); err != nil {
		return err
	}
	s.watch.Apply(plan)
	for _, warning := range plan.Config.File.Warnings() {
		s.log.Warn(warning.String())
	}
	return nil
}

func (s *service) reload() {
	plan, err := s.file.planWithSecrets()
	if err == nil {
		err = s.apply(plan)
	}
	s.watch.NoteReload(err == nil)
	if err == nil {
		s.log.Info("reloaded", "checks", len(plan.Checks))
		return
	}
	if problems, ok := errors.AsType[yamlfile.Problems](err); ok {
		for _, problem := range problems {
			s.log.Error(problem.String())
		}
		err = errors.New("the config has errors")
	}
	s.log.Error("the reload was refused; the old config is still running", "error", err)
}
