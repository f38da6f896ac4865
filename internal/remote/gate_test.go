package remote

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"hpcanary/config"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

type memory map[string][]byte

func (m memory) Recall(key string) []byte          { return m[key] }
func (m memory) Remember(key string, value []byte) { m[key] = value }

func newGate(shared memory, insistence Insistence) *gate {
	return Open(&config.Cluster{}, nil, shared, insistence).gate
}

// knock tries each door once a second for the duration, and returns when each was really tried.
func knock(t *testing.T, gate *gate, duration time.Duration, doors map[string]*fault.Error) map[string][]time.Duration {
	tried := map[string][]time.Duration{}
	started := time.Now()
	for ; time.Since(started) < duration; time.Sleep(time.Second) {
		for door, answer := range doors {
			_ = gate.pass(t.Context(), attempt{door: door, complete: true}, func() error {
				tried[door] = append(tried[door], time.Since(started))
				if answer == nil {
					return nil
				}
				return new(*answer)
			})
		}
	}
	return tried
}

var (
	refusal = fault.Fail(results.ReasonAuth, phaseAuth, "no")
	hang    = fault.Fail(results.ReasonTimeout, phaseAuth, "silence")
)

func TestRefusingDoorsShareOneAttemptAPeriodInTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tried := knock(t, newGate(memory{}, Obey), 2*time.Hour, map[string]*fault.Error{"a": refusal, "b": refusal, "c": refusal, "good": nil})
		// Once each at the start, and then after 5, 10, 15, 15, ... minutes.
		if total := len(tried["a"]) + len(tried["b"]) + len(tried["c"]); total != 3+8 || len(tried["good"]) != 7200 {
			t.Errorf("got %v, and %d logins at the good door", total, len(tried["good"]))
		}
		for _, door := range []string{"a", "b", "c"} {
			if len(tried[door]) < 3 {
				t.Errorf("%s was starved: %v", door, tried[door])
			}
		}
	})
}

func TestOneSuccessOrNewCredentialsEndTheBackOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate(memory{}, Obey)
		knock(t, gate, time.Minute, map[string]*fault.Error{"a": refusal, "b": refusal})
		if tried := knock(t, gate, 4*time.Minute+3*time.Second, map[string]*fault.Error{"a": nil, "b": nil}); len(tried["a"]) == 0 || len(tried["b"]) == 0 {
			t.Errorf("got %v", tried)
		}
		knock(t, gate, time.Minute, map[string]*fault.Error{"a": refusal})
		gate.stamp = func() string { return "a new key" }
		if tried := knock(t, gate, time.Second, map[string]*fault.Error{"a": nil}); len(tried["a"]) != 1 {
			t.Errorf("got %v", tried)
		}
	})
}

func TestAHangingDoorIsTriedEverMoreRarely(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down := fault.Fail(results.ReasonRefused, phaseConnect, "down")
		tried := knock(t, newGate(memory{}, Obey), 30*time.Minute, map[string]*fault.Error{"hung": hang, "down": down})
		if len(tried["hung"]) != 9 || tried["hung"][1] != 5*time.Second || len(tried["down"]) != 1800 {
			t.Errorf("got %v, and %d tries at a door that is merely down", tried["hung"], len(tried["down"]))
		}
	})
}

func TestChecksThatStartTogetherEarnOneRefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate(memory{}, RetryNow)
		tries := 0
		var all sync.WaitGroup
		for range 5 {
			all.Go(func() {
				err := gate.pass(t.Context(), attempt{door: "a", watch: new(units.Stopwatch)}, func() error {
					tries++
					time.Sleep(time.Second)
					return new(*refusal)
				})
				if failure := fault.From(err); failure.Reason != results.ReasonAuth || failure.RetryAt.IsZero() {
					t.Errorf("got %+v", failure)
				}
			})
		}
		all.Wait()
		if tries != 1 {
			t.Errorf("%d tries", tries)
		}
	})
}

func TestAnAttemptThatWasCutShortLeavesTheBackOffAsItWas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate(memory{}, Obey)
		knock(t, gate, time.Second, map[string]*fault.Error{"a": refusal})
		stopped := fault.Unknown(results.ReasonUntested, phaseAuth, "stopped")
		if tried := knock(t, gate, 6*time.Minute, map[string]*fault.Error{"a": stopped}); len(tried["a"]) != 1 {
			t.Errorf("got %v", tried)
		}
	})
}
