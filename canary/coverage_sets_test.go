package canary

import (
	"testing"
	"time"

	"hpcanary/results"
)

func TestOnABusyMachineASetEndsAfterADayButOnlyIfEachSuspectHasPassed(t *testing.T) {
	began := time.Date(2027, 3, 9, 0, 0, 0, 0, time.UTC)
	nextDay := began.Add(25 * time.Hour)
	coverage := Coverage{Nodes: "c[1-8]", Visits: Visits{}}
	failure := results.Result{Target: "c[1-4]", Finding: results.Finding{Status: results.Fail}, Start: began}
	failure = results.WithScope(failure, results.ScopeNodeSet)
	coverage.Note(failure, []results.Result{failure})
	failure.Notes.Set(results.NoteNodes, "c[3-4]")
	pass := func(nodes string, after time.Duration) {
		verdict := results.Result{Finding: results.Finding{Status: results.Pass}, Start: began.Add(after)}
		verdict.Notes.Set(results.NoteNodes, nodes)
		coverage.Note(verdict, nil)
	}

	pass("c[3,5-7]", time.Minute)
	if coverage.SetOf(failure).IsCleared(nextDay) {
		t.Error("it was cleared before c4 had passed")
	}
	pass("c[4-7]", 2*time.Minute)
	if set := coverage.SetOf(failure); set.IsCleared(began.Add(time.Hour)) || !set.IsCleared(nextDay) || set.HasLeft(nextDay) {
		t.Errorf("with c[1-2] busy, it is %+v", set)
	}
	coverage.Absent = "c4"
	coverage.Listed = nextDay.Unix()
	if set := coverage.SetOf(failure); set.HasLeft(began.Add(time.Hour)) || !set.HasLeft(nextDay) || set.IsCleared(nextDay) {
		t.Errorf("with c4 drained, it is %+v", set)
	}
}
