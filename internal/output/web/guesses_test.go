package web

import (
	"log/slog"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestWrongPasswordsAreSlowedAndLoggedAndTheRightOneStillWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		limiter := guessLimiter{log: slog.New(slog.NewTextHandler(&log, nil)), guessers: map[netip.Prefix]*guesser{}}
		timeToTry := func(from string, isRight bool) time.Duration {
			began := time.Now()
			if limiter.try(t.Context(), from, func() bool { return isRight }) != isRight {
				t.Errorf("%s got the wrong answer", from)
			}
			return time.Since(began)
		}
		began := time.Now()
		for range 2000 {
			timeToTry("[2001:db8::1]:4000", false)
			timeToTry("[2001:db8::2]:4000", true) // a right one between them is no fresh start
		}
		if took := time.Since(began); took < 16*time.Minute {
			t.Errorf("2,000 guesses took %v", took)
		}
		if lines := strings.Count(log.String(), "wrong password"); lines < 2 || lines > 20 {
			t.Errorf("it logged %d lines", lines)
		}
		timeToTry("[2001:db8::1]:4000", false)
		if timeToTry("192.0.2.1:4000", true) > 0 || timeToTry("[2001:db8::1]:4001", true) > guessPause {
			t.Error("the operator was kept waiting")
		}
	})
}
