package status

import (
	"strconv"
	"testing"
	"time"

	"hpcanary/internal/health"
	"hpcanary/results"
)

func TestACheckThatHasNeverRunHidesNoStuckProber(t *testing.T) {
	now := time.Now()
	pass := results.Result{Finding: results.Finding{Status: results.Pass}, Start: now, ValidUntil: now.Add(time.Minute)}
	fresh := health.State{Verdict: pass}
	stale := fresh.At(now.Add(time.Hour))
	never := health.Untested("yearly", "")
	isStuck := func(states ...health.State) bool {
		view := View{own: map[string]health.State{}}
		for i, state := range states {
			view.own[strconv.Itoa(i)] = state
		}
		return view.IsStuck()
	}
	if !isStuck(stale) || !isStuck(stale, never) || isStuck(stale, fresh) || isStuck(never) {
		t.Error(isStuck(stale), isStuck(stale, never), isStuck(stale, fresh), isStuck(never))
	}
}
