package canary

import (
	"fmt"
	"testing"
	"time"

	"hpcanary/results"
)

func TestOnlyNodesThatLeftLongAgoAreForgotten(t *testing.T) {
	coverage := Coverage{Nodes: "cloud0", Visits: map[string]NodeVisit{}}
	began := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	for day := range 365 {
		verdict := results.Result{Start: began.AddDate(0, 0, day), Finding: results.Finding{Status: results.Pass}}
		verdict.Notes.Set(results.NoteNode, fmt.Sprint("cloud", day))
		coverage.Note(verdict, nil)
	}
	if len(coverage.Visits) != 32 || coverage.Visits["cloud0"].Tested != began.Unix() {
		t.Errorf("got %v", coverage.Visits)
	}
}

func TestANodeThatWasTestedAfterItWasListedAsAbsentHasNotLeft(t *testing.T) {
	visits := map[string]NodeVisit{"c3": {Tested: 105}, "c4": {Tested: 95}}
	coverage := Coverage{Nodes: "c[1-4]", Absent: "c[3-4]", Listed: 100, Visits: visits}
	hasLeft := coverage.Departed()
	if hasLeft("c3") || !hasLeft("c4") {
		t.Errorf("c3 has left: %v; c4 has left: %v", hasLeft("c3"), hasLeft("c4"))
	}
}
