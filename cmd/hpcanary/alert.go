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

type testOutcome struct {
	Receiver string `json:"receiver"`
	To       string `json:"to"`
	Sent     bool   `json:"sent"`
	Error    string `json:"error,omitempty"`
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
			outcomes := make([]testOutcome, len(receivers))
			var all sync.WaitGroup
			for i, receiver := range receivers {
				all.Go(func() {
					outcomes[i] = testOutcome{Receiver: receiver.Name, To: receiver.Place, Sent: true}
					if err := alert.Test(context.Background(), plan.Config, receiver); err != nil {
						outcomes[i].Sent = false
						outcomes[i].Error = plaintext.Line(err.Error(), 500)
					}
				})
			}
			all.Wait()
			return showTests(format, receivers, outcomes)
		},
	}
	formatFlag(command, &format)
	return group("alert", "Try the receivers of alerts", command)
}

func chooseReceivers(all []config.Receiver, names []string) ([]config.Receiver, error) {
	if len(all) == 0 {
		return nil, errors.New("the config has no receivers; add one, as in alerts: {chat: {kind: slack, url_file: slack.url}}")
	}
	var known []string
	for _, receiver := range all {
		known = append(known, receiver.Name)
	}
	return slices.DeleteFunc(slices.Clone(all), func(receiver config.Receiver) bool { return len(names) > 0 && !slices.Contains(names, receiver.Name) }),
		requireKnown("receiver", names, slices.Compact(known))
}

func showTests(format format, receivers []config.Receiver, outcomes []testOutcome) error {
	status := results.Pass
	for i, outcome := range outcomes {
		line := "sent    " + receivers[i].String()
		if !outcome.Sent {
			status = results.Fail
			line = "FAILED  " + receivers[i].String() + ": " + outcome.Error
		}
		if format == formatText {
			fmt.Println(line)
		}
	}
	if format == formatJSON {
		if err := output.WriteJSON(os.Stdout, struct {
			Receivers []testOutcome `json:"receivers"`
		}{outcomes}); err != nil {
			return err
		}
	}
	return exitStatus(status)
}
