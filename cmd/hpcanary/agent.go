package main

import (
	"errors"
	"io"
	"os"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"

	"hpcanary/internal/agent"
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
			outlast(syscall.SIGHUP, syscall.SIGPIPE)
			return agent.Serve(os.Stdin, os.Stdout, policy)
		},
	}
	command.Flags().StringVar(&policy, "policy", "", "do only what this `FILE` allows; see hpcanary access-kit")
	// The agent starts these itself.
	command.AddCommand(
		&cobra.Command{Use: "environment", Hidden: true, RunE: func(*cobra.Command, []string) error { return agent.PrintEnvironment(os.Stdout) }},
		&cobra.Command{Use: "storage", Hidden: true, RunE: func(*cobra.Command, []string) error { return agent.RunIORequest(os.Stdin, os.Stdout) }},
		inJobCommand("tasks FOLDER RANK NODE", agent.RunTasks),
		inJobCommand("mpi FOLDER TASK NODES", agent.RunMPI),
	)
	return command
}

func inJobCommand(use string, run func(folder string, number int, nodes string, out io.Writer) error) *cobra.Command {
	return &cobra.Command{Use: use, Hidden: true, Args: cobra.ExactArgs(3), RunE: func(_ *cobra.Command, args []string) error {
		number, err := strconv.Atoi(args[1])
		if err != nil {
			return err
		}
		return run(args[0], number, args[2], os.Stdout)
	}}
}
