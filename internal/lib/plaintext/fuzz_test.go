package plaintext

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func FuzzALineIsShortAndPlain(f *testing.F) {
	for _, seed := range []string{
		"plain words",
		"\x1b[1;31mdown\x1b[0m\r\n",
		"\x1b]0;title\x07a",
		"a\x00b\u202ec\u009bd\u2028",
		"caf\xe9 \u00a0 é",
	} {
		f.Add(seed, uint8(10))
	}
	f.Fuzz(func(t *testing.T, text string, limit uint8) {
		line := Line(text, int(limit))
		quoted := Quote(text)
		isTooLong := utf8.RuneCountInString(line) > int(limit) || utf8.RuneCountInString(quoted) > 305
		if isTooLong || Line(line, int(limit)) != line {
			t.Errorf("%q within %d gives %q and %s", text, limit, line, quoted)
		}
		both := line + quoted
		hasControl := strings.ContainsFunc(both, func(r rune) bool { return !unicode.IsGraphic(r) })
		if !utf8.ValidString(both) || hasControl {
			t.Errorf("%q gives %q", text, both)
		}
	})
}
