package main

import (
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"

	"hpcanary/internal/output"
)

// verdictFormatFlag is the --format of a command that prints verdicts.
func verdictFormatFlag(command *cobra.Command, value *format) {
	formatFlag(command, value, formatHTML, formatNagios, formatCheckmk, formatJUnit)
}

// verdicts are what probe and status print, in the form that each format takes.
type verdicts struct {
	json      output.Outcome
	plugin    output.Plugin
	printText func(output.Screen)
	writeHTML func(io.Writer) error
}

// show prints the verdicts, and returns the status to exit with.
func (v verdicts) show(format format) (err error) {
	worst := v.json.Status
	switch format {
	case formatHTML:
		err = v.writeHTML(os.Stdout)
	case formatNagios:
		worst = v.plugin.Status()
		err = v.plugin.WriteNagios(os.Stdout)
	case formatCheckmk:
		worst = v.plugin.Status()
		err = v.plugin.WriteCheckmk(os.Stdout)
	case formatJUnit:
		worst = v.plugin.Status()
		err = v.plugin.WriteJUnit(os.Stdout)
	default:
		err = printDocument(format, v.json, v.printText)
	}
	if err != nil {
		return err
	}
	return exitStatus(worst)
}

// printPluginError repeats a command's error on stdout if its format is for Nagios or Checkmk, which do not read stderr.
func printPluginError(command *cobra.Command, err error) {
	_, isVerdict := errors.AsType[exitStatus](err)
	flag := command.Flags().Lookup("format")
	if err == nil || isVerdict || flag == nil {
		return
	}
	chosen, isFormat := flag.Value.(*parsed[format])
	if !isFormat {
		return
	}
	switch *chosen.value {
	case formatNagios:
		output.WriteNagiosError(os.Stdout, err)
	case formatCheckmk:
		output.WriteCheckmkError(os.Stdout, err)
	default:
	}
}
