package payload

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"time"

	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

const streamTime = 2 * time.Second

// ClientCounts are the steps of a scaling test: 1, 2, 4 and so on, and then all nodes.
func ClientCounts(nodes int) (counts []int) {
	for count := 1; count < nodes; count *= 2 {
		counts = append(counts, count)
	}
	return append(counts, nodes)
}

// RateWith names the write rate while that many nodes write at once.
func RateWith(clients int) string { return fmt.Sprintf("%d_client_write_rate", clients) }

// scale has the first node start each step once the last has ended. A node that
// drops out ends the test, since the rest would no longer be that many.
func (s *Storage) scale(ctx context.Context, self *peer, limit time.Duration, own *results.Result) {
	defer func() {
		self.own.Done = true
		self.announce()
	}()
	due := time.Now().Add(limit)
	reached := func(index, step int) bool {
		other, _ := self.await(ctx, due, index, func(other card) bool { return other.Step >= step || other.Done })
		return other.Step >= step
	}
	for i, clients := range ClientCounts(self.Nodes) {
		step := i + 1
		if self.Index >= clients {
			continue
		}
		if self.Index == 0 {
			self.own.Step = step
			self.announce()
		}
		if !own.Status.Up() || !reached(0, step) || time.Until(due) < 2*streamTime {
			return
		}
		streamed := IORequest{Storage: *s, Does: streamFile, For: streamTime}.supervise(max(time.Until(due), limit/2))[0]
		rate, measured := streamed.Values.Get("write_rate")
		if !measured {
			own.Finding = streamed.Finding
			return
		}
		own.Values.Set(RateWith(clients), rate)
		self.own.Step = step
		self.announce()
		for index := 1; self.Index == 0 && index < clients; index++ {
			if !reached(index, step) {
				return
			}
		}
	}
}

// stream rewrites one file, so that it takes no more space than a plain test.
func (w *worker) stream() error {
	if err := w.enter(); err != nil {
		return err
	}
	name := w.fileName()
	data := dataFor(rand.Text(), w.Bytes)
	w.begin("create")
	file, err := w.create(name)
	if err != nil {
		return err
	}
	defer os.Remove(name)
	defer file.Close()
	w.begin("write")
	started, written := time.Now(), 0
	for ; time.Since(started) < w.For; written += len(data) {
		if _, err := file.WriteAt(data, 0); err != nil {
			return err
		}
		if err := file.Sync(); err != nil {
			return err
		}
	}
	w.found.Values.Set("write_rate", units.Measured(float64(written)/time.Since(started).Seconds()))
	return nil
}
