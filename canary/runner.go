// Package canary owns the life of a canary job: journal, submit, follow, judge, clean up.
package canary

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/remote"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// Transport reaches the agents on a cluster's login nodes.
type Transport interface {
	Nodes(ctx context.Context, timeout time.Duration) ([]remote.Node, error)
	Call(ctx context.Context, node remote.Node, timeout time.Duration, request agent.Request) (agent.Reply, error)
	// Agent is the binary for a job that must bring its own.
	Agent() (*io.SectionReader, error)
}

// Runner runs the canaries of one cluster, and rations the calls to its controller.
type Runner struct {
	settings *config.Cluster
	cluster  Transport
	dialect  batch.Dialect
	doors    []*door
	store    *store.Store
	owner    string
	log      *slog.Logger
	calls    *atomic.Int64

	// surveying and tidying each hold a token while one goroutine does that work for all.
	surveying, tidying chan struct{}
	// tidyFailure is guarded by tidying.
	tidyFailure  error
	tidyFailedAt time.Time
	sweepTidied  sync.Once

	mu sync.Mutex
	// hosts are the login nodes that were last able to submit, best first.
	hosts []remote.Node
	// suspect failed where another login node did not, and is tried first until it recovers.
	suspect remote.Node
	contact contact
	// lives and passages are the jobs that outlasted their round, by check.
	lives    map[string]*life
	passages map[string]*passage
}

// NewRunner makes a runner for the process that holds the claim named owner.
// It adds each call that it makes to the controller to calls.
func NewRunner(settings *config.Cluster, cluster Transport, state *store.Store, owner string, calls *atomic.Int64, log *slog.Logger) *Runner {
	dialect, _ := batch.Find(settings.Batch)
	return &Runner{
		settings: settings, cluster: cluster, dialect: dialect, store: state, owner: owner, calls: calls, log: log.With("cluster", settings.Name),
		surveying: make(chan struct{}, 1), tidying: make(chan struct{}, 1), lives: map[string]*life{},
		doors: openDoors(settings, state.Dir()), passages: map[string]*passage{},
	}
}

// Order is one round of a check that runs in a job.
type Order struct {
	Check string
	// Of, if set, is the check of which this is one width and length in a trial. Check then names that series.
	Of  string
	Job agent.Job
	// Via names the compute element that it goes through, if any.
	Via string
	// MaxWait is how long the job may wait beside idle nodes that it could use.
	MaxWait time.Duration
	// Timeout limits each login and each command of the batch system.
	Timeout time.Duration
	Origin  results.Origin
	// Due is when a job that has not ended gets a verdict all the same.
	Due      time.Time
	Interval time.Duration
	Progress func(doing string)
	// Rotate lets a scheduled job pick its own nodes.
	Rotate bool
	// MayPin means that its arguments leave the choice of nodes open, so that Aim can be followed.
	MayPin bool
	Aim    Aim

	// GiveUp, in a sweep, says whether a job that has waited so long should wait no more.
	GiveUp func(machine *batch.Machine, waited time.Duration) bool
	// IsStuck, in a sweep, says whether a job that has run so long, and whose nodes have reported this much, should be cut short.
	IsStuck func(reports []agent.Report, running time.Duration) bool
}

// isScheduled is true of a trial's jobs too: nobody waits for them, and they outlive their process.
func (o Order) isScheduled() bool { return o.Origin != results.Adhoc }

// configured names the check as the config does.
func (o Order) configured() string { return cmp.Or(o.Of, o.Check) }

// Outcome is what a round found.
type Outcome struct {
	// Job speaks of the job as a whole, and Reports of what its nodes found.
	Job     results.Result
	Reports []agent.Report
	beats   []payload.Beat
	// endedBySoak means that we ended the job, because a node of its soak had failed.
	endedBySoak bool
	// Started means that its script ran, and Said is what its launcher printed.
	Started bool
	Said    string
	// Machine is set if the job gave up its nodes, and is the view that made it.
	Machine *batch.Machine
	// Refusal, in a sweep, says why the job was refused, if it was.
	Refusal Refusal
	// FailedOn is the node of a job that had only one, and failed there as a whole.
	FailedOn string
	// Skipped means that a job out of turn was not submitted, since it could have shown nothing.
	Skipped bool
	// Unfinished means that the job is still there, and another round should follow it at once.
	Unfinished bool
	// RetryAt is the end of the back-off that kept the round from logging in, if one did.
	RetryAt time.Time
	// Release, if set, removes the job, and is for when this outcome has been recorded.
	// Until then the journal has the job, so a prober that is killed judges it again.
	Release func(context.Context)
}

var errSkipped = errors.New("no job was submitted out of turn")

func failed(err error) Outcome {
	return Outcome{Job: fault.Result(err), RetryAt: fault.From(err).RetryAt, Skipped: errors.Is(err, errSkipped)}
}

// mostJobs bounds the jobs of one round, when each turns out to be void.
const mostJobs = 3

// Run follows the check's outstanding job, or else submits one. It returns when
// the job ends, when its verdict changes for the worse or back, or at order.Due.
// A job that is still there is left in the journal, for the next round or for Cleanup.
func (r *Runner) Run(ctx context.Context, order Order) Outcome {
	if order.Via != "" {
		return r.runVia(ctx, order)
	}
	var last *life
	pickFailed := false
	for range mostJobs {
		life, err := r.adopt(order, last)
		if life == nil && err == nil {
			life, err = r.placeAndSubmit(ctx, order, pickFailed)
		}
		if err != nil {
			return failed(err)
		}
		if last != nil && last.blamesItsHost() && life.through != last.through {
			life.sick = append(life.sick, cannotSubmit(last.through, last.doubt))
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
		last = life
		if nodes := life.failedNodes(); len(nodes) > 0 && order.MayPin { // its word is too old to count, but says where to look
			order.Aim.Suspects = [][]string{nodes}
			order.Aim.At = AtSuspects
			order.Aim.IsExtra = false
		} else if life.entry.NodeList != "" {
			pickFailed = true
		}
	}
	return failed(last.vanishing())
}

// placeAndSubmit does not hold a refusal of its own pick against the cluster: the nodes may not suit the arguments.
func (r *Runner) placeAndSubmit(ctx context.Context, order Order, pickFailed bool) (*life, error) {
	if order.Aim.IsExtra {
		if err := r.awaitBudget(ctx, order); err != nil {
			return nil, err
		}
	}
	if err := r.tidy(ctx, order); err != nil {
		return nil, err
	}
	picked, err := r.place(ctx, order, pickFailed)
	if err != nil {
		return nil, err
	}
	life, err := r.submit(ctx, order, hostlist.Fold(picked))
	if err != nil && len(picked) > 0 && (fault.From(err).Reason == results.ReasonRejected || fault.From(err).Reason == results.ReasonClosed) {
		return r.placeAndSubmit(ctx, order, true)
	}
	return life, err
}

// account is empty where the agent runs on this host.
func (r *Runner) account() string {
	if login := r.settings.Login; login != nil {
		return login.User + "@" + login.Host
	}
	return ""
}

// digest changes with whatever makes a waiting job the wrong one for its check.
func (r *Runner) digest(order Order) string {
	hash := sha256.New()
	settings := r.settings
	fmt.Fprintln(hash, settings.Batch, settings.BatchCluster, settings.Workdir)
	if order.Via != "" {
		fmt.Fprintln(hash, r.doorNamed(order.Via).settings.Endpoint())
	} else {
		fmt.Fprintln(hash, r.account())
	}
	_ = json.NewEncoder(hash).Encode(order.Job) // it holds only strings and numbers
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

// adopt returns the check's scheduled job, or nil if there is none. An ad-hoc run only watches it.
func (r *Runner) adopt(order Order, passedOver *life) (*life, error) {
	entry, found, err := r.outstanding(order, cmp.Or(passedOver, &life{}).entry.Token)
	if !found {
		return nil, err
	}
	return r.resume(entry, order), nil
}

// outstanding finds the check's scheduled job, and gives up any that no longer suits it.
func (r *Runner) outstanding(order Order, passedOver string) (entry store.Job, found bool, err error) {
	entries, err := r.entries()
	for _, entry := range entries {
		if entry.Check != order.Check || entry.Origin == results.Adhoc || entry.Done {
			continue
		}
		if entry.Digest == r.digest(order) && entry.Token != passedOver {
			return entry, true, nil
		}
		if order.isScheduled() {
			entry.Done = true
			r.store.UpdateJob(entry)
		}
	}
	return entry, false, err
}

func (r *Runner) resume(entry store.Job, order Order) *life {
	r.mu.Lock()
	defer r.mu.Unlock()
	resumed := r.lives[order.Check]
	if resumed == nil || resumed.entry.Token != entry.Token {
		r.log.Info("following a job that was submitted earlier", "check", order.Check, "job", entry.ID, "token", entry.Token)
		resumed = &life{tracked: tracked{runner: r, entry: entry, borrowed: !order.isScheduled()}, nextLook: entry.Submitted.Add(order.firstLook())}
	}
	resumed.order = order
	return resumed
}

func (r *Runner) entries() ([]store.Job, error) {
	all, err := r.store.Jobs()
	var ours []store.Job
	for _, entry := range all {
		if entry.Cluster == r.settings.Name {
			ours = append(ours, entry)
		}
	}
	return ours, err
}

// recall reads a memo of this cluster's. One that is absent or unreadable is the zero value.
func recall[T any](r *Runner, key string) T {
	value, _ := store.LoadMemo[T](r.store, r.settings.Name+"/"+key)
	return value
}

func remember[T any](r *Runner, key string, value T) {
	store.SaveMemo(r.store, r.settings.Name+"/"+key, value)
}
