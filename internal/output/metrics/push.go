package metrics

import (
	"context"
	"slices"
	"sync"
	"time"

	"hpcanary/internal/lib/process"
	"hpcanary/internal/status"
)

// batch is one sample, ready to deliver.
type batch struct {
	bytes   int
	deliver func(context.Context) error
}

// feed is one output.
type feed struct {
	name  string
	every time.Duration
	// room is how many bytes may wait. With none, only the latest sample matters.
	room   int
	sample func(status.View) batch
}

// Run follows the config through reloads, until ctx ends. An output whose settings have not changed keeps its queue.
func Run(ctx context.Context, source *status.Status, metrics *Metrics) {
	running := map[settings]func(){}
	defer func() {
		for _, stop := range running {
			stop()
		}
	}()
	if !source.AwaitHistory(ctx) {
		return
	}
	for pause := time.Duration(0); process.Pause(ctx, pause); pause = time.Second {
		wanted := feedsOf(source.Plan().Config.Outputs, metrics)
		for key, stop := range running {
			if _, stays := wanted[key]; !stays {
				stop()
				delete(running, key)
			}
		}
		for key, feed := range wanted {
			if running[key] == nil {
				running[key] = start(ctx, source, feed)
			}
		}
	}
}

type queue struct {
	feed
	source *status.Status
	wake   chan struct{}

	mu       sync.Mutex
	waiting  []*batch
	bytes    int
	delivery status.Delivery
}

func start(ctx context.Context, source *status.Status, feed feed) (stop func()) {
	q := &queue{feed: feed, source: source, wake: make(chan struct{}, 1), delivery: status.Delivery{Name: feed.name}}
	ctx, cancel := context.WithCancel(ctx)
	var sampling sync.WaitGroup
	sampling.Go(func() {
		ticker := time.NewTicker(feed.every)
		defer ticker.Stop()
		for ctx.Err() == nil {
			q.takeSample()
			select {
			case <-ticker.C:
			case <-ctx.Done():
			}
		}
	})
	go q.drain(ctx) // nothing waits for it, since a write to a hung mount cannot be ended
	return func() {
		cancel()
		sampling.Wait()
		q.mu.Lock()
		defer q.mu.Unlock()
		source.Withdraw(feed.name)
	}
}

// takeSample counts a crash as an attempt that failed.
func (q *queue) takeSample() {
	if crash := q.source.Survive(func() error { q.add(q.sample(q.source.View())); return nil }); crash != nil {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.source.Attempted(&q.delivery, crash)
		q.source.Show(q.delivery)
	}
}

func (q *queue) add(sample batch) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, &sample)
	q.bytes = q.bytes + sample.bytes
	q.trim()
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// trim needs mu. The oldest give way.
func (q *queue) trim() {
	for len(q.waiting) > 1 && (q.bytes > q.room || q.room == 0) {
		q.bytes -= q.waiting[0].bytes
		if q.room > 0 {
			q.delivery.Dropped++
		}
		q.waiting[0], q.waiting = nil, q.waiting[1:]
	}
	q.delivery.Waiting = len(q.waiting)
	q.source.Show(q.delivery)
}

// drain sends the newest first, so that the present is never behind the past. After a failure it waits for the next sample.
func (q *queue) drain(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-q.wake:
		}
		for q.sendOne(ctx) {
			continue
		}
	}
}

func (q *queue) sendOne(ctx context.Context) (sent bool) {
	q.mu.Lock()
	if len(q.waiting) == 0 {
		q.mu.Unlock()
		return false
	}
	newest := q.waiting[len(q.waiting)-1]
	q.mu.Unlock()
	err := q.source.Survive(func() error { return newest.deliver(ctx) })
	q.mu.Lock()
	defer q.mu.Unlock()
	if ctx.Err() != nil {
		return false
	}
	q.source.Attempted(&q.delivery, err)
	if at := slices.Index(q.waiting, newest); at >= 0 && err == nil {
		q.waiting = slices.Delete(q.waiting, at, at+1)
		q.bytes = q.bytes - newest.bytes
	}
	q.trim()
	return err == nil
}
