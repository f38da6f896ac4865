package harness

import (
	"os"
	"strings"
	"testing"
	"time"
)

// Needs skips a test whose program is missing, unless the lab is required.
func Needs(t testing.TB, what string, present bool) {
	t.Helper()
	switch mode := os.Getenv("HPCANARY_LAB"); {
	case mode == "require" && !present:
		t.Fatal("this test needs " + what)
	case mode == "off" || !present:
		t.Skip("this test needs " + what + "; as root on Debian, scripts/test installs the lab")
	}
}

// Scale is the size of a run that has a long form, for scripts/test --slow.
func Scale(short, long int) int {
	if os.Getenv("HPCANARY_SLOW") != "" {
		return long
	}
	return short
}

func OneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func Contains(t testing.TB, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Fatalf("want %q in: %s", word, text)
		}
	}
}

func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	// Most conditions start processes, so a long wait asks less often.
	for started := time.Now(); !condition(); time.Sleep(min(100*time.Millisecond+time.Since(started)/3, 1500*time.Millisecond)) {
		if time.Since(started) > 3*time.Minute {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func Lacks(t testing.TB, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if strings.Contains(text, word) {
			t.Fatalf("want no %q in: %s", word, text)
		}
	}
}
