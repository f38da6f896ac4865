package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/setup/adhoc"
	"hpcanary/internal/setup/daemon"
	"hpcanary/internal/setup/demo"
	"hpcanary/internal/store"
	"hpcanary/internal/trial"
)

func demoCommand() *cobra.Command {
	var once bool
	var settings demo.Settings
	options := probeOptions{Options: adhoc.Options{Deadline: 2 * time.Minute}}
	var help strings.Builder
	var faults []demo.Fault
	for _, fault := range demo.Faults() {
		faults = append(faults, fault.Name)
		fmt.Fprintf(&help, "\n  %-18s %s", fault.Name, fault.Story)
	}
	command := &cobra.Command{
		Use:   "demo",
		Short: "Run everything against a practice cluster on this machine",
		Long: `Start a practice cluster on loopback, and run the real probes and the real daemon
against it. It needs no root, contacts nothing else, and is removed at the end.

The faults for --break:` + help.String(),
		Example: "  hpcanary demo\n  hpcanary demo --once --break login-down",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			settings.Lasting = !once
			cluster, err := demo.Start(settings)
			if err != nil {
				return fmt.Errorf("cannot start the practice cluster: %w", err)
			}
			defer cluster.Close()
			fmt.Fprintln(os.Stderr, "This is a practice cluster on loopback: DNS, three ssh servers, the local")
			fmt.Fprintln(os.Stderr, "batch system and a scratch folder. The probes are the real ones.")
			fmt.Fprintln(os.Stderr, cluster.Story)
			file := &configFile{path: cluster.Config}
			if once {
				return probe(file, options)
			}
			return serveDemo(file, cluster)
		},
	}
	command.Flags().BoolVar(&once, "once", false, "probe once and exit, as probe does")
	command.Flags().StringVar(&settings.Listen, "listen", "", "serve on `ADDRESS:PORT` (default 127.0.0.1:9470, or a free port)")
	command.Flags().BoolVarP(&options.Verbose, "verbose", "v", false, "with --once, show every target")
	parsedFlag(command, &settings.Fault, yamlfile.OneOf(faults...), "break", "", "FAULT", "break something, to see it named")
	verdictFormatFlag(command, &options.format)
	return command
}

// serveDemo gives the daemon a made-up history, and a trial to run beside it.
func serveDemo(file *configFile, cluster *demo.Cluster) error {
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	now := time.Now()
	plan, err := file.plan()
	if err != nil {
		return err
	}
	terms, err := loadTerms(cluster.Terms, plan)
	if err != nil {
		return err
	}
	if err := demo.GeneratePast(plan.Config, now, log); err != nil {
		return err
	}
	runPracticeTrial := func(ctx context.Context, address string, state *store.Store) {
		printWhereToLook(address, file.path)
		runner := trial.Runner{Plan: plan, Terms: terms, OnProgress: func(trial.Verdict) {}}
		_, err := runner.Run(ctx, state, log)
		if err != nil && ctx.Err() == nil {
			log.Error("the practice trial has stopped", "error", err)
		}
	}
	return serve(daemon.Service{LoadPlan: file.planWithSecrets, Log: log, Generated: now, Beside: runPracticeTrial})
}

func printWhereToLook(address, config string) {
	program := os.Args[0]
	if strings.Contains(program, "go-build") {
		program = "go run ./cmd/hpcanary"
	}
	if strings.ContainsAny(config, " '\"$\\") {
		config = process.Quote(config)
	}
	fmt.Printf(`
The daemon is running against the practice cluster. Look at:

  http://%s/          the page; its history before now is generated
  http://%[1]s/public/   what the cluster's users would see
  http://%[1]s/metrics   for Prometheus
  %[3]s   its config

and, in another terminal:

  %[2]s status -c %[3]s
  %[2]s history login -c %[3]s

Ctrl-C stops it and removes everything.

`, address, program, config)
}
