package main

import (
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/setup/daemon"
)

func runCommand(file *configFile) *cobra.Command {
	var level slog.Level
	var logFormat format
	command := &cobra.Command{
		Use:   "run",
		Short: "Run the daemon: probe on schedule, record, serve the page, and alert",
		Long: `Run every check on its schedule, record the results, serve the page, /metrics and
/api/v1, feed the outputs, and send the alerts.

SIGHUP reloads the config; a bad file leaves the old one running.
SIGTERM stops, and leaves waiting jobs in the queue for the next start.
Ctrl-C stops, and cancels them.`,
		Example: "  hpcanary run\n  hpcanary run --config /etc/hpcanary/hpcanary.yaml --log-format json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			options := &slog.HandlerOptions{Level: level}
			var handler slog.Handler = slog.NewTextHandler(os.Stderr, options)
			if logFormat == formatJSON {
				handler = slog.NewJSONHandler(os.Stderr, options)
			}
			return serve(daemon.Service{LoadPlan: file.planWithSecrets, Log: slog.New(handler), KeepJobs: true})
		},
	}
	parsedFlag(command, &level, parseLevel, "log-level", "info", "LEVEL", "debug, info, warn or error")
	parsedFlag(command, &logFormat, yamlfile.OneOf(formatText, formatJSON), "log-format", "text", "text|json", "how to write the log")
	return command
}

// serve runs the daemon under this process's signals.
func serve(service daemon.Service) error {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	discardSignals(syscall.SIGPIPE)
	service.OnStop = func() { go exitOnSecondInterrupt(signals) }
	return service.Run(signals)
}

func parseLevel(text string) (level slog.Level, err error) {
	text, err = yamlfile.OneOf("debug", "info", "warn", "error")(text)
	if err == nil {
		err = level.UnmarshalText([]byte(text))
	}
	return level, err
}
