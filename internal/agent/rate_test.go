package agent

import (
	"testing"
	"time"
)

func TestARateRefillsEvenly(t *testing.T) {
	folder := t.TempDir()
	start := time.Now()
	limit := rateLimit{key: "r", most: 2, period: time.Hour}
	expect := func(after time.Duration, want bool) {
		t.Helper()
		allowed, err := limit.take(folder, 1, start.Add(after))
		if allowed != want || err != nil {
			t.Errorf("got %v, %v", allowed, err)
		}
	}
	expect(0, true)
	expect(0, true)
	expect(29*time.Minute, false)
	expect(-time.Hour, false)
	expect(31*time.Minute, true)
	expect(32*time.Minute, false)
}
