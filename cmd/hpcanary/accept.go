package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"hpcanary/internal/lib/signature"
	"hpcanary/internal/lib/wholefile"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output"
	"hpcanary/internal/output/web"
	"hpcanary/internal/report"
	"hpcanary/internal/store"
	"hpcanary/internal/trial"
	"hpcanary/probes"
)

func acceptCommand(file *configFile) *cobra.Command {
	return group("accept", "Run an acceptance trial, report on it, or sign and verify its files",
		acceptRunCommand(file), acceptStatusCommand(file), acceptReportCommand(file), acceptSignCommand(), acceptVerifyCommand())
}

func acceptRunCommand(file *configFile) *cobra.Command {
	var format format
	var path string
	var dryRun bool
	command := &cobra.Command{
		Use:   "run --terms FILE",
		Short: "Run a trial to its end, alone or beside the daemon",
		Long: `Run the trial that the terms describe. Run it again to go on after a stop, a crash or a
reboot. SIGTERM leaves its jobs running for that, and Ctrl-C cancels them.
The exit status is 0 for pass, 2 for fail and 3 for not enough evidence.`,
		Example: "  hpcanary accept run --terms burn-in.yaml --dry-run\n  hpcanary accept run --terms burn-in.yaml",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			plan, err := file.plan()
			if err != nil {
				return err
			}
			terms, err := loadTerms(path, plan)
			if err != nil {
				return err
			}
			if dryRun {
				planned := output.NewTrialPlan(terms, terms.ScheduledChecks(plan.Config.Rules))
				return printDocument(format, planned, planned.Print)
			}
			verdict, err := runTrial(plan, terms)
			if err != nil {
				return err
			}
			return showVerdict(format, verdict)
		},
	}
	command.Flags().StringVar(&path, "terms", "", "the contract, as a `FILE`")
	command.Flags().BoolVar(&dryRun, "dry-run", false, "check the terms against the config, show what would run, and contact nothing")
	formatFlag(command, &format)
	return command
}

// loadTerms takes the value of --terms.
func loadTerms(path string, plan *probes.Plan) (*trial.Terms, error) {
	if path == "" {
		return nil, errors.New("--terms is missing; name the file with the trial's terms")
	}
	text, err := yamlfile.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the terms: %w; name a readable file with --terms", err)
	}
	terms, err := trial.ReadTerms(path, text)
	if err != nil {
		return nil, err
	}
	signatures, err := signature.Beside(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the signatures of the terms: %w", err)
	}
	return terms, errors.Join(terms.Bind(plan), terms.AddSignatures(text, signatures))
}

func runTrial(plan *probes.Plan, terms *trial.Terms) (verdict trial.Verdict, err error) {
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	state, err := store.Open(plan.Config.StateDir, log)
	if err != nil {
		return verdict, err
	}
	defer func() { err = errors.Join(err, state.Close()) }()
	ctx, cancel := trialContext(log)
	defer cancel(nil)
	runner := trial.Runner{Plan: plan, Terms: terms, OnProgress: progressLogger(log)}
	return runner.Run(ctx, state, log)
}

// trialContext returns a context that Ctrl-C cancels and that SIGTERM suspends. A trial outlasts its terminal.
func trialContext(log *slog.Logger) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	discardSignals(syscall.SIGPIPE, syscall.SIGHUP)
	go func() {
		received := <-signals
		cause := trial.ErrSuspended
		if received == os.Interrupt {
			cause = context.Canceled
		}
		log.Info("stopping; the time until the same command is run again will be unknown, unless a daemon is running")
		cancel(cause)
		exitOnSecondInterrupt(signals)
	}()
	return ctx, cancel
}

// progressLogger logs a line at each new stage, at each tenth of the time, and when a pass becomes possible or impossible.
func progressLogger(log *slog.Logger) func(trial.Verdict) {
	type milestone struct {
		stage      trial.Stage
		tenths     int
		isPossible bool
	}
	var last milestone
	return func(verdict trial.Verdict) {
		reached := milestone{stage: verdict.Stage, tenths: int(verdict.Progress * 10), isPossible: verdict.Possible}
		if reached != last {
			last = reached
			log.Info("trial", "progress", output.DescribeProgress(verdict), "pass_possible", verdict.Possible)
		}
	}
}

// showVerdict prints it, and returns the status to exit with.
func showVerdict(format format, verdict trial.Verdict) (err error) {
	if format == formatHTML {
		err = web.WriteTrialHTML(os.Stdout, verdict)
	} else {
		err = printDocument(format, verdict, func(screen output.Screen) { output.PrintTrial(screen, verdict) })
	}
	if err != nil {
		return err
	}
	return exitStatus(verdict.Status)
}

// withTrial takes the latest trial if none is named.
func withTrial(file *configFile, names []string, work func(*store.Store, store.Trial) error) error {
	return withSource(file, report.OpenOwn, func(_ *probes.Plan, source report.Source) error {
		record, err := trial.Find(source.Store, names)
		if err != nil {
			return err
		}
		return work(source.Store, record)
	})
}

func acceptStatusCommand(file *configFile) *cobra.Command {
	var format format
	command := &cobra.Command{
		Use:     "status [NAME]",
		Short:   "Show a trial's progress, its allowances, and whether it can still pass",
		Example: "  hpcanary accept status\n  hpcanary accept status hawk-acceptance --format json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			return withTrial(file, args, func(state *store.Store, record store.Trial) error {
				verdict, err := trial.Judge(state, record, time.Now())
				if err != nil {
					return err
				}
				if verdict.Stage != trial.Finished && !state.IsTrialRunning() {
					fmt.Fprintln(os.Stderr, "hpcanary: nothing is running this trial; go on with hpcanary accept run --terms FILE")
				}
				return showVerdict(format, verdict)
			})
		},
	}
	formatFlag(command, &format)
	return command
}

func acceptReportCommand(file *configFile) *cobra.Command {
	var format format
	var bundle string
	command := &cobra.Command{
		Use:   "report [NAME]",
		Short: "Write a trial's report, and a bundle of its evidence",
		Example: `  hpcanary accept report hawk-acceptance --format html > report.html
  hpcanary accept report hawk-acceptance --bundle hawk.tar.gz`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			return withTrial(file, args, func(state *store.Store, record store.Trial) error {
				if bundle != "" {
					return showTrialReportWithBundle(state, record, bundle, format)
				}
				verdict, err := trial.Judge(state, record, time.Now())
				if err != nil {
					return err
				}
				return showTrialReport(format, verdict)
			})
		},
	}
	formatFlag(command, &format, formatHTML)
	command.Flags().StringVar(&bundle, "bundle", "", "also write the evidence to `FILE`, a .tar.gz, and print its digest")
	return command
}

// showTrialReport is showVerdict, with the figures and the revisions added to the text.
func showTrialReport(format format, verdict trial.Verdict) error {
	err := showVerdict(format, verdict)
	if format == formatText {
		output.PrintTrialRecord(stdoutScreen(), verdict)
	}
	return err
}

type bundledVerdict struct {
	trial.Verdict
	Digest string `json:"digest"`
}

func showTrialReportWithBundle(state *store.Store, record store.Trial, path string, format format) error {
	var bundled bundledVerdict
	err := wholefile.Write(path, func(out *os.File) (err error) {
		bundled.Verdict, bundled.Digest, err = trial.WriteBundle(out, state, record, time.Now(), web.WriteTrialHTML)
		return err
	})
	if err != nil {
		return fmt.Errorf("cannot write the bundle %s: %w", path, err)
	}
	if format == formatJSON {
		if err := output.WriteJSON(os.Stdout, bundled); err != nil {
			return err
		}
		return exitStatus(bundled.Status)
	}
	exit := showTrialReport(format, bundled.Verdict)
	out := os.Stdout
	if format == formatHTML {
		out = os.Stderr
	}
	const wrote = "\nWrote %s. Hand this digest to the other party, by another way than the file:\n%s\n"
	if _, err := fmt.Fprintf(out, wrote, path, bundled.Digest); err != nil {
		return err
	}
	return exit
}
