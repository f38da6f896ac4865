package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"hpcanary/internal/lib/wholefile"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output"
	"hpcanary/internal/output/web"
	"hpcanary/internal/store"
	"hpcanary/internal/trial"
	"hpcanary/probes"
)

func acceptCommand(file *configFile) *cobra.Command {
	return group("accept", "Run an acceptance trial, report on it, or verify a bundle",
		acceptRunCommand(file), acceptStatusCommand(file), acceptReportCommand(file), acceptVerifyCommand())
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
				return showPlan(format, output.NewTrialPlan(terms, terms.Named(plan.Config.Rules)))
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

func showPlan(format format, plan output.TrialPlan) error {
	if format == formatJSON {
		return output.WriteJSON(os.Stdout, plan)
	}
	plan.Print(stdoutScreen())
	return nil
}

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
	return terms, terms.Bind(plan)
}

func runTrial(plan *probes.Plan, terms *trial.Terms) (verdict trial.Verdict, err error) {
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	state, err := store.Open(plan.Config.StateDir, log)
	if err != nil {
		return verdict, err
	}
	defer func() { err = errors.Join(err, state.Close()) }()
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	outlast(syscall.SIGPIPE, syscall.SIGHUP) // a trial outlasts its terminal
	go func() {
		cause := trial.ErrSuspended
		if <-signals == os.Interrupt {
			cause = context.Canceled
		}
		log.Info("stopping; the time until the same command is run again will be unknown, unless a daemon is running")
		cancel(cause)
		leaveOnInterrupt(signals)
	}()
	var said string
	return trial.Runner{Plan: plan, Terms: terms, OnProgress: func(verdict trial.Verdict) {
		if gist := fmt.Sprint(verdict.Stage, int(verdict.Progress*10), verdict.Possible); gist != said {
			said = gist
			log.Info("trial", "progress", output.DescribeProgress(verdict), "pass_possible", verdict.Possible)
		}
	}}.Run(ctx, state, log)
}

// showVerdict prints it, and returns the status to exit with.
func showVerdict(format format, verdict trial.Verdict) (err error) {
	switch format {
	case formatJSON:
		err = output.WriteJSON(os.Stdout, verdict)
	case formatHTML:
		err = web.WriteTrialHTML(os.Stdout, verdict)
	default:
		output.PrintTrial(stdoutScreen(), verdict)
	}
	if err != nil {
		return err
	}
	return exitStatus(verdict.Status)
}

// withTrial takes the latest if none is named.
func withTrial(file *configFile, args []string, work func(*store.Store, store.Trial) error) error {
	plan, err := file.read()
	if err != nil {
		return err
	}
	var trials []store.Trial
	state, err := store.OpenExisting(plan.Config.StateDir, quietLog(os.Stderr))
	if err == nil {
		defer state.Close()
		trials, err = state.Trials()
	}
	if err != nil && !errors.Is(err, store.ErrEmpty) {
		return err
	}
	if len(trials) == 0 {
		return errors.New("there has been no trial; start one with hpcanary accept run --terms FILE")
	}
	var names []string
	for _, record := range slices.Backward(trials) {
		names = append(names, record.Name)
		if len(args) == 0 || args[0] == record.Name {
			return work(state, record)
		}
	}
	return requireKnown("trial", args, names)
}

func acceptStatusCommand(file *configFile) *cobra.Command {
	var format format
	command := &cobra.Command{
		Use: "status [NAME]", Short: "Show a trial's progress, its allowances, and whether it can still pass", Args: cobra.MaximumNArgs(1),
		Example: "  hpcanary accept status\n  hpcanary accept status hawk-acceptance --format json",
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
		Use: "report [NAME]", Short: "Write a trial's report, and a bundle of its evidence", Args: cobra.MaximumNArgs(1),
		Example: "  hpcanary accept report hawk-acceptance --format html > report.html\n  hpcanary accept report hawk-acceptance --bundle hawk.tar.gz",
		RunE: func(_ *cobra.Command, args []string) error {
			return withTrial(file, args, func(state *store.Store, record store.Trial) error {
				if bundle != "" {
					return reportWithBundle(state, record, bundle, format)
				}
				verdict, err := trial.Judge(state, record, time.Now())
				if err != nil {
					return err
				}
				return showReport(format, verdict)
			})
		},
	}
	parsedFlag(command, &format, "format", "text|json|html", "text", yamlfile.OneOf(formatText, formatJSON, formatHTML), "how to print")
	command.Flags().StringVar(&bundle, "bundle", "", "also write the evidence to `FILE`, a .tar.gz, and print its digest")
	return command
}

// showReport adds the figures and the revisions to the text.
func showReport(format format, verdict trial.Verdict) error {
	err := showVerdict(format, verdict)
	if format == formatText {
		output.PrintTrialRecord(stdoutScreen(), verdict)
	}
	return err
}

func reportWithBundle(state *store.Store, record store.Trial, path string, format format) error {
	var verdict trial.Verdict
	var digest string
	err := wholefile.Write(path, func(out *os.File) (err error) {
		verdict, digest, err = trial.WriteBundle(out, state, record, time.Now(), web.WriteTrialHTML)
		return err
	})
	if err != nil {
		return fmt.Errorf("cannot write the bundle %s: %w", path, err)
	}
	if format == formatJSON {
		return cmp.Or[error](output.WriteJSON(os.Stdout, bundled{verdict, digest}), exitStatus(verdict.Status))
	}
	err, said := showReport(format, verdict), os.Stdout
	if format == formatHTML {
		said = os.Stderr
	}
	_, unsaid := fmt.Fprintf(said, "\nWrote %s. Hand this digest to the other party, by another way than the file:\n%s\n", path, digest)
	return cmp.Or(unsaid, err)
}

type bundled struct {
	trial.Verdict
	Digest string `json:"digest"`
}
