package canary

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/remote"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// mortalController answers every question until it is dead. Each answer costs what the test says.
type mortalController struct {
	oldProof
	isDead bool
	cost   int
}

func (c *mortalController) Call(_ context.Context, _ remote.Node, _ time.Duration, request agent.Request) (agent.Reply, error) {
	time.Sleep(100 * time.Millisecond)
	if c.isDead && request.Survey != nil {
		return agent.Reply{Calls: c.cost}, fault.Fail(results.ReasonController, "", "no answer")
	}
	return agent.Reply{Calls: c.cost, Machine: &batch.Machine{}, Load: &batch.Load{}}, nil
}

func TestAFailureIsNotRepeatedOnceTheControllerHasAnswered(t *testing.T) {
	cases := map[string]struct {
		costAfter int
		want      results.Status
	}{
		"the budget frees up":   {costAfter: 1, want: results.Pass},
		"the budget stays used": {costAfter: 10, want: results.Unknown},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				log := slog.New(slog.DiscardHandler)
				state, err := store.Open(t.TempDir(), log)
				if err != nil {
					t.Fatal(err)
				}
				defer state.Close()
				controller := &mortalController{isDead: true, cost: 10}
				settings := &config.Cluster{Name: "c", Batch: "slurm", CallsPerMinute: 10}
				runner := NewRunner(settings, controller, state, store.Daemon, new(atomic.Int64), log)
				inquiry := Inquiry{Origin: results.Scheduled, Timeout: 30 * time.Second, Interval: 5 * time.Minute}
				if _, _, err := runner.Machine(t.Context(), inquiry); fault.Result(err).Status != results.Fail {
					t.Fatalf("the controller is dead, and the answer is %v", err)
				}

				time.Sleep(15 * time.Second)
				controller.isDead = false
				controller.cost = c.costAfter
				askAsAPerson := func() { _, _ = runner.sampleLoad(t.Context(), Inquiry{Origin: results.Adhoc}, true) }
				askAsAPerson()
				time.AfterFunc(30*time.Second, askAsAPerson)
				_, _, err = runner.Machine(t.Context(), inquiry)
				got := results.Pass
				if err != nil {
					got = fault.From(err).Status
				}
				if got != c.want {
					t.Errorf("the controller is back, and the answer is %s (%v), want %s", got, err, c.want)
				}
			})
		})
	}
}
