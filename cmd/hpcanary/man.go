package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"hpcanary/internal/lib/version"
)

func manCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "man FOLDER",
		Short:             "Write the man pages, which the packages already have",
		Example:           "  hpcanary man ~/.local/share/man/man1",
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("man takes the folder to write, as in hpcanary man ~/.local/share/man/man1")
			}
			err := os.MkdirAll(args[0], 0o755)
			eachCommand(command.Root(), func(command *cobra.Command) {
				if err == nil && command.Name() != "help" {
					path := filepath.Join(args[0], pageName(command)+".1")
					err = os.WriteFile(path, []byte(manPage(command)), 0o644)
				}
			})
			return err
		},
	}
}

func pageName(command *cobra.Command) string {
	return strings.ReplaceAll(command.CommandPath(), " ", "-")
}

var roffEscapes = strings.NewReplacer(
	`\`, `\e`,
	"-", `\-`,
	"'", `\(aq`,
	"`", `\(ga`,
	"~", `\(ti`,
	"^", `\(ha`,
	"\n.", "\n\\&.",
	"\t", "  ",
)

// roff escapes plain text for a man page.
func roff(text string) string { return `\&` + roffEscapes.Replace(text) }

// manPage is the command's help as roff. Cobra's own generator reads help as Markdown, and so loses <, * and _.
func manPage(command *cobra.Command) string {
	var page strings.Builder
	section := func(title, body string) {
		if body != "" {
			fmt.Fprintf(&page, ".SH %s\n%s\n", title, strings.TrimSuffix(body, "\n"))
		}
	}
	title := strings.ToUpper(pageName(command))
	fmt.Fprintf(&page, ".TH %s 1 \"\" \"hpcanary %s\" \"hpcanary manual\"\n.nh\n.ad l\n", title, version.String())
	section("NAME", pageName(command)+` \- `+roff(command.Short))
	section("SYNOPSIS", roff(command.UseLine()))
	var paragraphs []string
	description := strings.TrimSpace(cmp.Or(command.Long, command.Short+"."))
	for paragraph := range strings.SplitSeq(description, "\n\n") {
		paragraphs = append(paragraphs, roff(paragraph))
	}
	section("DESCRIPTION", strings.Join(paragraphs, "\n.PP\n"))
	var children, options strings.Builder
	for _, child := range command.Commands() {
		if child.IsAvailableCommand() {
			fmt.Fprintf(&children, ".TP\n\\fB%s\\fP(1)\n%s\n", roff(pageName(child)), roff(child.Short))
		}
	}
	section("COMMANDS", children.String())
	for _, flags := range []*pflag.FlagSet{command.LocalFlags(), command.InheritedFlags()} {
		flags.VisitAll(func(flag *pflag.Flag) { options.WriteString(manOption(flag)) })
	}
	section("OPTIONS", options.String())
	if command.Example != "" {
		unindented := strings.ReplaceAll(command.Example, "\n  ", "\n")
		unindented = strings.TrimPrefix(unindented, "  ")
		section("EXAMPLES", ".nf\n"+roff(unindented)+"\n.fi")
	}
	seeAlso := "The manual, in /usr/share/doc/hpcanary/docs."
	if command.HasParent() {
		seeAlso = `\fB` + roff(pageName(command.Parent())) + `\fP(1). ` + seeAlso
	}
	section("SEE ALSO", seeAlso)
	return page.String()
}

func manOption(flag *pflag.Flag) string {
	if flag.Hidden || flag.Name == "help" {
		return ""
	}
	names := "--" + flag.Name
	if flag.Shorthand != "" {
		names = "-" + flag.Shorthand + ", " + names
	}
	placeholder, usage := pflag.UnquoteUsage(flag)
	if flag.DefValue != "" && flag.DefValue != "false" && flag.DefValue != "[]" {
		usage += " (default " + flag.DefValue + ")"
	}
	return fmt.Sprintf(".TP\n\\fB%s\\fP \\fI%s\\fP\n%s\n", roff(names), roff(placeholder), roff(usage))
}
