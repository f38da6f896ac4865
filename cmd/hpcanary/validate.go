package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output"
	"hpcanary/internal/setup/validate"
)

func validateCommand(file *configFile) *cobra.Command {
	var format format
	command := &cobra.Command{
		Use:   "validate",
		Short: "Check the config and its key files offline, and show what it will cost",
		Long: `Check the config and its key files, without contacting anything, and list every error as FILE:LINE.
Then show what its schedule asks of each cluster: logins, calls to the controller and node-hours.`,
		Example: "  hpcanary validate\n  hpcanary validate --config new.yaml --format json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			plan, err := file.planWithSecrets()
			problems, hasProblems := errors.AsType[yamlfile.Problems](err)
			if hasProblems && format == formatJSON {
				return errors.Join(err, output.WriteJSON(os.Stdout, validate.Refuse(problems)))
			}
			if err != nil {
				return err
			}
			found := validate.Describe(plan)
			for _, warning := range found.Warnings {
				warning.Message = "warning: " + warning.Message
				fmt.Fprintln(os.Stderr, warning)
			}
			return printDocument(format, found, func(screen output.Screen) { found.Print(screen, file.path) })
		},
	}
	formatFlag(command, &format)
	return command
}
