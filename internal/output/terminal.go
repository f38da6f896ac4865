// Package output formats results. It decides nothing about health.
package output

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"hpcanary/results"
)

// Screen is where text goes. Everything reads the same without colour.
type Screen struct {
	Out    io.Writer
	Width  int
	Colour bool
}

// NewScreen fits the file's terminal, if it is one.
func NewScreen(file *os.File) Screen {
	screen := Screen{Out: file, Width: 80}
	if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
		screen.Width = min(max(width, 60), 160)
		screen.Colour = os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	}
	return screen
}

// label is a status as a word. Only trouble is in capitals, so that it stands out without colour.
func label(status results.Status) string {
	if status == results.Pass {
		return string(status)
	}
	return strings.ToUpper(string(status))
}

func (s Screen) paint(status results.Status, text string) string {
	if !s.Colour || status == "" {
		return text
	}
	codes := map[results.Status]string{results.Pass: "32", results.Warn: "1;33", results.Unknown: "1;35", results.Fail: "1;31"}
	return "\x1b[" + codes[status] + "m" + text + "\x1b[0m"
}

func (s Screen) paragraph(text string) { s.Labelled("", len("    "), text) }

// Labelled wraps text at the screen's width, in a column beside its label. It cuts no word.
func (s Screen) Labelled(label string, column int, text string) {
	line := fmt.Sprintf("%-*s", column, label)
	isEmpty := true
	if label != "" && len(label) >= column {
		line += " "
	}
	for word := range strings.FieldsSeq(text) {
		if !isEmpty && utf8.RuneCountInString(line+word) > s.Width {
			fmt.Fprintln(s.Out, strings.TrimRight(line, " "))
			line = strings.Repeat(" ", column)
		}
		line = line + strings.ReplaceAll(word, NoBreak, " ") + " "
		isEmpty = false
	}
	if !isEmpty {
		fmt.Fprintln(s.Out, strings.TrimRight(line, " "))
	}
}

// NoBreak stands for a space at which a paragraph does not break. Cleaned text never holds it.
const NoBreak = "\x00"
