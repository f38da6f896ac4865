// Command hpcanary probes HPC clusters from outside, as their users meet them.
//
// This package reads flags, handles signals, chooses an output format and gives the exit code.
// Each command has a file here, and its work is done by a package under internal.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"hpcanary/internal/lib/version"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// exitStatus ends the program as a Nagios plugin would, once the verdict has been printed.
type exitStatus results.Status

func (s exitStatus) Error() string { return string(s) }

const exitCouldNotTell = 3

func main() { os.Exit(execute()) }

func execute() (code int) {
	defer func() { // Go's own status for a panic is 2, which would read as a failed cluster
		if cause := recover(); cause != nil {
			fmt.Fprintf(os.Stderr, "hpcanary crashed; please report this: %v\n%s", cause, debug.Stack())
			code = exitCouldNotTell
		}
	}()
	command, err := rootCommand().ExecuteC()
	printPluginError(command, err)
	return exitCodeOf(cmp.Or(err, stdoutErr))
}

// exitCodeOf also prints the error, unless it is only a verdict's status.
func exitCodeOf(err error) int {
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return output.PluginCode(results.Status(status))
	}
	if problems, ok := errors.AsType[yamlfile.Problems](err); ok {
		fmt.Fprintln(os.Stderr, problems)
	} else {
		fmt.Fprintln(os.Stderr, "hpcanary:", store.WithAdvice(err))
	}
	return exitCouldNotTell
}

func rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "hpcanary",
		Short: "Probe an HPC cluster from outside, as its users meet it",
		Long: `hpcanary resolves a cluster's login name, logs in to every node behind it, submits
tiny jobs, and exercises scratch and the interconnect. It says what is broken and where.

New here? Try hpcanary demo, and then hpcanary init USER@HOST.`,
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, command.CommandPath())
	})
	root.Flags().Bool("version", false, "print the version") // cobra's own would take -v, which elsewhere is --verbose
	root.SetVersionTemplate("hpcanary {{.Version}}\n")
	file := new(configFile)
	const usual = "(default ./hpcanary.yaml, then /etc/hpcanary/hpcanary.yaml)"
	root.PersistentFlags().StringVarP(&file.path, "config", "c", "", "the config `FILE` "+usual)
	root.AddCommand( // in the order of the help
		demoCommand(),
		initCommand(file),
		validateCommand(file),
		doctorCommand(file),
		probeCommand(file),
		runCommand(file),
		statusCommand(file),
		historyCommand(file),
		baselineCommand(file),
		incidentCommand(file),
		jobsCommand(file),
		maintenanceCommand(file),
		reportCommand(file),
		acceptCommand(file),
		alertCommand(file),
		exportCommand(file),
		importCommand(file),
		backupCommand(file),
		cleanupCommand(file),
		accessKitCommand(file),
		agentCommand(),
		versionCommand(),
		manCommand(),
	)
	addCompletion(root, file)
	return root
}

// group makes a command that only holds others. It refuses a word that is none of them, where cobra would exit with 0.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	var names []string
	for _, command := range commands {
		names = append(names, command.Name())
	}
	parent := &cobra.Command{
		Use:   name,
		Short: short,
		RunE: func(_ *cobra.Command, args []string) error {
			if err := requireKnown("command of "+name, args, names); err != nil {
				return err
			}
			return errors.New(name + " needs a command: " + strings.Join(names, ", "))
		},
	}
	parent.AddCommand(commands...)
	return parent
}
