package canary

import (
	"context"
	"errors"
	"fmt"
	"strings"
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

// oldProof is a cluster that refuses every submit, and holds the proof of a job that ended a week ago.
// It hands out whole lines, at most 1 MiB at a time, as the agent does.
type oldProof struct {
	text string
	gone bool
}

func (oldProof) Nodes(context.Context, time.Duration) ([]remote.Node, error) {
	return []remote.Node{{}}, nil
}

func (oldProof) Programs() ([]batch.Program, error) { return nil, errors.ErrUnsupported }

func (c oldProof) Call(_ context.Context, _ remote.Node, _ time.Duration, request agent.Request) (agent.Reply, error) {
	time.Sleep(100 * time.Millisecond)
	switch {
	case request.Submit != nil:
		return agent.Reply{}, fault.Fail(results.ReasonClosed, "submit", "the queue is down")
	case request.Follow != nil && c.gone:
		return agent.Reply{Proof: &agent.ProofPart{Gone: true}}, nil
	case request.Follow != nil:
		rest := c.text[request.Follow.Offset:]
		rest = rest[:min(len(rest), 1<<20)]
		rest = rest[:strings.LastIndex(rest, "\n")+1]
		return agent.Reply{Proof: &agent.ProofPart{Text: rest, Next: request.Follow.Offset + int64(len(rest))}}, nil
	case request.Survey != nil: // the job left the queue long ago
		return agent.Reply{Jobs: []batch.Job{}}, nil
	}
	return agent.Reply{}, nil
}

const oldToken = "abcdefabcdef"

// proofOf returns a whole proof, with that many lines of other output.
func proofOf(lines int) string {
	output := strings.Repeat(strings.Repeat("x", 99)+"\n", lines)
	return fmt.Sprintf("hpcanary %s start c1 1\n%shpcanary %[1]s end 0 2\n", oldToken, output)
}

func TestAWeekOldProofIsNoPass(t *testing.T) {
	cases := map[string]oldProof{
		"short":             {text: proofOf(0)},
		"over 1 MiB":        {text: proofOf(11000)},
		"memo, folder gone": {gone: true},
	}
	for name, cluster := range cases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				got := adoptWeekOldJob(t, cluster)
				if got.Status != results.Fail {
					t.Errorf("the queue is down, and the verdict is %+v", got)
				}
			})
		})
	}
}

// adoptWeekOldJob runs a round whose journal has a job from a week ago. If the job's folder is gone, a memo has its proof.
func adoptWeekOldJob(t *testing.T, cluster oldProof) results.Finding {
	t.Helper()
	settings := &config.Cluster{Name: "c", Batch: "slurm", CallsPerMinute: 10}
	runner := newTestRunner(t, settings, cluster, store.Daemon)
	order := Order{
		Check:    "batch",
		Job:      agent.Job{Request: batch.Request{Nodes: 1}},
		MaxWait:  time.Hour,
		Timeout:  time.Minute,
		Origin:   results.Scheduled,
		Due:      time.Now().Add(15 * time.Minute),
		Interval: 15 * time.Minute,
		Progress: func(string) {},
	}

	then := time.Now().Add(-7 * 24 * time.Hour)
	entry := runner.newEntry(order, oldToken)
	entry.Accepted = true
	entry.ID = "1"
	entry.Submitted = then
	entry.LastAlive = then
	if err := runner.store.AddJob(entry); err != nil {
		t.Fatal(err)
	}
	if cluster.gone {
		saveMemo(runner, "proof/batch", lastProof{Token: oldToken, Text: proofOf(0), At: then})
	}
	return runner.Run(t.Context(), order).Job.Finding
}
