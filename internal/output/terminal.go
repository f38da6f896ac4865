// Package output writes results for a terminal, as JSON and CSV, and for Nagios, Checkmk and JUnit. It also holds the wordings
// and tables that its subpackages web, alert and metrics share. It decides nothing about health.
//
// testdata/screens has a sample of each screen, and a test holds the code to them.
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

// NewScreen takes its width and colour from the file's terminal, if the file is one.
func NewScreen(file *os.File) Screen {
	screen := Screen{Out: file, Width: 80}
	width, _, err := term.GetSize(int(file.Fd()))
	if err == nil && width > 0 {
		screen.Width = min(max(width, 60), 160)
		screen.Colour = os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	}
	return screen
}

// IsTerminal reports whether a person can be asked through the file.
func IsTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// statusWord puts only trouble in capitals, so that it stands out without colour.
func statusWord(status results.Status) string {
	if status == results.Pass {
		return string(status)
	}
	return strings.ToUpper(string(status))
}

var colourCodes = map[results.Status]string{
	results.Pass:    "32",   // green
	results.Warn:    "1;33", // bold yellow
	results.Unknown: "1;35", // bold magenta
	results.Fail:    "1;31", // bold red
}

// paint gives the text the colour of the status, if there is a status and the screen has colour.
func (s Screen) paint(status results.Status, text string) string {
	if !s.Colour || status == "" {
		return text
	}
	return "\x1b[" + colourCodes[status] + "m" + text + "\x1b[0m"
}

func (s Screen) paintedStatus(status results.Status) string {
	return s.paint(status, statusWord(status))
}

// NoBreak stands for a space at which a line is not wrapped. Cleaned text never holds it.
const NoBreak = "\x00"

// unbreakable keeps the text on one line, however long it is.
func unbreakable(text string) string { return strings.ReplaceAll(text, " ", NoBreak) }

// Labelled wraps text at the screen's width, in a column beside its label. It cuts no word, and prints nothing if the text is empty.
func (s Screen) Labelled(label string, column int, text string) {
	line := fmt.Sprintf("%-*s", column, label)
	if label != "" && len(label) >= column {
		line += " "
	}
	hasWords := false
	for word := range strings.FieldsSeq(text) {
		if hasWords && utf8.RuneCountInString(line+word) > s.Width {
			fmt.Fprintln(s.Out, strings.TrimRight(line, " "))
			line = strings.Repeat(" ", column)
		}
		line += strings.ReplaceAll(word, NoBreak, " ") + " "
		hasWords = true
	}
	if hasWords {
		fmt.Fprintln(s.Out, strings.TrimRight(line, " "))
	}
}

func (s Screen) paragraph(text string) { s.Labelled("", 0, text) }

func (s Screen) indented(text string) { s.Labelled("", len("    "), text) }

type labelledLine struct{ label, text string }

// printBlock prints the lines after an empty one. It prints nothing if there are none.
func (s Screen) printBlock(column int, lines []labelledLine) {
	if len(lines) > 0 {
		fmt.Fprintln(s.Out)
	}
	for _, line := range lines {
		s.Labelled(line.label, column, line.text)
	}
}
