package health

import (
	"testing"
	"time"

	"hpcanary/results"
)

func TestBlameFallsOnTheCEOnlyWhereADirectPassRulesOutTheCluster(t *testing.T) {
	began := time.Unix(1_800_000_000, 0)
	expect := func(want string, failure results.Finding, direct results.Status, after time.Duration, sameQueue bool, node string) {
		t.Helper()
		failure.Status = results.Fail
		grid := results.Result{Check: "grid", Finding: failure}
		grid.Notes.Set(results.NoteFailingSince, began.Format(time.RFC3339))
		grid.Notes.Set(results.NoteNode, "c1.site")
		batch := results.Result{Check: "batch", Finding: results.Finding{Status: direct}, Start: began.Add(after)}
		batch.Notes.Set(results.NoteNode, node)
		states := []State{{Verdict: grid}, {Verdict: batch}}
		twins := Twins{"grid": {{Check: "batch", SameQueue: sameQueue}}}
		blamed := twins.Blame(states, states)[0]
		if got, _ := blamed.Verdict.Notes.Get(results.NoteFaultIn); got != want {
			t.Errorf("want %q, got %q", want, got)
		}
	}
	stalled := results.Finding{Phase: "handoff"}
	refused := results.Finding{Reason: results.ReasonRejected, Phase: "handoff"}
	died := results.Finding{Phase: "run"}
	expect("the CE's path", stalled, results.Pass, time.Minute, false, "c2")
	expect("probably the CE's path", stalled, results.Pass, -time.Minute, false, "c2")
	expect("", stalled, results.Warn, time.Minute, true, "c2")
	expect("", stalled, results.Fail, time.Minute, true, "c2")
	expect("the CE's path", refused, results.Pass, time.Minute, true, "c2")
	expect("", refused, results.Pass, time.Minute, false, "c2")
	expect("", died, results.Pass, time.Minute, true, "c2")
	expect("the CE's path", died, results.Pass, time.Minute, true, "c1")
}
