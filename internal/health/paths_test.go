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
		states := []State{
			{Verdict: results.Result{Check: "grid", Finding: failure, Notes: results.Notes{{Name: results.NoteFailingSince, Value: began.Format(time.RFC3339)}, {Name: "node", Value: "c1.site"}}}},
			{Verdict: results.Result{Check: "batch", Finding: results.Finding{Status: direct}, Start: began.Add(after), Notes: results.Notes{{Name: "node", Value: node}}}},
		}
		if got, _ := (Twins{"grid": {{"batch", sameQueue}}}).Blame(states, states)[0].Verdict.Notes.Get("fault_in"); got != want {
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
