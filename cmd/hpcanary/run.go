package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"hpcanary/internal/engine"
	"hpcanary/internal/output"
	"hpcanary/internal/store"
	"hpcanary/internal/version"
	"hpcanary/internal/web"
	"hpcanary/internal/yamlfile"
	"hpcanary/probes"
)

func runCommand(file *configFile) *cobra.Command {
	var level slog.Level
	var logFormat format
	command := &cobra.Command{
		Use:   "run",
		Short: "Run the daemon: probe on schedule, record, and serve /metrics",
		Long: `Run every check on its schedule, record the results, and serve them.

SIGHUP reloads the config; a bad file leaves the old one running.
SIGTERM stops, and leaves waiting jobs in the queue for the next start.
Ctrl-C stops, and cancels them.`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			options := &slog.HandlerOptions{Level: level}
			var handler slog.Handler = slog.NewTextHandler(os.Stderr, options)
			if logFormat == formatJSON {
				handler = slog.NewJSONHandler(os.Stderr, options)
			}
			return (&service{file: file, log: slog.New(handler), keepJobs: true, onReady: func(string) {}}).run()
		},
	}
	parsedFlag(command, &level, "log-level", "LEVEL", "info", parseLevel, "debug, info, warn or error")
	parsedFlag(command, &logFormat, "log-format", "text|json", "text", yamlfile.OneOf(formatText, formatJSON), "how to write the log")
	return command
}

func parseLevel(text string) (level slog.Level, err error) {
	if text, err = yamlfile.OneOf("debug", "info", "warn", "error")(text); err == nil {
		err = level.UnmarshalText([]byte(text))
	}
	return level, err
}

// service is the daemon with its server and its signals.
type service struct {
	file *configFile
	log  *slog.Logger
	// keepJobs leaves waiting jobs in the queue on SIGTERM.
	keepJobs bool
	onReady  func(address string)

	daemon       *engine.Daemon
	zone         atomic.Pointer[time.Location]
	reloadFailed atomic.Bool
}

func (s *service) run() (err error) {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE)
	plan, err := s.file.plan()
	if err != nil {
		return err
	}
	state, err := store.Open(plan.Config.StateDir, s.log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, state.Close()) }()
	metrics := output.NewMetrics()
	if s.daemon, err = engine.NewDaemon(plan.Config.Vantage, state, metrics, s.log); err != nil {
		return err
	}
	keepJobs := s.keepJobs
	defer func() { s.daemon.Stop(keepJobs) }()
	listener, err := net.Listen("tcp", plan.Config.Listen)
	if err != nil {
		return fmt.Errorf("%w; set listen to a free address and port", err)
	}
	server := web.NewServer(web.Source{Metrics: metrics, Scrape: s.scrape, Now: func() time.Time { return time.Now().In(s.zone.Load()) }}, s.log)
	if err := s.apply(plan); err != nil {
		return errors.Join(err, listener.Close())
	}
	defer server.Close()
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.log.Error("the server has stopped; probing goes on", "error", err)
		}
	}()
	s.log.Info("running", "version", version.String(), "checks", len(plan.Checks), "listen", listener.Addr().String(), "state_dir", plan.Config.StateDir)
	s.onReady(listener.Addr().String())

	received := <-signals
	for ; received == syscall.SIGHUP; received = <-signals {
		s.reload()
	}
	s.log.Info("stopping", "signal", received.String())
	keepJobs = keepJobs && received == syscall.SIGTERM
	go leaveOnInterrupt(signals)
	return nil
}

func (s *service) apply(plan *probes.Plan) error {
	if err := s.daemon.Apply(plan); err != nil {
		return err
	}
	s.zone.Store(plan.Config.Timezone)
	for _, warning := range plan.Config.File.Warnings() {
		s.log.Warn(warning.String())
	}
	return nil
}

func (s *service) reload() {
	plan, err := s.file.plan()
	if err == nil {
		err = s.apply(plan)
	}
	s.reloadFailed.Store(err != nil)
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

func (s *service) scrape() output.Scrape {
	snapshot := s.daemon.Snapshot(time.Now())
	return output.Scrape{
		States: snapshot.States, ControllerCalls: snapshot.ControllerCalls, Controls: snapshot.Controls, Maintenance: snapshot.Maintenance,
		StoreWorks: snapshot.StoreWorks, ReloadWorked: !s.reloadFailed.Load(),
	}
}
