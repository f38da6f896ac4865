package payload

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

const (
	phaseShare = "share"
	// maxSharedBytes bounds the file that a node leaves for its neighbours to read.
	maxSharedBytes = 16 * StorageBlock
)

func sharedPrefix(node string) string {
	return testFilePrefix + fmt.Sprintf("%s-%d-shared-", filepath.Base(node), os.Getuid())
}

// The directions around the ring of a job's nodes.
const (
	backwards = -1
	forwards  = 1
)

// neighbours returns the next two nodes in one direction. With two, a node next to a bad one still has a good one to test with.
func (p Place) neighbours(direction int) (indexes []int) {
	for distance := 1; distance <= min(2, p.Nodes-1); distance++ {
		indexes = append(indexes, (p.Index+direction*distance+p.Nodes)%p.Nodes)
	}
	return indexes
}

// testSharing reads the files that the nodes before this one have written, and notes in own how that went.
// It removes this node's file once the nodes after it have read it. Every node has ended its own test by the deadline.
func (s *Storage) testSharing(ctx context.Context, self *peer, file string, deadline time.Time, own *results.Result) {
	if !own.Status.Up() {
		self.announceNoFile(own.Reason == results.ReasonHung)
		return
	}
	self.status.Shared = file
	self.announce()
	s.readFromNeighbours(ctx, self, deadline, own)
	self.status.HasRead = true
	self.announce()

	hasRead := func(other peerStatus) bool { return other.HasRead }
	for _, index := range self.neighbours(forwards) {
		self.await(ctx, deadline.Add(2*startSkew), index, hasRead)
	}
	self.status.Shared = ""
	self.announce()
	if own.Reason != results.ReasonHung {
		removal := IORequest{Storage: *s, Action: actionRemoveShared, Files: []string{file}}
		removal.runInChild(startSkew)
	}
}

// announceNoFile tells the others not to wait for this node.
func (p *peer) announceNoFile(mayHang bool) {
	p.status.HasRead = true
	p.status.MayHang = mayHang
	p.announceDone()
}

func hasEndedOwnTest(other peerStatus) bool { return other.Shared != "" || other.HasRead }

func (s *Storage) readFromNeighbours(ctx context.Context, self *peer, deadline time.Time, own *results.Result) {
	limit := max(time.Until(deadline)/2, startSkew)
	request := IORequest{Storage: *s, Action: actionReadShared}
	var writers []string
	for _, index := range self.neighbours(backwards) {
		other, _ := self.await(ctx, deadline.Add(startSkew), index, hasEndedOwnTest)
		if other.Shared != "" {
			request.Files = append(request.Files, other.Shared)
			writers = append(writers, other.Node)
		}
	}
	if len(writers) > 0 {
		readings := request.runInChild(limit)
		noteReadings(own, writers, readings)
	}
}

// noteReadings lists each writer under the note that says how reading its file went.
func noteReadings(own *results.Result, writers []string, readings []results.Result) {
	for i, reading := range readings {
		note := results.NoteUnread
		switch {
		case reading.Reason == results.ReasonHung || reading.Status == results.Unknown || i >= len(writers):
			own.Finding = reading.Finding
			return
		case reading.Status.Up():
			note = results.NoteRead
		case reading.Reason == results.ReasonCorrupt:
			note = results.NoteMisread
		}
		earlier, _ := own.Notes.Get(note)
		own.Notes.Set(note, earlier+" "+writers[i])
	}
}

// sharedData is the content of a shared file. Any node can work it out from the file's name.
func (w *worker) sharedData(name string) []byte { return dataFor(name, min(w.Bytes, maxSharedBytes)) }

// leaveShared writes the file for the neighbours. Its time is not part of the test's phases.
func (w *worker) leaveShared(name string) error {
	testWatch := w.watch
	w.watch = &units.Stopwatch{}
	defer func() { w.watch = testWatch }()
	w.begin(phaseShare)
	w.removeStaleShared(name)
	path := filepath.Join(w.Path, name)
	if err := w.write(path, w.sharedData(name), w.create); err != nil {
		_ = os.Remove(path) // the first error is the one to report
		return w.Fault(err, phaseShare)
	}
	return nil
}

// removeStaleShared removes the files that killed jobs have left. Their names differ from name only in the token at the end.
func (w *worker) removeStaleShared(name string) {
	prefix := name[:strings.LastIndex(name, "-")+1]
	entries, _ := os.ReadDir(w.Path) // a folder that cannot be listed can still be tested
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		info, err := entry.Info()
		if err == nil && time.Since(info.ModTime()) > time.Hour {
			_ = os.Remove(filepath.Join(w.Path, entry.Name()))
		}
	}
}

// readShared gives a neighbour's file a moment to appear on this node.
func (w *worker) readShared(name string) error {
	const longestWait = 2 * time.Second
	path := filepath.Join(w.Path, filepath.Base(name))
	started := time.Now()
	for {
		err := w.verify(path, w.sharedData(name))
		if !errors.Is(err, fs.ErrNotExist) || time.Since(started) > longestWait {
			return err
		}
		time.Sleep(longestWait / 10)
	}
}

func (w *worker) removeShared() error {
	w.begin(phaseUnlink)
	return os.Remove(filepath.Join(w.Path, w.Files[0]))
}
