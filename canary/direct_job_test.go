package canary

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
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

// oldProof is a cluster that refuses every submit, and holds the proof of a job that ended a week ago.
// It hands out whole lines, at most 1 MiB at a time, as the agent does.
type oldProof struct {
	text string
	gone bool
}

func (oldProof) Nodes(context.Context, time.Duration) ([]remote.Node, error) {
	return []remote.Node{{}}, nil
}
func (oldProof) Agent() (*io.SectionReader, error) { return nil, errors.ErrUnsupported }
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

func TestAWeekOldProofIsNoPass(t *testing.T) {
	const token = "abcdefabcdef"
	proof := func(lines int) string {
		return fmt.Sprintf("hpcanary %s start c1 1\n%shpcanary %[1]s end 0 2\n", token, strings.Repeat(strings.Repeat("x", 99)+"\n", lines))
	}
	for name, c := range map[string]struct {
		cluster oldProof
		memo    bool
	}{"short": {oldProof{text: proof(0)}, false}, "over 1 MiB": {oldProof{text: proof(11000)}, false}, "memo, folder gone": {oldProof{gone: true}, true}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				log := slog.New(slog.DiscardHandler)
				state, err := store.Open(t.TempDir(), log)
				if err != nil {
					t.Fatal(err)
				}
				defer state.Close()
				r := NewRunner(&config.Cluster{Name: "c", Batch: "slurm", Budget: 10}, c.cluster, state, store.Daemon, new(atomic.Int64), log)
				order := Order{Check: "batch", Job: agent.Job{Request: batch.Request{Nodes: 1}}, MaxWait: time.Hour, Timeout: time.Minute, Origin: results.Scheduled,
					Due: time.Now().Add(15 * time.Minute), Interval: 15 * time.Minute, Progress: func(string) {}}
				then := time.Now().Add(-7 * 24 * time.Hour)
				if err := state.AddJob(store.Job{Token: token, Cluster: "c", Check: "batch", Origin: results.Scheduled, Owner: store.Daemon, Digest: r.digest(order),
					Accepted: true, ID: "1", Submitted: then, LastAlive: then}); err != nil {
					t.Fatal(err)
				}
				if c.memo {
					saveMemo(r, "proof/batch", lastProof{token, proof(0), then})
				}
				if got := r.Run(t.Context(), order).Job.Finding; got.Status != results.Fail {
					t.Errorf("the queue is down, and the verdict is %+v", got)
				}
			})
		})
	}
}
