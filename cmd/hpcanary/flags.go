package main

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"strings"

	"github.com/spf13/cobra"

	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/yamlfile"
)

// parsed is a flag that is read as the same value would be in the config.
type parsed[T any] struct {
	value             *T
	parse             yamlfile.Parser[T]
	text, placeholder string
}

func (p *parsed[T]) String() string { return p.text }
func (p *parsed[T]) Type() string   { return p.placeholder }

func (p *parsed[T]) Set(text string) (err error) {
	p.text = text
	*p.value, err = p.parse(text)
	return err
}

// parsedFlag adds a flag. An empty fallback leaves the value zero. The help shows the placeholder after the flag's name.
func parsedFlag[T any](command *cobra.Command, value *T, parse yamlfile.Parser[T], name, fallback, placeholder, usage string) {
	flag := &parsed[T]{value: value, parse: parse, placeholder: placeholder}
	if fallback != "" {
		if err := flag.Set(fallback); err != nil {
			panic("BUG: the default of --" + name + " does not parse: " + err.Error())
		}
	}
	command.Flags().Var(flag, name, usage)
}

// format is a value of --format.
type format string

const (
	formatText    format = "text"
	formatJSON    format = "json"
	formatCSV     format = "csv"
	formatHTML    format = "html"
	formatNagios  format = "nagios"
	formatCheckmk format = "checkmk"
	formatJUnit   format = "junit"
)

// formatFlag adds a --format that takes text, JSON, and any more that are given.
func formatFlag(command *cobra.Command, value *format, more ...format) {
	formats := append([]format{formatText, formatJSON}, more...)
	names := make([]string, len(formats))
	for i, one := range formats {
		names[i] = string(one)
	}
	parsedFlag(command, value, yamlfile.OneOf(formats...), "format", "text", strings.Join(names, "|"), "how to print")
}

// requireKnown refuses an argument that is not among the names of its kind.
func requireKnown(kind string, names, known []string) error {
	return yamlfile.RequireKnown(kind, names, known)
}

// parseWords takes the text of a note or a window. It refuses what it would have to cut, since that text is evidence.
func parseWords(text string) (string, error) {
	const longest = 2000
	text = plaintext.Line(text, len(text))
	if text == "" || len(text) > longest {
		return "", fmt.Errorf("it must have from 1 to %d characters", longest)
	}
	return text, nil
}

// whoAmI is the default of --by. Under sudo, it is the account that ran sudo.
func whoAmI() string {
	account, err := user.Current()
	if err != nil {
		return os.Getenv("USER")
	}
	return cmp.Or(os.Getenv("SUDO_USER"), account.Username)
}
