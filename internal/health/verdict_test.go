package health

import (
	"fmt"
	"strings"
	"testing"

	"hpcanary/config"
	"hpcanary/results"
)

func TestJudge(t *testing.T) {
	judges := func(statuses string, quorum config.Quorum, want results.Status, cause string) {
		t.Helper()
		var targets []results.Result
		for i, status := range strings.Fields(statuses) {
			finding := results.Finding{Status: results.Status(status), Message: "so"}
			targets = append(targets, results.Result{Target: fmt.Sprint("n", i), Finding: finding})
		}
		if got := Judge(targets, quorum); got.Status != want || !strings.Contains(got.Message, cause) {
			t.Errorf("%s: got %+v, want %s with %q", statuses, got, want, cause)
		}
	}
	one := config.Quorum{Count: 1}
	all := config.Quorum{Share: 1}
	judges("pass pass", one, results.Pass, "all 2")
	judges("pass warn", all, results.Warn, "n1")
	judges("pass unknown fail", one, results.Warn, "1 of 3 targets pass; n2")
	judges("fail unknown fail", one, results.Unknown, "n1")
	judges("unknown fail", one, results.Unknown, "n0")
	judges("pass unknown", all, results.Unknown, "n1")
	judges("unknown pass fail", all, results.Fail, "n2")
	judges("fail fail", one, results.Fail, "n0")
	judges("pass pass pass fail", config.Quorum{Share: 0.75}, results.Warn, "n3")
	judges("pass pass fail", config.Quorum{Share: 0.75}, results.Fail, "n2")
	judges("pass", config.Quorum{Count: 2}, results.Fail, "only 1")
	judges("", one, results.Unknown, "no target")
}

func TestAQuorumIsUnknownWhileTheUntestedCouldMakeItUp(t *testing.T) {
	expect := func(want results.Status, passed, untested, needed int) {
		t.Helper()
		if got := QuorumStatus(passed, untested, needed); got != want {
			t.Errorf("%d passed and %d untested, of %d needed: want %s, got %s", passed, untested, needed, want, got)
		}
	}
	expect(results.Pass, 3, 0, 3)
	expect(results.Pass, 3, 9, 3)
	expect(results.Pass, 0, 0, 0)
	expect(results.Unknown, 2, 1, 3)
	expect(results.Unknown, 0, 9, 3)
	expect(results.Fail, 1, 1, 3)
	expect(results.Fail, 0, 0, 1)
}
