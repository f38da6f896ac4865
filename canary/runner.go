// Package canary runs canary jobs. It writes each to the journal, submits it, follows it, judges it and removes it.
// It also rations the calls to the batch system's controller, and records when each node was last tested.
//
// Start at Runner.Run, in round.go. The direct_ files are about jobs that are submitted through a login node,
// and the ce_ files about jobs that go through a compute element.
//
// This package is not a stable API.
package canary

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/remote"
	"hpcanary/internal/store"
)

// Transport reaches the agents on a cluster's login nodes.
type Transport interface {
	Nodes(ctx context.Context, timeout time.Duration) ([]remote.Node, error)
	Call(ctx context.Context, node remote.Node, timeout time.Duration, request agent.Request) (agent.Reply, error)
	// Programs returns the agent and then any GPU program, for a job that must bring its own.
	Programs() ([]batch.Program, error)
}

// Runner runs the canaries of one cluster, and rations the calls to its controller.
type Runner struct {
	settings *config.Cluster
	cluster  Transport
	dialect  batch.Dialect
	elements []*computeElement
	store    *store.Store
	owner    string
	log      *slog.Logger
	calls    *atomic.Int64

	// surveying is held while one goroutine asks the controller or books calls, and tidying while one removes leftover jobs.
	// They are channels so that a context can end the wait for them.
	surveying, tidying chan struct{}
	// tidyFailure and tidyFailedAt are guarded by tidying.
	tidyFailure  error
	tidyFailedAt time.Time
	sweepTidied  sync.Once

	// budgetWanted is when a query last found the budget spent. The store's Exclusively guards it.
	budgetWanted time.Time

	// isSilent means that the last poll for a job found no controller.
	isSilent atomic.Bool
	// slowestLaunch is the longest that a job's nodes have been seen to take to start it, as a time.Duration.
	slowestLaunch atomic.Int64

	// mu guards the fields below.
	mu sync.Mutex
	// hosts are the login nodes that were last able to submit, best first.
	hosts []remote.Node
	// suspect failed where another login node did not. It is tried first until it recovers.
	suspect remote.Node
	// unfinished holds, by check, the job that outlasted its round.
	unfinished map[string]job
}

// NewRunner makes a runner for the process that holds the claim named owner.
// It adds each call that it makes to the controller to calls.
func NewRunner(
	settings *config.Cluster, cluster Transport, state *store.Store, owner string, calls *atomic.Int64, log *slog.Logger,
) *Runner {
	dialect, _ := batch.Find(settings.Batch)
	return &Runner{
		settings:   settings,
		cluster:    cluster,
		dialect:    dialect,
		elements:   openElements(settings, state.Dir()),
		store:      state,
		owner:      owner,
		log:        log.With("cluster", settings.Name),
		calls:      calls,
		surveying:  make(chan struct{}, 1),
		tidying:    make(chan struct{}, 1),
		unfinished: map[string]job{},
	}
}

// loadMemo reads one of this cluster's memos. It returns the zero value if the memo is absent or unreadable.
func loadMemo[T any](r *Runner, key string) T {
	value, _ := store.LoadMemo[T](r.store, r.settings.Name+"/"+key)
	return value
}

func saveMemo[T any](r *Runner, key string, value T) {
	store.SaveMemo(r.store, r.settings.Name+"/"+key, value)
}
