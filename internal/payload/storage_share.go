package payload

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/fault"
	"hpcanary/internal/hostlist"
	"hpcanary/internal/units"
	"hpcanary/results"
)

const (
	phaseShare = "share"
	// lateness allows for nodes that start a task at different times.
	lateness    = 5 * time.Second
	sharedBytes = 16 * StorageBlock
)

// reading is what one node made of another's file.
type reading struct {
	Index int `json:"index"`
	results.Finding
}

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

// share has each node read what those before it wrote, and lowers own if this node is the odd one out.
// By due, every node has ended its own test.
func (s Storage) share(ctx context.Context, self *peer, file string, due time.Time, own *results.Result) {
	if !own.Status.Up() {
		self.own.HasRead, self.own.Done = true, true
		self.announce()
		return
	}
	self.own.Shared = file
	self.announce()
	limit := max(time.Until(due)/2, lateness)
	errand, indexes := Errand{Storage: s, Does: readShared}, []int{}
	for _, index := range self.neighbours(-1) {
		if other, _ := self.await(ctx, due.Add(lateness), index, func(other card) bool { return other.Shared != "" || other.HasRead }); other.Shared != "" {
			errand.Files, indexes = append(errand.Files, other.Shared), append(indexes, index)
		}
	}
	if len(indexes) > 0 {
		for i, result := range errand.supervise(limit) {
			if result.Reason == results.ReasonHung || result.Status == results.Unknown || i >= len(indexes) {
				own.Finding = result.Finding
			} else {
				self.own.Readings = append(self.own.Readings, reading{indexes[i], result.Finding})
			}
		}
	}
	self.own.HasRead = true
	self.announce()
	cards := map[int]card{}
	for _, index := range slices.Concat(self.neighbours(1), indexes) {
		cards[index], _ = self.await(ctx, due.Add(2*lateness), index, func(other card) bool { return other.HasRead })
	}
	self.own.Shared = ""
	self.announce()
	if own.Status.Up() {
		s.judgeSharing(self, cards, own)
	}
	if own.Reason != results.ReasonHung {
		Errand{Storage: s, Does: dropShared, Files: []string{file}}.supervise(lateness)
	}
}

func (c card) canRead() bool {
	return slices.ContainsFunc(c.Readings, func(reading reading) bool { return reading.Status.Up() })
}

func (s Storage) judgeSharing(self *peer, cards map[int]card, own *results.Result) {
	var readers, baffled []string
	baffledCanRead, cause := true, results.Finding{}
	for _, other := range cards {
		for _, reading := range other.Readings {
			if reading.Index == self.Index && reading.Status.Up() {
				readers = append(readers, other.Node)
			} else if reading.Index == self.Index {
				baffled, baffledCanRead, cause = append(baffled, other.Node), baffledCanRead && other.canRead(), reading.Finding
			}
		}
	}
	unseen := len(readers) == 0 && len(baffled) > 0
	for _, reading := range self.own.Readings {
		if writer := cards[reading.Index]; !self.own.canRead() && (unseen || writer.canRead()) {
			own.Finding = fault.Fail(reading.Reason, phaseShare, fmt.Sprintf("it cannot read what %s wrote to %s: %s", writer.Node, s.Path, reading.Message)).Finding
			return
		}
	}
	switch {
	case unseen && baffledCanRead:
		own.Finding = fault.Fail(cause.Reason, phaseShare, fmt.Sprintf("%s cannot read what it wrote to %s: %s", hostlist.Fold(baffled), s.Path, cause.Message)).Finding
	case len(readers) > 0:
		own.Message += ", and read by another node"
	default:
		own.Message += "; no other node was there to read it"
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
		if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if time.Since(started) > patience {
			return fault.Fail(results.ReasonMismatch, phaseShare, "the file is not there, so they may have different file systems mounted")
		}
	}
}
