// Package plaintext handles text from outside. It decodes the files that users save,
// and makes what a cluster prints safe to store and show.
package plaintext

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

var terminalEscape = regexp.MustCompile(`\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])`)

// maxScanned bounds the work on a flood of output. Line looks at this many bytes more than its result could need.
const maxScanned = 64 << 10

// Line returns text as one line of at most limit characters, without terminal
// escapes, control characters or invalid UTF-8.
func Line(text string, limit int) string {
	if len(text) <= limit && isPlain(text) {
		return text
	}
	text = strings.TrimSpace(text)
	if (len(text)-maxScanned)/utf8.UTFMax > limit {
		text = text[:maxScanned+limit*utf8.UTFMax]
	}
	if strings.Contains(text, "\x1b") {
		text = terminalEscape.ReplaceAllString(text, "")
	}
	text = strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || unicode.IsGraphic(r) {
			return r
		}
		return -1
	}, text)
	text = strings.Join(strings.Fields(text), " ")
	return Cut(text, limit)
}

// isPlain is true of printable ASCII with single spaces inside it, which nearly all text is.
func isPlain(text string) bool {
	previous := byte(' ')
	for i := range len(text) {
		char := text[i]
		if char < ' ' || char > '~' || (char == ' ' && previous == ' ') {
			return false
		}
		previous = char
	}
	return previous != ' ' || text == ""
}

// Quote cleans the end of a program's output, where its complaint usually is,
// and puts it in quotation marks.
func Quote(output string) string {
	const limit = 300
	output = strings.TrimSpace(output)
	end := output[max(len(output)-maxScanned, 0):]
	runes := []rune(Line(end, maxScanned))
	if len(runes) > limit {
		return `"...` + string(runes[len(runes)-limit:]) + `"`
	}
	return `"` + string(runes) + `"`
}

// Cut shortens text to at most limit characters, and marks the cut.
func Cut(text string, limit int) string {
	const mark = "..."
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	if limit < len(mark) {
		return mark[:max(limit, 0)]
	}
	start := text[:min(len(text), limit*utf8.UTFMax)] // so that a long text is not all converted
	kept := []rune(start)[:limit-len(mark)]
	return string(kept) + mark
}

// Plural writes a count with its regular English noun.
func Plural(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return strconv.Itoa(count) + " " + noun
}

// Mentions reports whether the text has the whole name, and not only a longer one that contains it.
// So c10 and c1-ib do not mention c1, and 10.0.0.12 does not mention 10.0.0.1. Any text mentions the empty name.
func Mentions(text, name string) bool {
	if name == "" {
		return true
	}
	from := 0
	for {
		offset := strings.Index(text[from:], name)
		if offset < 0 {
			return false
		}
		start := from + offset
		rest := strings.TrimPrefix(text[start+len(name):], ".") // a full stop may end a sentence
		before, _ := utf8.DecodeLastRuneInString(text[:start])
		after, _ := utf8.DecodeRuneInString(rest)
		if !isNameCharacter(before) && !isNameCharacter(after) {
			return true
		}
		from = start + 1
	}
}

func isNameCharacter(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("._-~", r)
}
