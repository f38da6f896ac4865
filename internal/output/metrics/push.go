package metrics

import (
	"context"
	"slices"
	"sync"
	"time"

	"hpcanary/internal/lib/process"
	"hpcanary/internal/output/deliver"
	"hpcanary/internal/status"
	"hpcanary/internal/store"
	"hpcanary/probes"
)

// Run pushes to the configured outputs until ctx ends. Each has its own queue and goroutines, so a dead one delays nothing else.
// Run follows the config through reloads, and an output whose settings have not changed keeps its queue.
func Run(ctx context.Context, source *status.Status, metrics *Metrics, state *store.Store) {
	stops := map[destinationKey]func(){}
	defer func() {
		for _, stop := range stops {
			stop()
		}
	}()
	if !source.AwaitHistory(ctx) {
		return
	}
	var applied *probes.Plan
	for pause := time.Duration(0); process.Pause(ctx, pause); pause = time.Second {
		plan := source.Plan()
		if plan == applied {
			continue
		}
		applied = plan
		wanted := destinationsOf(plan.Config.Outputs, metrics)
		for key, stop := range stops {
			if _, isWanted := wanted[key]; !isWanted {
				stop()
				delete(stops, key)
			}
		}
		var names []string
		for key, to := range wanted {
			names = append(names, to.name)
			if stops[key] == nil {
				stops[key] = startQueue(ctx, source, to, state)
			}
		}
		forgetBacklogsExcept(state, names)
	}
}

// queue holds the samples that wait for one destination. One goroutine fills it, and another sends from it.
type queue struct {
	to     destination
	source *status.Status
	wake   chan struct{}
	// stored is nil for a destination that keeps no backlog.
	stored *storedBacklog
	mu     sync.Mutex
	// waiting has the oldest batch first.
	waiting      []*batch
	waitingBytes int
	delivery     status.Delivery
}

func startQueue(ctx context.Context, source *status.Status, to destination, state *store.Store) (stop func()) {
	q := &queue{
		to:       to,
		source:   source,
		wake:     make(chan struct{}, 1),
		delivery: status.Delivery{Name: to.name},
	}
	if to.restore != nil {
		q.stored = &storedBacklog{store: state, name: to.name}
		for _, restored := range q.stored.load(to.restore) {
			q.add(restored)
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	var sampling sync.WaitGroup
	sampling.Go(func() { q.keepSampling(ctx) })
	go q.keepSending(ctx) // stop does not wait for it, because a write to a hung mount cannot be ended
	return func() {
		cancel()
		sampling.Wait()
		q.storeBacklog(true)
		q.leave()
		q.mu.Lock()
		defer q.mu.Unlock()
		source.HideDelivery(to.name)
	}
}

// leave waits only a little for the destination, since a write to a hung mount cannot be ended.
func (q *queue) leave() {
	if q.to.leave == nil {
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = q.source.CatchPanic(q.to.leave) // what it would have replaced says until when it holds
	}()
	select {
	case <-done:
	case <-time.After(3 * time.Second):
	}
}

func (q *queue) keepSampling(ctx context.Context) {
	ticker := time.NewTicker(q.to.every)
	defer ticker.Stop()
	for ctx.Err() == nil {
		q.takeSample()
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

// takeSample counts a crash as an attempt that failed.
func (q *queue) takeSample() {
	crash := q.source.CatchPanic(func() error {
		sample := q.to.sample(q.source.View())
		if q.stored != nil {
			sample.key = q.stored.keyFor(time.Now())
		}
		q.add(sample)
		q.storeBacklog(false)
		return nil
	})
	if crash == nil {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.source.NoteAttempt(&q.delivery, crash)
	q.source.ShowDelivery(q.delivery)
}

func (q *queue) add(sample batch) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, &sample)
	q.waitingBytes += len(sample.saved)
	q.dropOldest()
	q.showDelivery()
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// storeBacklog spares the disk a sample that is about to be sent to a destination that works, unless the queue is stopping.
func (q *queue) storeBacklog(isStopping bool) {
	if q.stored == nil {
		return
	}
	q.stored.update(func() []*batch {
		q.mu.Lock()
		defer q.mu.Unlock()
		if len(q.waiting) == 1 && q.delivery.Error == "" && !isStopping {
			return nil
		}
		return slices.Clone(q.waiting)
	})
}

// dropOldest brings the queue within its limit, but always keeps the newest batch. It must be called with mu held.
func (q *queue) dropOldest() {
	keepsBacklog := q.to.maxQueuedBytes > 0
	for len(q.waiting) > 1 {
		if keepsBacklog && q.waitingBytes <= q.to.maxQueuedBytes {
			return
		}
		q.waitingBytes -= len(q.waiting[0].saved)
		q.waiting[0] = nil // or the array would keep it from being collected
		q.waiting = q.waiting[1:]
		if keepsBacklog {
			q.delivery.Dropped++
		}
	}
}

// showDelivery must be called with mu held.
func (q *queue) showDelivery() {
	q.delivery.Waiting = len(q.waiting)
	q.source.ShowDelivery(q.delivery)
}

// keepSending empties the queue whenever a sample is added. After a failure, it tries again at the next sample.
func (q *queue) keepSending(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-q.wake:
		}
		q.sendAll(ctx)
	}
}

// sendAll takes from the newest end, so that the present state never waits behind a backlog.
// It stops at the first failure, after any pause that the server has asked for.
func (q *queue) sendAll(ctx context.Context) {
	defer func() {
		if ctx.Err() == nil { // otherwise another queue may have taken the backlog over
			q.storeBacklog(false)
		}
	}()
	for newest := q.newest(); newest != nil; newest = q.newest() {
		if err := q.send(ctx, newest); err != nil {
			process.Pause(ctx, deliver.PauseAfter(err))
			return
		}
	}
}

// send takes the batch out of the queue once it is delivered.
func (q *queue) send(ctx context.Context, next *batch) error {
	err := q.source.CatchPanic(func() error { return next.send(ctx) })
	q.mu.Lock()
	defer q.mu.Unlock()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	q.source.NoteAttempt(&q.delivery, err)
	at := slices.Index(q.waiting, next) // it may have been dropped meanwhile
	if err == nil && at >= 0 {
		q.waiting = slices.Delete(q.waiting, at, at+1)
		q.waitingBytes -= len(next.saved)
	}
	q.showDelivery()
	return err
}

// newest is nil if the queue is empty.
func (q *queue) newest() *batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		return nil
	}
	return q.waiting[len(q.waiting)-1]
}
