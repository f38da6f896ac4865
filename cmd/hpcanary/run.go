package main

import (
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"hpcanary/internal/lib/yamlfile"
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
			return (&service{file: file, log: slog.New(handler), keepJobs: true}).run()
		},
	}
	parsedFlag(command, &level, "log-level", "LEVEL", "info", parseLevel, "debug, info, warn or error")
	parsedFlag(command, &logFormat, "log-format", "text|json", "text", yamlfile.OneOf(formatText, formatJSON), "how to write the log")
	return command
}

func parseLevel(text string) (level slog.Level, err error) {
	text, err = yamlfile.OneOf("debug", "info", "warn", "error")(text)
	if err == nil {
		err = level.UnmarshalText([]byte(text))
	}
	return level, err
}
