package main

import (
	"errors"
	"io"
	"os"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/journey"
)

func agentCommand() *cobra.Command {
	var policy string
	command := &cobra.Command{
		Use:     "agent",
		Short:   "Answer one request on the cluster (the prober starts this)",
		Example: "  hpcanary agent --policy /etc/hpcanary/policy.yaml",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if command.Flags().Changed("policy") && policy == "" {
				return errors.New("--policy needs a file")
			}
			// A request is seen through even if the connection is lost.
			discardSignals(syscall.SIGHUP, syscall.SIGPIPE)
			return agent.Serve(os.Stdin, os.Stdout, policy)
		},
	}
	command.Flags().StringVar(&policy, "policy", "", "do only what this `FILE` allows; see hpcanary access-kit")
	command.AddCommand(
		hiddenCommand("environment", func([]string) error { return agent.PrintEnvironment(os.Stdout) }),
		hiddenCommand("storage", func([]string) error { return agent.RunIORequest(os.Stdin, os.Stdout) }),
		hiddenCommand("journey", func([]string) error { return journey.Serve(os.Stdin, os.Stdout) }),
		inJobCommand("tasks FOLDER RANK NODE", agent.RunTasks),
		inJobCommand("mpi FOLDER TASK NODES", agent.RunMPI),
	)
	return command
}

// hiddenCommand is one that only the agent itself starts.
func hiddenCommand(use string, run func(args []string) error) *cobra.Command {
	return &cobra.Command{
		Use:    use,
		Hidden: true,
		RunE:   func(_ *cobra.Command, args []string) error { return run(args) },
	}
}

// inJobCommand is a hidden command that a job's script starts.
func inJobCommand(use string, run func(folder string, number int, nodes string, out io.Writer) error) *cobra.Command {
	command := hiddenCommand(use, func(args []string) error {
		number, err := strconv.Atoi(args[1])
		if err != nil {
			return err
		}
		return run(args[0], number, args[2], os.Stdout)
	})
	command.Args = cobra.ExactArgs(3)
	return command
}
