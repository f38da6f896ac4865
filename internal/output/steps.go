package output

import (
	"bytes"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

// The columns of a list of steps, which is printed as they end.
const (
	statusColumn = len("UNKNOWN ")
	stepColumn   = statusColumn + len("credentials  ")
	longestStep  = 1000
)

// IsTerminal reports whether a person can be asked through the file.
func IsTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// Step prints how one step of a set-up went.
func (s Screen) Step(status results.Status, name, message string) {
	var plain bytes.Buffer
	Screen{Out: &plain, Width: s.Width}.Labelled(fmt.Sprintf("%-*s%s", statusColumn, label(status), name), stepColumn, plaintext.Line(message, longestStep))
	fmt.Fprint(s.Out, strings.Replace(plain.String(), label(status), s.paint(status, label(status)), 1))
}

// Aside adds to the Step before it.
func (s Screen) Aside(text string) { s.Labelled("", stepColumn, plaintext.Line(text, longestStep)) }

// Fact prints text beside a short label.
func (s Screen) Fact(label, text string) {
	s.Labelled(label, len("Platform  "), plaintext.Line(text, longestStep))
}
