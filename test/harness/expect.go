package harness

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

// Patience is how long a test waits for something that should happen soon. A busy machine can be very slow.
const Patience = 3 * time.Minute

// Eventually waits until the condition holds, and fails the test after Patience.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	started := time.Now()
	for !condition() {
		waited := time.Since(started)
		if waited > Patience {
			t.Fatalf("gave up waiting for %s", what)
		}
		// Most conditions start processes, so a long wait asks less often.
		pause := min(100*time.Millisecond+waited/3, 1500*time.Millisecond)
		time.Sleep(pause)
	}
}

// Poll tries a cheap condition at a fixed interval, and reports whether it held within the limit.
func Poll(interval, limit time.Duration, condition func() bool) bool {
	deadline := time.Now().Add(limit)
	for !condition() {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(interval)
	}
	return true
}

// Contains requires each of the words in the text.
func Contains(t testing.TB, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Fatalf("want %q in: %s", word, text)
		}
	}
}

// Lacks requires that none of the words is in the text.
func Lacks(t testing.TB, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if strings.Contains(text, word) {
			t.Fatalf("want no %q in: %s", word, text)
		}
	}
}

// OneLine turns each run of white space into one space, so that a match does not depend on wrapping or alignment.
func OneLine(text string) string {
	return strings.Join(strings.Fields(text), " ")
}

// Decode reads a JSON document, and fails the test if it cannot.
func Decode[T any](t testing.TB, text string) T {
	t.Helper()
	var document T
	err := json.Unmarshal([]byte(text), &document)
	if err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return document
}
