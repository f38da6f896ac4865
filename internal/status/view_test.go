package status

import (
	"testing"
	"time"

	"hpcanary/internal/health"
	"hpcanary/results"
)

func TestACheckThatHasNeverRunHidesNoStuckProber(t *testing.T) {
	now := time.Now()
	fresh := health.State{Verdict: results.Result{Finding: results.Finding{Status: results.Pass}, Start: now, ValidUntil: now.Add(time.Minute)}}
	stale := fresh.At(now.Add(time.Hour))
	never := health.Untested("yearly", "")
	isStuck := func(states ...health.State) bool { return View{Snapshot: Snapshot{States: states}}.IsStuck() }
	if !isStuck(stale) || !isStuck(stale, never) || isStuck(stale, fresh) || isStuck(never) {
		t.Error(isStuck(stale), isStuck(stale, never), isStuck(stale, fresh), isStuck(never))
	}
}
