package canary

import (
	"context"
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

// daemonAndProbe returns two runners that share nothing but a state folder, and a budget of 10 calls a minute.
func daemonAndProbe(t *testing.T, controller Transport) (daemon, probe *Runner) {
	t.Helper()
	settings := &config.Cluster{Name: "c", Batch: "slurm", CallsPerMinute: 10}
	daemon = newTestRunner(t, settings, controller, store.Daemon)
	return daemon, NewRunner(settings, controller, daemon.store, "probe", new(atomic.Int64), daemon.log)
}

// expectInquiry asks as a scheduled nodes check does, and returns how long that waited for the budget.
func expectInquiry(t *testing.T, daemon *Runner, want results.Status) (waited time.Duration) {
	t.Helper()
	inquiry := Inquiry{Origin: results.Scheduled, Timeout: 30 * time.Second, Interval: 5 * time.Minute}
	inquiry.OnWait = func(span time.Duration) { waited = span }
	got := results.Pass
	_, _, err := daemon.Machine(t.Context(), inquiry)
	if err != nil {
		got = fault.From(err).Status
	}
	if got != want {
		t.Errorf("the round's status is %s (%v), want %s", got, err, want)
	}
	return waited
}

func askByHand(t *testing.T, probe *Runner) {
	t.Helper()
	_, _ = probe.sampleLoad(t.Context(), Inquiry{Origin: results.Adhoc}, true)
}

func TestAFailureIsNotRepeatedOnceTheControllerHasAnswered(t *testing.T) {
	for costAfter, want := range map[int]results.Status{1: results.Pass, 10: results.Unknown} {
		synctest.Test(t, func(t *testing.T) {
			controller := &mortalController{isDead: true, cost: 10}
			daemon, probe := daemonAndProbe(t, controller)
			expectInquiry(t, daemon, results.Fail)

			time.Sleep(15 * time.Second)
			controller.isDead = false
			controller.cost = costAfter
			askByHand(t, probe)
			time.AfterFunc(30*time.Second, func() { askByHand(t, probe) })
			expectInquiry(t, daemon, want)
		})
	}
}

func TestAGoodAnswerIsNotRepeatedOnceAnotherProcessHasMetAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		controller := &mortalController{cost: 10}
		daemon, probe := daemonAndProbe(t, controller)
		expectInquiry(t, daemon, results.Pass)

		controller.isDead = true
		askByHand(t, probe)
		for range 2 {
			if waited := expectInquiry(t, daemon, results.Fail); waited > 0 {
				t.Errorf("it waited %v", waited)
			}
			time.Sleep(20 * time.Second)
		}
	})
}

func TestARoundWaitsForTheBudgetAndSeesWhatHappenedMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		controller := &mortalController{cost: 10}
		daemon, _ := daemonAndProbe(t, controller)
		expectInquiry(t, daemon, results.Pass)

		time.Sleep(15 * time.Second)
		controller.isDead = true
		if waited := expectInquiry(t, daemon, results.Fail); waited < 45*time.Second || waited > 50*time.Second {
			t.Errorf("it waited %v for a budget that was free again after 45 s", waited)
		}
	})
}
