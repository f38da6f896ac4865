package main

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"hpcanary/internal/setup/demo"
	"hpcanary/probes"
)

// addCompletion adds the command that prints the scripts. What they offer is worked out only when one of them asks.
func addCompletion(root *cobra.Command, file *configFile) {
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"}) // it has just been added
	completion.RunE = func(*cobra.Command, []string) error {
		return errors.New("completion takes the shell, as in hpcanary completion bash")
	}
	for _, shell := range completion.Commands() {
		shell.Example = "  " + completionExamples[shell.Name()]
	}
	root.PersistentPreRun = func(command *cobra.Command, _ []string) {
		if command.Name() == cobra.ShellCompRequestCmd {
			registerCompletions(root, file)
		}
	}
}

// registerCompletions goes by each command's usage line and each flag's placeholder, so that a new command needs nothing here.
func registerCompletions(root *cobra.Command, file *configFile) {
	eachCommand(root, func(command *cobra.Command) {
		if command.ValidArgsFunction == nil && !command.HasSubCommands() {
			command.ValidArgsFunction = operandCompletion(file, command)
		}
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if complete := flagCompletion(file, flag); complete != nil {
				_ = command.RegisterFlagCompletionFunc(flag.Name, complete) // it fails only if the command has set its own
			}
		})
	})
}

// operandCompletion is nil for a command that takes a file, which the shell completes by itself.
func operandCompletion(file *configFile, command *cobra.Command) cobra.CompletionFunc {
	_, operands, _ := strings.Cut(command.Use, " ")
	switch {
	case operands == "FILE":
		return nil
	case strings.Contains(operands, "CHECK"):
		return fromConfig(file, func(plan *probes.Plan, typed []string) []string { return operandNames(plan, operands, typed) })
	}
	return cobra.NoFileCompletions
}

// completionExamples are by shell.
var completionExamples = map[string]string{
	"bash":       "source <(hpcanary completion bash)",
	"zsh":        "source <(hpcanary completion zsh)",
	"fish":       "hpcanary completion fish | source",
	"powershell": "hpcanary completion powershell | Out-String | Invoke-Expression",
}

// eachCommand visits a command and all below it that are not hidden.
func eachCommand(command *cobra.Command, visit func(*cobra.Command)) {
	visit(command)
	for _, child := range command.Commands() {
		if !child.Hidden {
			eachCommand(child, visit)
		}
	}
}

// fromConfig reads the config only when a key is pressed, and offers nothing if it is not valid.
func fromConfig(file *configFile, list func(plan *probes.Plan, typed []string) []string) cobra.CompletionFunc {
	return func(_ *cobra.Command, typed []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		plan, err := file.read()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return list(plan, typed), cobra.ShellCompDirectiveNoFileComp
	}
}

// operandNames lists the checks, and the services where the usage line takes them, that have not been typed yet.
func operandNames(plan *probes.Plan, operands string, typed []string) []string {
	takesSeveral := strings.Contains(operands, "...")
	if len(typed) > 0 && !takesSeveral {
		return nil
	}
	names := plan.CheckNames()
	if strings.Contains(operands, "SERVICE") {
		for _, service := range plan.Config.Rules.Services {
			names = append(names, service.Name)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(typed, name) })
}

// literalChoice tells the all in all|N|HOSTLIST from the other two.
var literalChoice = regexp.MustCompile(`^[a-z]+$`)

// placeholderChoices are for the flags whose placeholder does not list them.
var placeholderChoices = map[string][]string{
	"LEVEL":  {"debug", "info", "warn", "error"},
	"ORIGIN": {"scheduled", "adhoc", "trial"},
	"MONTH":  {"last"},
}

// flagCompletion is nil for a flag that takes a file, which the shell completes by itself.
func flagCompletion(file *configFile, flag *pflag.Flag) cobra.CompletionFunc {
	placeholder, _ := pflag.UnquoteUsage(flag)
	var choices []string
	switch {
	case flag.Name == "cluster":
		return fromConfig(file, func(plan *probes.Plan, _ []string) []string { return plan.ClusterNames() })
	case flag.Name == "suite":
		return fromConfig(file, func(plan *probes.Plan, _ []string) []string { return plan.Config.SuiteNames() })
	case slices.Contains([]string{"", "FILE", "FOLDER"}, placeholder):
		return nil
	case placeholder == "FAULT":
		for _, fault := range demo.Faults() {
			choices = append(choices, cobra.CompletionWithDesc(string(fault.Name), fault.Story))
		}
	case strings.Contains(placeholder, "|") || flag.Name == "format":
		for choice := range strings.SplitSeq(placeholder, "|") {
			if literalChoice.MatchString(choice) {
				choices = append(choices, choice)
			}
		}
	default:
		choices = placeholderChoices[placeholder]
	}
	return cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)
}
