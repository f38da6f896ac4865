package remote

import (
	"errors"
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

func (memory) Exclusively(work func())             { work() }
func (m memory) Recall(key string) []byte          { return m[key] }
func (m memory) Remember(key string, value []byte) { m[key] = value }

func backoffWith(shared memory, retry RetryPolicy) *backoff {
	return Open(&config.Cluster{}, nil, shared, retry).backoff
}

// answers has what each server answers a login with. Nil lets us in.
type answers map[string]*fault.Error

// tryEachSecond asks to try each server once a second for the duration. It returns the times at which each was really tried.
func tryEachSecond(t *testing.T, backoff *backoff, duration time.Duration, servers answers) map[string][]time.Duration {
	tried := map[string][]time.Duration{}
	started := time.Now()
	for ; time.Since(started) < duration; time.Sleep(time.Second) {
		for server, answer := range servers {
			_ = backoff.do(t.Context(), attempt{server: server, opensSession: true}, func() error {
				tried[server] = append(tried[server], time.Since(started))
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

func TestRefusingServersShareOneAttemptAPeriodInTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		servers := answers{"a": refusal, "b": refusal, "c": refusal, "good": nil}
		tried := tryEachSecond(t, backoffWith(memory{}, Obey), 2*time.Hour, servers)
		// Once each at the start, and then after 5, 10, 15, 15, ... minutes.
		total := len(tried["a"]) + len(tried["b"]) + len(tried["c"])
		if total != 3+8 || len(tried["good"]) != 7200 {
			t.Errorf("got %v, and %d logins at the good server", total, len(tried["good"]))
		}
		for _, server := range []string{"a", "b", "c"} {
			if len(tried[server]) < 3 {
				t.Errorf("%s was starved: %v", server, tried[server])
			}
		}
	})
}

func TestOneSuccessOrNewCredentialsEndTheBackOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backoff := backoffWith(memory{}, Obey)
		tryEachSecond(t, backoff, time.Minute, answers{"a": refusal, "b": refusal})
		tried := tryEachSecond(t, backoff, 4*time.Minute+3*time.Second, answers{"a": nil, "b": nil})
		if len(tried["a"]) == 0 || len(tried["b"]) == 0 {
			t.Errorf("got %v", tried)
		}
		tryEachSecond(t, backoff, time.Minute, answers{"a": refusal})
		backoff.credentialsStamp = func() string { return "a new key" }
		tried = tryEachSecond(t, backoff, time.Second, answers{"a": nil})
		if len(tried["a"]) != 1 {
			t.Errorf("got %v", tried)
		}
	})
}

func TestAHangingServerIsTriedEverMoreRarely(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down := fault.Fail(results.ReasonRefused, phaseConnect, "down")
		tried := tryEachSecond(t, backoffWith(memory{}, Obey), 30*time.Minute, answers{"hung": hang, "down": down})
		if len(tried["hung"]) != 9 || tried["hung"][1] != 5*time.Second || len(tried["down"]) != 1800 {
			t.Errorf("got %v, and %d tries at a server that is merely down", tried["hung"], len(tried["down"]))
		}
	})
}

func TestChecksThatStartTogetherEarnOneRefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backoff := backoffWith(memory{}, RetryNow)
		tries := 0
		var all sync.WaitGroup
		for range 5 {
			all.Go(func() {
				err := backoff.do(t.Context(), attempt{server: "a", watch: new(units.Stopwatch)}, func() error {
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
		backoff := backoffWith(memory{}, Obey)
		tryEachSecond(t, backoff, time.Second, answers{"a": refusal})
		stopped := fault.Unknown(results.ReasonUntested, phaseAuth, "stopped")
		tried := tryEachSecond(t, backoff, 6*time.Minute, answers{"a": stopped})
		if len(tried["a"]) != 1 {
			t.Errorf("got %v", tried)
		}
	})
}

// The state is as release 1 stored it.
func TestAStoredBackOffStillHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const state = `{"stamp":"","strikes":{"a":{"status":"fail","reason":"auth","phase":"auth","message":"no",` +
			`"at":"2000-01-01T00:00:00Z","count":1,"patience_ns":0}},"next_refused":"2000-01-01T00:05:00Z","retries":0}`
		backoff := backoffWith(memory{"backoff/": []byte(state)}, Obey)
		tried := tryEachSecond(t, backoff, 6*time.Minute, answers{"a": refusal})
		if len(tried["a"]) != 1 || tried["a"][0] != 5*time.Minute {
			t.Errorf("got %v", tried)
		}
	})
}

// By default sshd adds 10 s for each refused connection, and bans an address that owes more than 15 s.
func TestTriesAtAServerThatRefusesConnectionsEarnNoPenalty(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := memory{}
		var owesUntil time.Time
		tries := 0
		for range 600 { // a script that runs probe each second
			_ = backoffWith(shared, RetryOnce).do(t.Context(), attempt{server: "a"}, func() error {
				tries++
				owesUntil = results.Later(owesUntil, time.Now()).Add(10 * time.Second)
				return errors.Join(fault.Fail(results.ReasonRefused, phaseAuth, "closed"), errDropped)
			})
			if owed := time.Until(owesUntil); owed > 15*time.Second {
				t.Fatalf("after %d tries we owe %s", tries, owed)
			}
			time.Sleep(time.Second)
		}
		if tries < 10 {
			t.Errorf("only %d tries in ten minutes", tries)
		}
	})
}
