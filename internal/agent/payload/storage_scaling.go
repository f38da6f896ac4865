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

// streamTime is how long the nodes write in each step.
const streamTime = 2 * time.Second

// ClientCounts are the steps of a scaling test: 1, 2, 4 and so on, and then all nodes.
func ClientCounts(nodes int) (counts []int) {
	for count := 1; count < nodes; count *= 2 {
		counts = append(counts, count)
	}
	return append(counts, nodes)
}

// RateWith names the value that holds the write rate while that many nodes write at once.
func RateWith(clients int) string { return fmt.Sprintf("%d_client_write_rate", clients) }

// testScaling adds this node's write rate at each step to own. The job's first node leads: it starts a step once
// all have ended the one before. A node that drops out ends the test, since later steps would have too few writers.
func (s *Storage) testScaling(ctx context.Context, self *peer, limit time.Duration, own *results.Result) {
	const leader = 0
	defer self.announceDone()
	isLeader := self.Index == leader
	deadline := time.Now().Add(limit)
	awaitStep := func(index, step int) (reached bool) {
		other, _ := self.await(ctx, deadline, index, func(other peerStatus) bool { return other.Step >= step || other.Done })
		return other.Step >= step
	}
	announceStep := func(step int) {
		self.status.Step = step
		self.announce()
	}
	for i, clients := range ClientCounts(self.Nodes) {
		step := i + 1
		if self.Index >= clients {
			continue
		}
		if isLeader {
			announceStep(step)
		}
		if !own.Status.Up() || !awaitStep(leader, step) || time.Until(deadline) < 2*streamTime {
			return
		}
		request := IORequest{Storage: *s, Action: actionStream, Duration: streamTime}
		streamLimit := max(time.Until(deadline), limit/2)
		streamed := request.runInChild(streamLimit)[0]
		rate, measured := streamed.Values.Get(valueWriteRate)
		if !measured {
			own.Finding = streamed.Finding
			return
		}
		own.Values.Set(RateWith(clients), rate)
		announceStep(step)
		if !isLeader {
			continue
		}
		for index := 1; index < clients; index++ {
			if !awaitStep(index, step) {
				return
			}
		}
	}
}

// stream rewrites one file again and again, so that it takes no more space than a plain test.
func (w *worker) stream() error {
	if err := w.checkPath(); err != nil {
		return err
	}
	path := w.testFile()
	data := dataFor(rand.Text(), w.Bytes)
	w.begin(phaseCreate)
	file, err := w.create(path)
	if err != nil {
		return err
	}
	defer os.Remove(path)
	defer file.Close()
	w.begin(phaseWrite)
	started := time.Now()
	written := 0
	for time.Since(started) < w.Duration {
		if _, err := file.WriteAt(data, 0); err != nil {
			return err
		}
		if err := file.Sync(); err != nil {
			return err
		}
		written += len(data)
	}
	rate := float64(written) / time.Since(started).Seconds()
	w.result.Values.Set(valueWriteRate, units.Measured(rate))
	return nil
}
