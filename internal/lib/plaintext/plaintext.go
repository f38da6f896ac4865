// Package plaintext makes text from a cluster safe to store and print.
package plaintext

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

var terminalEscape = regexp.MustCompile(`\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])`)

// mostCleaned is the bytes of a flood that are looked at, beside four for each character that is wanted.
const mostCleaned = 64 << 10

// Line returns text as one line of at most limit characters, without terminal
// escapes, control characters or invalid UTF-8.
func Line(text string, limit int) string {
	if len(text) <= limit && isPlain(text) {
		return text
	}
	text = strings.TrimSpace(text)
	if (len(text)-mostCleaned)/utf8.UTFMax > limit {
		text = text[:mostCleaned+limit*utf8.UTFMax]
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
	return Cut(strings.Join(strings.Fields(text), " "), limit)
}

// isPlain is true of printable ASCII with single spaces inside it, which nearly all text is.
func isPlain(text string) bool {
	last := byte(' ')
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' || (text[i] == ' ' && last == ' ') {
			return false
		}
		last = text[i]
	}
	return last != ' ' || text == ""
}

// Quote cleans the end of a program's output, where its complaint usually is,
// and puts it in quotation marks.
func Quote(output string) string {
	const limit = 300
	output = strings.TrimSpace(output)
	runes := []rune(Line(output[max(len(output)-mostCleaned, 0):], mostCleaned))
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
	return string([]rune(text[:min(len(text), limit*utf8.UTFMax)])[:limit-len(mark)]) + mark
}

// Plural writes a count with its regular English noun.
func Plural(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return strconv.Itoa(count) + " " + noun
}

// Tail keeps the last Limit bytes written to it. It never fails, because a
// writer that does would stop draining its source and block it.
type Tail struct {
	Limit int

	mu   sync.Mutex
	kept []byte
	cut  bool
}

func (t *Tail) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept = append(t.kept, data...)
	if extra := len(t.kept) - t.Limit; extra > 0 {
		t.kept, t.cut = t.kept[extra:], true
	}
	return len(data), nil
}

func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.kept)
}

// Truncated reports whether anything was dropped.
func (t *Tail) Truncated() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.cut
}

// Mentions reports whether the text has the name as a whole: c1 is not in c10, c1-ib or 10.0.0.1 in 10.0.0.12. Any text has the empty name.
func Mentions(text, name string) bool {
	isInName := func(letter rune) bool {
		return unicode.IsLetter(letter) || unicode.IsDigit(letter) || strings.ContainsRune("._-~", letter)
	}
	for from := 0; name != ""; {
		at := strings.Index(text[from:], name)
		if at < 0 {
			return false
		}
		at += from
		before, _ := utf8.DecodeLastRuneInString(text[:at])
		after, _ := utf8.DecodeRuneInString(strings.TrimPrefix(text[at+len(name):], ".")) // a full stop may end a sentence
		if !isInName(before) && !isInName(after) {
			return true
		}
		from = at + 1
	}
	return true
}
