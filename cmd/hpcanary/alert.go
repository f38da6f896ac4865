package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"hpcanary/config"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/output"
	"hpcanary/internal/output/alert"
	"hpcanary/results"
)

// testOutcome says whether one receiver took the test alert.
type testOutcome struct {
	Receiver string `json:"receiver"`
	To       string `json:"to"`
	Sent     bool   `json:"sent"`
	Error    string `json:"error,omitempty"`

	// label is the receiver and its place, as the text format shows them.
	label string
}

// testOutcomes is the JSON that alert test prints.
type testOutcomes struct {
	Receivers []testOutcome `json:"receivers"`
}

func alertCommand(file *configFile) *cobra.Command {
	var format format
	command := &cobra.Command{
		Use:   "test [RECEIVER...]",
		Short: "Send a test alert to each receiver, or to those that are named",
		Long: `Send a message that says it is a test, once, the way that a real alert would go.
The exit status is 0 if every receiver took it, and 2 if one did not.`,
		Example: "  hpcanary alert test\n  hpcanary alert test ops-mail",
		RunE: func(_ *cobra.Command, names []string) error {
			plan, err := file.readWithSecrets()
			if err != nil {
				return err
			}
			receivers, err := chooseReceivers(plan.Config.Outputs.Receivers, names)
			if err != nil {
				return err
			}
			outcomes := sendTestAlerts(plan.Config, receivers)
			return printTestOutcomes(format, outcomes)
		},
	}
	formatFlag(command, &format)
	return group("alert", "Try the receivers of alerts", command)
}

// chooseReceivers returns those that are named, or all of them if none is.
func chooseReceivers(all []config.Receiver, names []string) ([]config.Receiver, error) {
	if len(all) == 0 {
		return nil, errors.New("the config has no receivers; add one, as in alerts: {chat: {kind: slack, url_file: slack.url}}")
	}
	var known []string
	var chosen []config.Receiver
	for _, receiver := range all {
		known = append(known, receiver.Name)
		if len(names) == 0 || slices.Contains(names, receiver.Name) {
			chosen = append(chosen, receiver)
		}
	}
	known = slices.Compact(known) // an entry with several addresses gives several receivers of one name
	return chosen, requireKnown("receiver", names, known)
}

// sendTestAlerts sends to all the receivers at once, so that a dead one holds up no other.
func sendTestAlerts(settings *config.Config, receivers []config.Receiver) []testOutcome {
	outcomes := make([]testOutcome, len(receivers))
	var sending sync.WaitGroup
	for i, receiver := range receivers {
		sending.Go(func() {
			err := alert.Test(context.Background(), settings, receiver)
			outcomes[i] = testOutcome{Receiver: receiver.Name, To: receiver.Place, Sent: err == nil, label: receiver.String()}
			if err != nil {
				outcomes[i].Error = plaintext.Line(err.Error(), 500)
			}
		})
	}
	sending.Wait()
	return outcomes
}

// printTestOutcomes returns the command's exit status.
func printTestOutcomes(format format, outcomes []testOutcome) error {
	status := results.Pass
	for _, outcome := range outcomes {
		line := "sent    " + outcome.label
		if !outcome.Sent {
			status = results.Fail
			line = "FAILED  " + outcome.label + ": " + outcome.Error
		}
		if format == formatText {
			fmt.Println(line)
		}
	}
	if format == formatJSON {
		err := output.WriteJSON(os.Stdout, testOutcomes{Receivers: outcomes})
		if err != nil {
			return err
		}
	}
	return exitStatus(status)
}
