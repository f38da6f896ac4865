package main

import (
	"errors"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"

	"hpcanary/internal/agent"
)

func agentCommand() *cobra.Command {
	var policy string
	command := &cobra.Command{
		Use:   "agent",
		Short: "Answer one request on the cluster (the prober starts this)",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if command.Flags().Changed("policy") && policy == "" {
				return errors.New("--policy needs a file")
			}
			// A request is seen through even if the connection is lost.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGPIPE)
			return agent.Serve(os.Stdin, os.Stdout, policy)
		},
	}
	command.Flags().StringVar(&policy, "policy", "", "do only what this `FILE` allows; see hpcanary access-kit")
	// The agent starts these itself.
	command.AddCommand(
		&cobra.Command{Use: "environment", Hidden: true, RunE: func(*cobra.Command, []string) error { return agent.PrintEnvironment(os.Stdout) }},
		&cobra.Command{Use: "storage", Hidden: true, RunE: func(*cobra.Command, []string) error { return agent.TestStorage(os.Stdin, os.Stdout) }},
		&cobra.Command{Use: "task FOLDER RANK NODE", Hidden: true, Args: cobra.ExactArgs(3), RunE: func(_ *cobra.Command, args []string) error {
			rank, err := strconv.Atoi(args[1])
			if err != nil {
				return err
			}
			return agent.RunTask(args[0], rank, args[2], os.Stdout)
		}},
	)
	return command
}
