package trial

import (
	"testing"
	"time"

	"hpcanary/results"
)

func TestOnlyAJobThatRanOrWasInTroubleHasAnOutcomeAfterTheEnd(t *testing.T) {
	end := time.Unix(1_800_000_000, 0)
	ongoing := results.Result{Start: end.Add(-time.Second), Finding: results.Finding{Status: results.Pass}}
	ongoing.Notes.Set(results.NoteOngoing, "waiting")
	unreachable := results.Result{Start: ongoing.Start, Finding: results.Finding{Status: results.Unknown}}
	refused := results.Result{Start: end.Add(5 * time.Second), Finding: results.Finding{Status: results.Fail}}
	died := refused
	died.Notes.Set(results.NoteNode, "c1")
	for name, test := range map[string]struct {
		before, after results.Result
		counts        bool
	}{
		"its nodes were drained after the end": {ongoing, refused, false},
		"it died on a node":                    {ongoing, died, true},
		"it was not seen at the end":           {unreachable, refused, true},
	} {
		labels := &labeller{}
		labels.relabel(test.before, end)
		got := labels.relabel(test.after, end)
		if counts := len(got) > 0 && got[0].Start.Before(end); counts != test.counts {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
