package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"hpcanary/config"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/store"
	"hpcanary/probes"
)

// configFile is the --config flag.
type configFile struct{ path string }

func (f *configFile) find() (string, error) {
	if f.path != "" {
		return f.path, nil
	}
	for _, path := range []string{"hpcanary.yaml", "/etc/hpcanary/hpcanary.yaml"} {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			f.path = path
			return path, nil
		}
	}
	return "", errors.New("there is no ./hpcanary.yaml or /etc/hpcanary/hpcanary.yaml; write one with hpcanary init USER@HOST, name one with --config FILE, or try hpcanary demo")
}

func explainUnreadable(err error) error {
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return fmt.Errorf("cannot read the config: %w; name a readable file with --config", err)
	}
	return err
}

// plan loads everything that running the checks takes.
func (f *configFile) plan() (*probes.Plan, error) {
	path, err := f.find()
	if err != nil {
		return nil, err
	}
	plan, err := probes.Load(path)
	return withVantage(plan, err)
}

// withVantage takes the prober's name from its state folder, so that renaming the host changes no history.
func withVantage(plan *probes.Plan, err error) (*probes.Plan, error) {
	if err == nil && !plan.Config.StatesVantage {
		plan.Config.Vantage = store.VantageOf(plan.Config.StateDir, plan.Config.Vantage)
	}
	return plan, explainUnreadable(err)
}

// planWithSecrets also needs what serving and sending take, which a probe by hand must not.
func (f *configFile) planWithSecrets() (*probes.Plan, error) { return withSecrets(f.plan()) }

func (f *configFile) readWithSecrets() (*probes.Plan, error) { return withSecrets(f.read()) }

func withSecrets(plan *probes.Plan, err error) (*probes.Plan, error) {
	if err != nil {
		return nil, err
	}
	plan.Config.Outputs.RejectUnreadable()
	return plan, plan.Config.File.Err()
}

// read is for commands that only read results, and so need no key.
func (f *configFile) read() (*probes.Plan, error) {
	path, err := f.find()
	if err != nil {
		return nil, err
	}
	plan, err := probes.Read(path)
	return withVantage(plan, err)
}

// parsed is a flag that is read as the same value would be in the config.
type parsed[T any] struct {
	value      *T
	parse      yamlfile.Parser[T]
	text, kind string
}

func (p *parsed[T]) String() string { return p.text }
func (p *parsed[T]) Type() string   { return p.kind }

func (p *parsed[T]) Set(text string) (err error) {
	p.text = text
	*p.value, err = p.parse(text)
	return err
}

// parsedFlag adds a flag. An empty fallback leaves the value zero.
func parsedFlag[T any](command *cobra.Command, value *T, name, kind, fallback string, parse yamlfile.Parser[T], usage string) {
	flag := &parsed[T]{value: value, parse: parse, kind: kind}
	if fallback != "" {
		if err := flag.Set(fallback); err != nil {
			panic("BUG: the default of --" + name + " does not parse: " + err.Error())
		}
	}
	command.Flags().Var(flag, name, usage)
}

type format string

const (
	formatText format = "text"
	formatJSON format = "json"
)

func formatFlag(command *cobra.Command, value *format) {
	parsedFlag(command, value, "format", "text|json", string(formatText), yamlfile.OneOf(formatText, formatJSON), "how to print")
}

func checkNames(checks []*config.Check) []string {
	names := make([]string, len(checks))
	for i, check := range checks {
		names[i] = check.Name
	}
	return names
}

// requireKnown refuses a name that is not among those of its kind.
func requireKnown(kind string, names, known []string) error {
	for _, name := range names {
		if !slices.Contains(known, name) {
			return fmt.Errorf("no %s is named %q; %s", kind, name, yamlfile.Suggest(name, known))
		}
	}
	return nil
}

// quietLog is for commands that end: it says only what needs attention.
func quietLog(out io.Writer) *slog.Logger {
	return slog.New(slog.NewTextHandler(out, &slog.HandlerOptions{
		Level: slog.LevelWarn,
		ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
			if attr.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return attr
		},
	}))
}

// interruptible returns a context that the first signal ends. After that, only a
// second Ctrl-C stops the clean-up: timeout(1) and systemd send their signal twice.
func interruptible(say io.Writer) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	outlast(syscall.SIGPIPE)
	go func() {
		<-signals
		fmt.Fprintln(say, "Stopping and cleaning up. Press Ctrl-C again to leave at once.")
		cancel()
		leaveOnInterrupt(signals)
	}()
	return ctx, cancel
}

// outlast keeps the signals from ending this process. With signal.Ignore, the programs that it starts would ignore them too.
func outlast(signals ...os.Signal) { signal.Notify(make(chan os.Signal, 1), signals...) }

// leaveOnInterrupt passes over the echo of the first signal, which "go run" and terminals may deliver.
func leaveOnInterrupt(signals <-chan os.Signal) {
	first := time.Now()
	for received := range signals {
		if received == os.Interrupt && time.Since(first) > 200*time.Millisecond {
			fmt.Fprintln(os.Stderr, "hpcanary: left without cleaning up; run hpcanary cleanup")
			os.Exit(exitCouldNotTell)
		}
	}
}
