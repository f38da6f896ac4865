package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"hpcanary/internal/engine"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/output"
	"hpcanary/internal/store"
	"hpcanary/probes"
)

type leftoverList struct {
	Jobs []engine.Leftover `json:"jobs"`
}

func cleanupCommand(file *configFile) *cobra.Command {
	var format format
	var dryRun bool
	command := &cobra.Command{
		Use:     "cleanup",
		Short:   "Cancel our jobs and remove their files",
		Example: "  hpcanary cleanup --dry-run\n  hpcanary cleanup",
		Long: `Cancel the jobs that the journal says are ours, and remove their folders.
Jobs that a running daemon or probe is following are left to it.
The exit status is 3 if anything could not be removed.`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			plan, err := file.plan()
			if err != nil {
				return err
			}
			leftovers, err := cleanup(plan, dryRun)
			if err != nil {
				return err
			}
			err = printDocument(format, leftoverList{Jobs: leftovers}, func(screen output.Screen) { printLeftovers(screen, leftovers) })
			remains := func(job engine.Leftover) bool { return job.Outcome == engine.Remains }
			if slices.ContainsFunc(leftovers, remains) {
				return errors.New("some jobs remain; mend the cause and run cleanup again")
			}
			return err
		},
	}
	formatFlag(command, &format)
	command.Flags().BoolVar(&dryRun, "dry-run", false, "list what would be removed, and contact nothing")
	return command
}

func cleanup(plan *probes.Plan, dryRun bool) ([]engine.Leftover, error) {
	log := quietLog(os.Stderr)
	state, err := store.OpenExisting(plan.Config.StateDir, log)
	if errors.Is(err, store.ErrEmpty) {
		return []engine.Leftover{}, nil
	}
	if err != nil {
		return nil, err
	}
	defer state.Close()
	return engine.Cleanup(plan, state, dryRun, log)
}

func printLeftovers(screen output.Screen, leftovers []engine.Leftover) {
	if len(leftovers) == 0 {
		fmt.Println("The journal holds no jobs.")
		return
	}
	var rows [][]string
	for _, job := range leftovers {
		rows = append(rows, []string{job.Cluster, job.Check, plaintext.Line(job.ID, 40), job.Name, string(job.Outcome)})
	}
	screen.Table([]string{"CLUSTER", "CHECK", "JOB", "NAME", "OUTCOME"}, rows)
}
