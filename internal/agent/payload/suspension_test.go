package payload

import (
	"testing"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

func TestASuspensionSpoilsOnlyWhatTimeCanChange(t *testing.T) {
	expect := func(task Task, want results.Reason, found ...results.Result) {
		t.Helper()
		got := task.Discount(found, time.Minute)
		if len(got) != 1 || got[0].Reason != want || got[0].Seconds > 1 {
			t.Errorf("want %q, got %+v", want, got)
		}
	}
	failure := func(reason results.Reason, phase string) results.Result {
		return fault.Result(fault.Fail(reason, phase, ""))
	}
	passed := results.Result{Finding: fault.Pass(""), Seconds: 61}
	timed := passed
	timed.Values.Set(valueWriteRate, 1)
	broken := asLink(failure(results.ReasonTimeout, phasePing), "a", "b", TCP)

	storage, fabric := Task{Storage: &Storage{}}, Task{Fabric: &Fabric{}}
	expect(storage, results.ReasonUntested, timed)
	expect(storage, results.ReasonCorrupt, failure(results.ReasonCorrupt, phaseCompare))
	expect(Task{Command: &Command{}}, "", passed)
	expect(fabric, results.ReasonUntested, passed, broken)
	expect(fabric, results.ReasonUntested, broken)
	expect(fabric, results.ReasonUntested, failure(results.ReasonExit, results.PhaseRun)) // MPI's ranks gave up
	expect(fabric, results.ReasonUnreachable, failure(results.ReasonUnreachable, PhasePort))

	if got := fabric.Discount([]results.Result{passed, broken}, 0); len(got) != 2 {
		t.Errorf("without a suspension it left %+v", got)
	}
}
