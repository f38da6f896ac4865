package plaintext

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

func TestLine(t *testing.T) {
	for text, want := range map[string]string{
		"\x1b[1;31mdown\x1b[0m\r\nuntil\tnoon\n": "down until noon",
		"\x1b]0;title\x07after":                  "after",
		"a\x00b\u202ec\u009bd":                   "abcd",
		"caf\xe9":                                "caf\ufffd",
		strings.Repeat("é", 30):                  strings.Repeat("é", 17) + "...",
	} {
		if got := Line(text, 20); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestQuoteKeepsTheComplaintAfterALongBanner(t *testing.T) {
	got := Quote(strings.Repeat("welcome\n", 500) + "error: bad account\n")
	if !strings.HasSuffix(got, `error: bad account"`) || len(got) > 310 {
		t.Errorf("got %s", got)
	}
}

func TestTailKeepsTheEnd(t *testing.T) {
	tail := Tail{Limit: 4}
	n, err := fmt.Fprint(&tail, "abcdef")
	if n != 6 || err != nil || tail.String() != "cdef" || !tail.Truncated() {
		t.Errorf("got %d, %v, %q", n, err, tail.String())
	}
}

func TestAFloodCostsLittleMemory(t *testing.T) {
	flood := strings.Repeat("y\n", 8<<20) + "the end"
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	got := Line(flood, 9) + Cut(flood, 4) + Quote(flood)
	runtime.ReadMemStats(&after)
	used := after.TotalAlloc - before.TotalAlloc
	if used > 8<<20 || !strings.HasPrefix(got, `y y y ...y..."...`) || !strings.HasSuffix(got, `y the end"`) {
		t.Errorf("got %s for %d bytes", got, used)
	}
}

func TestANameIsMentionedOnlyAsAWhole(t *testing.T) {
	for text, want := range map[string]bool{
		"c1": true, "it ran on c1.": true, "c10 and c1: slow": true,
		"c10": false, "c1-ib": false, "abc1": false, "c1.example.org": false, "c1~c2": false,
	} {
		if Mentions(text, "c1") != want {
			t.Errorf("want %v for %q", want, text)
		}
	}
}
