package store

import (
	"testing"
	"time"

	"hpcanary/internal/health"
	"hpcanary/results"
)

func TestASummaryKeepsEachRunsCriteria(t *testing.T) {
	var summary health.Summary
	for i, criteria := range []string{"", "old", "old", "new"} {
		start := time.Date(2027, 3, 9, 2, i, 0, 0, time.UTC)
		verdict := results.Result{Finding: results.Finding{Status: results.Pass}, Start: start, ValidUntil: start.Add(time.Hour)}
		verdict.Notes.Set(results.NoteCriteria, criteria)
		summary.Runs = health.Extend(summary.Runs, verdict, health.NodeCount{})
	}
	read, _, err := decodeSummary(encodeSummary(summary), nil)
	if err != nil || len(read.Runs) != 3 || read.Runs[1].Criteria != "old" || read.Runs[2].Criteria != "new" {
		t.Errorf("got %+v and %v", read.Runs, err)
	}
}
