// Package canary owns the life of a canary job: journal, submit, follow, judge, clean up.
package canary

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/batch"
	"hpcanary/internal/fault"
	"hpcanary/internal/remote"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// Runner runs the canaries of one cluster, and rations the calls to its controller.
type Runner struct {
	cluster *remote.Cluster
	dialect batch.Dialect
	store   *store.Store
	owner   string
	log     *slog.Logger
	calls   *atomic.Int64

	// surveying and tidying each hold a token while one goroutine does that work for all.
	surveying, tidying chan struct{}
	// tidyFailure is guarded by tidying.
	tidyFailure  error
	tidyFailedAt time.Time

	mu sync.Mutex
	// hosts are the login nodes that were last able to submit, best first.
	hosts []remote.Node
	// suspect failed where another login node did not, and is tried first until it recovers.
	suspect remote.Node
	// lives are the jobs that outlasted their round, by check.
	lives map[string]*life
}

// NewRunner makes a runner for the process that holds the claim named owner.
// It adds each call that it makes to the controller to calls.
func NewRunner(cluster *remote.Cluster, state *store.Store, owner string, calls *atomic.Int64, log *slog.Logger) *Runner {
	dialect, _ := batch.Find(cluster.Config.Batch)
	return &Runner{
		cluster: cluster, dialect: dialect, store: state, owner: owner, calls: calls, log: log.With("cluster", cluster.Config.Name),
		surveying: make(chan struct{}, 1), tidying: make(chan struct{}, 1), lives: map[string]*life{},
	}
}

// Order is one round of a check that runs in a job.
type Order struct {
	Check string
	Job   agent.Job
	// MaxWait is how long the job may wait beside idle nodes that it could use.
	MaxWait time.Duration
	// Timeout limits each login and each command of the batch system.
	Timeout time.Duration
	Origin  results.Origin
	// Due is when a job that has not ended gets a verdict all the same.
	Due      time.Time
	Interval time.Duration
	Progress func(doing string)
}

func (o Order) isScheduled() bool { return o.Origin == results.Scheduled }

// Outcome is what a round found.
type Outcome struct {
	// Job speaks of the job as a whole, and Targets of what its payload measured.
	Job     results.Result
	Targets []results.Result
	// Unfinished means that the job is still there, and another round should follow it at once.
	Unfinished bool
	// RetryAt is the end of the back-off that kept the round from logging in, if one did.
	RetryAt time.Time
}

func failed(err error) Outcome {
	return Outcome{Job: fault.Result(err), RetryAt: fault.From(err).RetryAt}
}

// Run follows the check's outstanding job, or else submits one. It returns when
// the job ends, when its verdict changes for the worse or back, or at order.Due.
// A job that is still there is left in the journal, for the next round or for Cleanup.
func (r *Runner) Run(ctx context.Context, order Order) Outcome {
	const mostJobs = 3
	passedOver := ""
	vanished := fault.Unknown(results.ReasonLost, phaseSubmit, "one canary after another vanished without a trace")
	var unanswered sickHost
	for range mostJobs {
		life, err := r.lifeFor(ctx, order, passedOver)
		if err != nil {
			return failed(err)
		}
		if unanswered.cause != nil && life.through != unanswered.node {
			life.sick = append(life.sick, unanswered)
		}
		outcome, ending := life.follow(ctx)
		r.mu.Lock()
		delete(r.lives, order.Check)
		if ending == goesOn {
			r.lives[order.Check] = life
		}
		r.mu.Unlock()
		if ending != void {
			return outcome
		}
		passedOver, vanished = life.entry.Token, cmp.Or(life.doubt, vanished)
		if life.doubt != nil {
			unanswered = cannotSubmit(life.through, life.doubt)
		}
	}
	return failed(vanished)
}

// digest changes with whatever makes a waiting job the wrong one for its check.
func (r *Runner) digest(job agent.Job) string {
	hash := sha256.New()
	settings := r.cluster.Config
	fmt.Fprintln(hash, settings.Batch, settings.BatchCluster, settings.Workdir)
	_ = json.NewEncoder(hash).Encode(job) // it holds only strings and numbers
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

// lifeFor adopts the check's scheduled job if there is one. An ad-hoc run only watches it.
func (r *Runner) lifeFor(ctx context.Context, order Order, passedOver string) (*life, error) {
	entries, err := r.entries()
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if entry.Check != order.Check || entry.Origin != results.Scheduled || entry.Done {
			continue
		}
		if entry.Digest == r.digest(order.Job) && entry.Token != passedOver {
			return r.resume(entry, order), nil
		}
		if order.isScheduled() {
			entry.Done = true
			if err := r.store.UpdateJob(entry); err != nil {
				return nil, err
			}
		}
	}
	if err := r.tidy(ctx, order); err != nil {
		return nil, err
	}
	return r.submit(ctx, order)
}

func (r *Runner) resume(entry store.Job, order Order) *life {
	r.mu.Lock()
	defer r.mu.Unlock()
	resumed := r.lives[order.Check]
	if resumed == nil || resumed.entry.Token != entry.Token {
		r.log.Info("following a job that was submitted earlier", "check", order.Check, "job", entry.ID, "token", entry.Token)
		resumed = &life{runner: r, entry: entry, borrowed: !order.isScheduled(), nextLook: entry.Submitted.Add(order.firstLook())}
	}
	resumed.order = order
	return resumed
}

func (r *Runner) entries() ([]store.Job, error) {
	all, err := r.store.Jobs()
	var ours []store.Job
	for _, entry := range all {
		if entry.Cluster == r.cluster.Config.Name {
			ours = append(ours, entry)
		}
	}
	return ours, err
}

type memo interface {
	turn | view | spending | lastProof | loadPair
}

// recall reads a memo of this cluster's. One that is absent or unreadable is the zero value.
func recall[T memo](r *Runner, key string) (value T) {
	_ = json.Unmarshal(r.store.Recall(r.cluster.Config.Name+"/"+key), &value)
	return value
}

func remember[T memo](r *Runner, key string, value T) {
	if text, err := json.Marshal(value); err == nil {
		r.store.Remember(r.cluster.Config.Name+"/"+key, text)
	}
}
