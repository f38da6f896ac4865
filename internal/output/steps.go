package output

import (
	"fmt"
	"strings"

	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

// The steps of a set-up are printed as they end, so their columns have fixed widths.
const (
	statusWidth   = len("UNKNOWN ")
	messageColumn = statusWidth + len("credentials  ")
	longestStep   = 1000
)

// Step prints how one step of a set-up went.
func (s Screen) Step(status results.Status, name, message string) {
	// The line is wrapped first and coloured afterwards, since the codes of a colour take no room.
	var wrapped strings.Builder
	plain := Screen{Out: &wrapped, Width: s.Width}
	word := statusWord(status)
	label := fmt.Sprintf("%-*s%s", statusWidth, word, name)
	plain.Labelled(label, messageColumn, plaintext.Line(message, longestStep))
	fmt.Fprint(s.Out, strings.Replace(wrapped.String(), word, s.paintedStatus(status), 1))
}

// Aside prints more text under the message of the last Step.
func (s Screen) Aside(text string) { s.Labelled("", messageColumn, plaintext.Line(text, longestStep)) }

// Fact prints text beside a short label.
func (s Screen) Fact(label, text string) {
	s.Labelled(label, len("Platform  "), plaintext.Line(text, longestStep))
}
