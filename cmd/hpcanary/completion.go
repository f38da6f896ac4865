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
			learnOffers(root, file)
		}
	}
}

// learnOffers reads each command's usage line and each flag's placeholder, so that a new command needs nothing here.
func learnOffers(root *cobra.Command, file *configFile) {
	eachCommand(root, func(command *cobra.Command) {
		switch _, operands, _ := strings.Cut(command.Use, " "); {
		case command.ValidArgsFunction != nil || command.HasSubCommands() || operands == "FILE":
		case strings.Contains(operands, "CHECK"):
			command.ValidArgsFunction = fromConfig(file, func(plan *probes.Plan, typed []string) []string { return operandNames(plan, operands, typed) })
		default:
			command.ValidArgsFunction = cobra.NoFileCompletions
		}
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if complete := flagCompletion(file, flag); complete != nil {
				_ = command.RegisterFlagCompletionFunc(flag.Name, complete) // one that the command has set stands
			}
		})
	})
}

var completionExamples = map[string]string{
	"bash": "source <(hpcanary completion bash)", "zsh": "source <(hpcanary completion zsh)", "fish": "hpcanary completion fish | source",
	"powershell": "hpcanary completion powershell | Out-String | Invoke-Expression",
}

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

func operandNames(plan *probes.Plan, operands string, typed []string) []string {
	if len(typed) > 0 && !strings.Contains(operands, "...") {
		return nil
	}
	names := checkNames(plan.Config.Checks)
	for _, service := range plan.Config.Rules.Services {
		if strings.Contains(operands, "SERVICE") {
			names = append(names, service.Name)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(typed, name) })
}

func clusterNames(plan *probes.Plan) (names []string) {
	for _, cluster := range plan.Config.Clusters {
		names = append(names, cluster.Name)
	}
	return names
}

var literalChoice = regexp.MustCompile(`^[a-z]+$`)

// flagCompletion is nil for a flag that takes a file, which the shell completes by itself.
func flagCompletion(file *configFile, flag *pflag.Flag) cobra.CompletionFunc {
	placeholder, _ := pflag.UnquoteUsage(flag)
	var choices []string
	switch {
	case flag.Name == "cluster":
		return fromConfig(file, func(plan *probes.Plan, _ []string) []string { return clusterNames(plan) })
	case flag.Name == "suite":
		return fromConfig(file, func(plan *probes.Plan, _ []string) []string { return plan.Config.SuiteNames() })
	case slices.Contains([]string{"", "FILE", "FOLDER"}, placeholder):
		return nil
	case placeholder == "FAULT":
		for _, fault := range demo.Faults() {
			choices = append(choices, cobra.CompletionWithDesc(string(fault.Name), fault.Story))
		}
	case strings.Contains(placeholder, "|") || flag.Name == "format":
		choices = slices.DeleteFunc(strings.Split(placeholder, "|"), func(choice string) bool { return !literalChoice.MatchString(choice) })
	default:
		choices = map[string][]string{"LEVEL": {"debug", "info", "warn", "error"}, "ORIGIN": {"scheduled", "adhoc", "trial"}, "MONTH": {"last"}}[placeholder]
	}
	return cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)
}
