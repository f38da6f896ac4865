package probes

import (
	"testing"
	"time"

	"hpcanary/canary"
	"hpcanary/internal/agent/batch"
	"hpcanary/results"
)

func TestCallRates(t *testing.T) {
	sample := func(second int64, queries, root, poller int) canary.LoadSample {
		callers := []batch.Caller{{User: "root", Calls: root, System: true}, {User: "poller", Calls: poller}}
		return canary.LoadSample{At: time.Unix(second, 0), Load: batch.Load{Queries: queries, Callers: callers}}
	}
	expect := func(latest canary.LoadSample, status results.Status, total, top float64) {
		t.Helper()
		result := judgeLoad(sample(0, 5000, 5000, 5000), latest, 20)
		gotTotal, _ := result.Values.Get("call_rate")
		gotTop, _ := result.Values.Get("top_user_rate")
		if result.Status != status || gotTotal != total || gotTop != top {
			t.Errorf("got %s with %v", result.Status, result.Values)
		}
	}
	expect(sample(10, 9250, 5000, 9250), results.Warn, 425, 425)
	expect(sample(10, 5010, 9000, 5010), results.Pass, 401, 1)   // the daemons of a large machine
	expect(sample(10, 9000, 9000, 5000), results.Warn, 400, 400) // a script of root's
	expect(sample(10, 30, 10, 30), results.Pass, 4, 3)           // the counters were reset
}
