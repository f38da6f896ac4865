package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output"
	"hpcanary/results"
)

const formatNagios, formatCheckmk, formatJUnit format = "nagios", "checkmk", "junit"

// verdictFormatFlag is the --format of a command that prints verdicts.
func verdictFormatFlag(command *cobra.Command, value *format) {
	parsedFlag(command, value, "format", "text|json|nagios|checkmk|junit", string(formatText),
		yamlfile.OneOf(formatText, formatJSON, formatNagios, formatCheckmk, formatJUnit), "how to print")
}

// show prints the verdicts, and returns the status to exit with. Decision is nil but for a go or no-go.
func show(format format, states []health.State, outcome output.Outcome, decision *results.Finding, draw func(output.Screen)) (err error) {
	plugin := output.Plugin{States: states, Maintenance: outcome.Maintenance, Decision: decision}
	status := outcome.Status
	switch format {
	case formatJSON:
		err = output.WriteJSON(os.Stdout, outcome)
	case formatNagios:
		status = plugin.Status()
		err = plugin.WriteNagios(os.Stdout)
	case formatCheckmk:
		status = plugin.Status()
		err = plugin.WriteCheckmk(os.Stdout)
	case formatJUnit:
		status = plugin.Status()
		err = plugin.WriteJUnit(os.Stdout)
	default:
		draw(stdoutScreen())
	}
	if err != nil {
		return err
	}
	return exitStatus(status)
}

// tellPlugin repeats an error where the tool that runs this command will look for it.
func tellPlugin(command *cobra.Command, err error) {
	flag := command.Flags().Lookup("format")
	if _, isVerdict := errors.AsType[exitStatus](err); flag == nil || err == nil || isVerdict {
		return
	}
	if chosen, isFormat := flag.Value.(*parsed[format]); isFormat && *chosen.value == formatNagios {
		output.WriteNagiosError(os.Stdout, err)
	} else if isFormat && *chosen.value == formatCheckmk {
		output.WriteCheckmkError(os.Stdout, err)
	}
}
