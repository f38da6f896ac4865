package doctor

import (
	"fmt"
	"os"
	"strconv"
	"testing"

	"hpcanary/internal/agent"
)

// TestMain lets the test binary stand in for hpcanary, since a prober copies its own program to a cluster as the agent.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != "agent" {
		os.Exit(m.Run())
	}
	err := runAgent(os.Args[2:])
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runAgent(args []string) error {
	if len(args) == 0 {
		return agent.Serve(os.Stdin, os.Stdout, "")
	}
	switch args[0] {
	case "storage":
		return agent.RunIORequest(os.Stdin, os.Stdout)
	case "tasks":
		rank, err := strconv.Atoi(args[2])
		if err != nil {
			return err
		}
		return agent.RunTasks(args[1], rank, args[3], os.Stdout)
	}
	return fmt.Errorf("the tests have no agent command %q", args[0])
}
