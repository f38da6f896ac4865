package canary

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/remote"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// scriptedJobs is a cluster on which each job goes the same way.
type scriptedJobs struct {
	oldProof
	// stateAt gives the job as it is listed so long after its submit. A job without a state is not listed.
	stateAt func(age time.Duration) batch.Job
	// startsAt and endsAt are when the proof gets its lines. Zero is never.
	startsAt, endsAt time.Duration
	// cancelFault, if set, is the answer to every cancel.
	cancelFault *fault.Error
	// isFrozen means that the controller answers nothing.
	isFrozen bool

	token     string
	submitted time.Time
	submits   int
}

func (c *scriptedJobs) Call(ctx context.Context, _ remote.Node, _ time.Duration, request agent.Request) (agent.Reply, error) {
	time.Sleep(10 * time.Millisecond)
	needsController := request.Submit != nil || request.Survey != nil || request.Remove != nil
	switch {
	case c.isFrozen && needsController:
		process.Pause(ctx, request.Limit)
		return agent.Reply{Uncertain: true}, fault.Fail(results.ReasonController, "", "no answer in time")
	case request.Submit != nil:
		c.token = request.Submit.Token
		c.submitted = time.Now()
		c.submits++
		return agent.Reply{Receipt: &batch.Receipt{ID: "1"}}, nil
	case request.Follow != nil:
		process.Pause(ctx, min(request.Limit, time.Second))
		proof := c.proof()
		return agent.Reply{Proof: &agent.ProofPart{Text: proof[request.Follow.Offset:], Next: int64(len(proof))}}, nil
	case request.Survey != nil:
		job := c.stateAt(time.Since(c.submitted))
		job.ID = "1"
		job.Name = batch.NamePrefix + c.token
		jobs := slices.DeleteFunc([]batch.Job{job}, func(job batch.Job) bool { return job.State == "" })
		return agent.Reply{Jobs: jobs, Machine: &batch.Machine{}}, nil
	case request.Remove != nil && c.cancelFault != nil:
		return agent.Reply{}, new(*c.cancelFault)
	}
	return agent.Reply{}, nil
}

func (c *scriptedJobs) proof() (text string) {
	age := time.Since(c.submitted)
	if c.startsAt > 0 && age >= c.startsAt {
		text += fmt.Sprintf("hpcanary %s start c1 1\n", c.token)
	}
	if c.endsAt > 0 && age >= c.endsAt {
		text += fmt.Sprintf("hpcanary %s end 0 2\n", c.token)
	}
	return text
}

// listedUntil lists the job in one way until it has that age, and then in another.
func listedUntil(before batch.Job, change time.Duration, after batch.Job) func(time.Duration) batch.Job {
	return func(age time.Duration) batch.Job {
		if age < change {
			return before
		}
		return after
	}
}

// withScript runs a test in virtual time.
func withScript(t *testing.T, name string, cluster *scriptedJobs, test func(t *testing.T, runner *Runner)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			settings := &config.Cluster{Name: "c", Batch: "pbs", CallsPerMinute: 60}
			test(t, newTestRunner(t, settings, cluster, "probe"))
		})
	})
}

func adhocOrder(deadline time.Duration) Order {
	return Order{
		Check:    "batch",
		Job:      agent.Job{Request: batch.Request{Nodes: 1, Walltime: 2 * time.Minute}},
		MaxWait:  30 * time.Minute,
		Timeout:  30 * time.Second,
		Origin:   results.Adhoc,
		Due:      time.Now().Add(deadline),
		Progress: func(string) {},
	}
}

func expectRound(t *testing.T, runner *Runner, want string) Outcome {
	t.Helper()
	outcome := runner.Run(t.Context(), adhocOrder(10*time.Minute))
	got := strings.TrimSpace(fmt.Sprint(outcome.Job.Status, " ", outcome.Job.Reason))
	if got != want {
		t.Fatalf("want %s, got %s: %s", want, got, outcome.Job.Message)
	}
	return outcome
}

func TestANodeIsBlamedOnlyForASignThatLasts(t *testing.T) {
	const slow = 100 * time.Second
	launching := batch.Job{State: batch.JobLaunching, Nodes: "c3", DeadNodes: "c3"}
	running := batch.Job{State: batch.JobRunning, Nodes: "c[1-2]"}
	bereft := batch.Job{State: batch.JobRunning, Nodes: "c[1-2]", DeadNodes: "c2"}
	for name, test := range map[string]struct {
		cluster      *scriptedJobs
		want, blamed string
	}{
		"a frozen node":    {&scriptedJobs{stateAt: listedUntil(launching, time.Hour, running)}, "fail node_fail", "c3"},
		"a dead node":      {&scriptedJobs{stateAt: listedUntil(running, 5*time.Second, bereft), startsAt: 1}, "fail node_fail", "c2"},
		"dead as it began": {&scriptedJobs{stateAt: listedUntil(launching, time.Hour, running), startsAt: 1}, "fail node_fail", "c3"},
		"a slow prologue":  {&scriptedJobs{stateAt: listedUntil(launching, time.Hour, running), startsAt: slow, endsAt: slow}, "pass", ""},
		"a restart":        {&scriptedJobs{stateAt: listedUntil(bereft, 15*time.Second, running), startsAt: 1, endsAt: slow}, "pass", ""},
	} {
		withScript(t, name, test.cluster, func(t *testing.T, runner *Runner) {
			if got := expectRound(t, runner, test.want).FailedOn; got != test.blamed {
				t.Errorf("it blames %q", got)
			}
		})
	}
}

func TestAJobThatVanishesWithoutStartingIsAnOutageUnlessItMayHaveBeenCancelled(t *testing.T) {
	waiting := batch.Job{State: batch.JobWaiting, Obstacle: batch.ForTurn}
	for name, test := range map[string]struct {
		stateAt func(time.Duration) batch.Job
		rounds  []string
	}{
		"at once":       {listedUntil(waiting, 0, batch.Job{}), []string{"fail lost"}},
		"from its node": {listedUntil(batch.Job{State: batch.JobLaunching, Nodes: "c1"}, time.Minute, batch.Job{}), []string{"fail lost"}},
		"after a wait":  {listedUntil(waiting, time.Minute, batch.Job{}), []string{"unknown lost", "fail lost"}},
		"from a cache":  {listedUntil(batch.Job{}, time.Minute, waiting), []string{"unknown waiting"}},
	} {
		withScript(t, name, &scriptedJobs{stateAt: test.stateAt}, func(t *testing.T, runner *Runner) {
			for _, want := range test.rounds {
				expectRound(t, runner, want)
			}
		})
	}
}

func TestCanariesGoOnBesideAFewThatANodeHolds(t *testing.T) {
	launching := batch.Job{State: batch.JobLaunching, Nodes: "c3"}
	cluster := &scriptedJobs{
		stateAt:     listedUntil(launching, 0, launching),
		cancelFault: fault.Fail(results.ReasonNodeFail, results.PhaseRun, "it is on c3"),
	}
	withScript(t, "c3", cluster, func(t *testing.T, runner *Runner) {
		for range 10 {
			expectRound(t, runner, "fail node_fail")
		}
		if cluster.submits != 4 {
			t.Errorf("%d jobs were submitted", cluster.submits)
		}
	})
}

func TestTheLayoutWaitsForOurOwnJobToEnd(t *testing.T) {
	const epilogueEnds = 8 * time.Second
	exiting := batch.Job{State: batch.JobExited, Exiting: true}
	cluster := &scriptedJobs{stateAt: listedUntil(exiting, epilogueEnds, batch.Job{}), startsAt: 1, endsAt: 1}
	withScript(t, "epilogue", cluster, func(t *testing.T, runner *Runner) {
		expectRound(t, runner, "pass")
		_, _, err := runner.Layout(t.Context(), time.Minute)
		age := time.Since(cluster.submitted)
		if err != nil || age < epilogueEnds || age > 2*epilogueEnds {
			t.Errorf("got %v after %s", err, age)
		}
	})
}

func TestAFrozenControllerDoesNotHoldUpTheEndOfARun(t *testing.T) {
	for deadline, want := range map[time.Duration]results.Status{40 * time.Second: results.Fail, 12 * time.Second: results.Unknown} {
		withScript(t, deadline.String(), &scriptedJobs{isFrozen: true}, func(t *testing.T, runner *Runner) {
			started := time.Now()
			ctx, cancel := context.WithTimeout(t.Context(), deadline)
			defer cancel()
			outcome := runner.Run(ctx, adhocOrder(deadline-5*time.Second))
			left, _ := runner.Cleanup(t.Context(), 10*time.Second, func(store.Job) bool { return true })
			took := time.Since(started)
			if outcome.Job.Status != want || len(left) != 1 || took > deadline+longSilence+time.Second {
				t.Errorf("after %s, with %d jobs in the journal: %+v", took, len(left), outcome.Job.Finding)
			}
		})
	}
}
