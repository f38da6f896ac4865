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
	// lateness allows for nodes that start a task at different times.
	lateness    = 5 * time.Second
	sharedBytes = 16 * StorageBlock
)

func sharedPrefix(node string) string {
	return fmt.Sprintf(".hpcanary-%s-%d-shared-", filepath.Base(node), os.Getuid())
}

// neighbours are the next two places in one direction. With two, one bad node leaves its neighbours another witness.
func (p Place) neighbours(direction int) (indexes []int) {
	for distance := 1; distance <= min(2, p.Nodes-1); distance++ {
		indexes = append(indexes, (p.Index+direction*distance+p.Nodes)%p.Nodes)
	}
	return indexes
}

// share has each node read what those before it wrote, and notes in own how that went.
// By due, every node has ended its own test.
func (s *Storage) share(ctx context.Context, self *peer, file string, due time.Time, own *results.Result) {
	if !own.Status.Up() {
		self.own.HasRead, self.own.Done = true, true
		self.announce()
		return
	}
	self.own.Shared = file
	self.announce()
	limit := max(time.Until(due)/2, lateness)
	errand := IORequest{Storage: *s, Does: readShared}
	writers := []string{}
	for _, index := range self.neighbours(-1) {
		if other, _ := self.await(ctx, due.Add(lateness), index, func(other card) bool { return other.Shared != "" || other.HasRead }); other.Shared != "" {
			errand.Files = append(errand.Files, other.Shared)
			writers = append(writers, other.Node)
		}
	}
	if len(writers) > 0 {
		noteReadings(own, writers, errand.supervise(limit))
	}
	self.own.HasRead = true
	self.announce()
	for _, index := range self.neighbours(1) {
		self.await(ctx, due.Add(2*lateness), index, func(other card) bool { return other.HasRead })
	}
	self.own.Shared = ""
	self.announce()
	if own.Reason != results.ReasonHung {
		IORequest{Storage: *s, Does: dropShared, Files: []string{file}}.supervise(lateness)
	}
}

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

// leaveShared also removes the files that killed jobs left for their neighbours.
func (w *worker) leaveShared(name string) error {
	timed := w.watch
	w.watch = &units.Stopwatch{}
	defer func() { w.watch = timed }()
	w.begin(phaseShare)
	entries, _ := os.ReadDir(w.Path) // a folder that cannot be listed can still be tested
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), name[:strings.LastIndex(name, "-")+1]) {
			if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > time.Hour {
				_ = os.Remove(filepath.Join(w.Path, entry.Name()))
			}
		}
	}
	path := filepath.Join(w.Path, name)
	err := w.write(path, dataFor(name, min(w.Bytes, sharedBytes)), w.create)
	if err != nil {
		_ = os.Remove(path) // the first error is the one to report
		return FileFault(err, phaseShare)
	}
	return nil
}

func (w *worker) readShared(name string) error {
	const patience = 2 * time.Second
	for started := time.Now(); ; time.Sleep(patience / 10) {
		err := w.verify(filepath.Join(w.Path, filepath.Base(name)), dataFor(name, min(w.Bytes, sharedBytes)))
		if !errors.Is(err, fs.ErrNotExist) || time.Since(started) > patience {
			return err
		}
	}
}
