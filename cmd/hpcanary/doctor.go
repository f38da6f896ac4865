package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output"
	"hpcanary/internal/setup/doctor"
	"hpcanary/results"
)

func doctorCommand(file *configFile) *cobra.Command {
	var options doctor.Options
	var format format
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Try the set-up live, step by step, and give the fix for what is wrong",
		Long: `Walk the whole path, from the config and the login name to a job on a compute node.
It sends one job of one node to each queue and account that the checks use, and records no result.
On a restricted account it asks for a shell, to prove that none is given.
The exit status is 0 for pass, 1 for warn, 2 for a mistake to mend and 3 for could not tell.`,
		Example: "  hpcanary doctor\n  hpcanary doctor --cluster hawk --wait 10m\n  hpcanary doctor --no-jobs --format json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			options.Log = quietLog(os.Stderr)
			options.OnStep = func(doctor.Step) {}
			if format == formatText {
				options.OnStep = stepPrinter(stdoutScreen())
			}
			diagnosis, err := examine(file, options)
			if err != nil {
				return err
			}
			err = printDocument(format, diagnosis, func(output.Screen) { printDiagnosis(diagnosis) })
			if err != nil {
				return err
			}
			return exitStatus(diagnosis.Status)
		},
	}
	command.Flags().StringVar(&options.Cluster, "cluster", "", "only the cluster `NAME`")
	parsedFlag(command, &options.Wait, units.ParseDuration, "wait", "2m", "TIME", "how long to wait for each job")
	command.Flags().BoolVar(&options.NoJobs, "no-jobs", false, "submit nothing")
	command.Flags().BoolVar(&options.RetryLogin, "retry-login", false, "log in even during a back-off")
	formatFlag(command, &format)
	return command
}

// examine gives a report even on a config that has errors.
func examine(file *configFile, options doctor.Options) (doctor.Report, error) {
	plan, err := file.plan()
	if problems, ok := errors.AsType[yamlfile.Problems](err); ok {
		return doctor.Refuse(problems, options), nil
	}
	if err == nil && options.Cluster != "" {
		err = requireKnown("cluster", []string{options.Cluster}, plan.ClusterNames())
	}
	if err != nil {
		return doctor.Report{}, err
	}
	ctx, cancel := interruptible(os.Stderr)
	defer cancel()
	return doctor.Examine(ctx, plan, options), nil
}

// stepPrinter prints each step as it ends, with a heading wherever the cluster changes.
func stepPrinter(screen output.Screen) func(doctor.Step) {
	cluster := ""
	return func(step doctor.Step) {
		if step.Cluster != cluster && step.Cluster != "" {
			fmt.Fprintf(screen.Out, "\nThe cluster %s\n", step.Cluster)
		} else if step.Cluster != cluster {
			fmt.Fprintln(screen.Out)
		}
		cluster = step.Cluster
		screen.Step(step.Status, step.Step, step.Message)
		if step.Fix != "" {
			screen.Aside("Fix: " + step.Fix)
		}
	}
}

// printDiagnosis prints the closing line, after the steps.
func printDiagnosis(report doctor.Report) {
	counts := map[results.Status]int{}
	for _, step := range report.Steps {
		counts[step.Status]++
	}
	switch report.Status {
	case results.Pass:
		fmt.Printf("\nAll %d steps pass. Next: hpcanary probe, which also runs the checks' own jobs.\n", len(report.Steps))
	case results.Warn:
		fmt.Printf("\nIt works, with %s. Next: hpcanary probe\n", plaintext.Plural(counts[results.Warn], "warning"))
	case results.Unknown:
		fmt.Println("\nNot all could be tested; see the fixes above.")
	case results.Fail:
		fmt.Printf("\n%s to mend; see the fixes above.\n", plaintext.Plural(counts[results.Fail], "step"))
	}
}
