package payload

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/moby/sys/mountinfo"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// mountPoll is short enough to see a mount that is gone, or read-only, for a second.
const mountPoll = 250 * time.Millisecond

// resting is the phase between two writes.
const resting = "rest"

// hold leaves the file to a child, which can be abandoned on a hung mount. The child says
// something at least every mountPoll, and gives a result after each write.
func (s *soaking) hold(ctx context.Context, mount Storage, done func()) error {
	self, err := os.Executable()
	order, orderErr := json.Marshal(IORequest{Storage: mount, Does: holdFile, For: s.Pace()})
	err = errors.Join(err, orderErr)
	if err != nil {
		return err
	}
	alive, kill := context.WithCancel(context.WithoutCancel(ctx))
	defer kill()
	events := startChild(alive, self, order)
	for phase, since := "", time.Now(); ; {
		// The end of the soak does not excuse a step that is stuck.
		ended := ctx.Done()
		if phase != resting && !errors.Is(ctx.Err(), context.Canceled) {
			ended = nil
		}
		select {
		case <-ended:
			return nil
		case <-time.After(time.Until(since.Add(s.limit))):
			return fault.Fail(results.ReasonHung, cmp.Or(phase, "mount"), fmt.Sprintf("%s: %s had not returned after %s", mount.Path, cmp.Or(phase, "mount"), units.FormatDuration(s.limit)))
		case next, open := <-events:
			phase, since = next.Phase, time.Now()
			switch {
			case !open:
				return fault.Fail(results.ReasonExit, "run", "the process that held the file in "+mount.Path+" was killed")
			case next.Result == nil:
			case !next.Result.Status.Up():
				return &fault.Error{Finding: next.Result.Finding}
			default:
				s.note(next.Result.Notes)
				done()
			}
		}
	}
}

// note keeps the first mount's, where several have the same.
func (s *soaking) note(notes results.Notes) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, note := range notes {
		if _, known := s.found.Notes.Get(note.Name); !known {
			s.found.Notes.Set(note.Name, note.Value)
		}
	}
}

func startChild(ctx context.Context, self string, order []byte) <-chan event {
	events := make(chan event)
	said, out := io.Pipe()
	child := exec.Command(self, "agent", "storage")
	child.Stdin = bytes.NewReader(order)
	child.Stdout = out
	go func() {
		_, err := process.Supervise(ctx, child)
		_ = out.CloseWithError(err) // it never fails
	}()
	go func() {
		defer close(events)
		defer said.Close()
		for lines := json.NewDecoder(said); ; {
			var next event
			if lines.Decode(&next) != nil {
				return
			}
			select {
			case events <- next:
			case <-ctx.Done():
				return
			}
		}
	}()
	return events
}

// heldFile has no name, so that nothing is left of it however its job ends.
type heldFile struct {
	writer, reader *os.File
	mount          *mountinfo.Info
	// realPath has its links resolved, so that the table alone can say what holds it.
	realPath string
	buffer   []byte
	changed  error
}

// holdFile goes on until it fails, or its parent is gone. It takes the mount's turn for each write only.
func (w *worker) holdFile() {
	var held heldFile
	w.attempt("", func() error { return w.openHeld(&held) })
	for w.found.Status.Up() {
		if w.turn != nil {
			_ = w.turn.Close()
		}
		for rested := time.Duration(0); rested < w.For && held.change() == nil; rested += mountPoll {
			if w.events.Encode(event{Phase: resting}) != nil {
				return
			}
			time.Sleep(mountPoll)
		}
		w.emit(event{Phase: "write"})
		w.turn = awaitTurn(cmp.Or(w.Mount, w.Path))
		w.attempt("", func() error { return w.rewrite(&held) })
	}
}

func (w *worker) openHeld(held *heldFile) (err error) {
	err = w.enter()
	if err == nil {
		held.realPath, err = realPath(w.Path)
	}
	if err == nil {
		held.mount, err = mountOf(w.Path)
	}
	if err != nil {
		return err
	}
	held.buffer, err = syscall.Mmap(-1, 0, w.Bytes, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil { // aligned for direct I/O
		return fault.From(err)
	}
	w.begin("create")
	name := filepath.Join(w.Path, ".hpcanary-soak-"+rand.Text())
	held.writer, err = w.create(name)
	if err != nil {
		return err
	}
	held.reader, err = uncachedOpeners[0].open(name)
	if err != nil {
		held.reader, err = os.Open(name)
	}
	err = errors.Join(err, os.Remove(name))
	if err != nil {
		return err
	}
	return w.rewrite(held)
}

// rewrite blames a remount for an error that comes with one, even if the table shows it a moment later.
func (w *worker) rewrite(held *heldFile) error {
	const patience = 3 * time.Second
	w.begin("mount")
	err := held.change()
	if err != nil {
		return err
	}
	err = w.writeAndCompare(held)
	if err != nil {
		for waited := time.Duration(0); waited < patience && held.change() == nil; waited += mountPoll {
			w.emit(event{Phase: w.watch.Current()})
			time.Sleep(mountPoll)
		}
	}
	return cmp.Or(held.change(), err)
}

func (w *worker) writeAndCompare(held *heldFile) error {
	data := dataFor(rand.Text(), w.Bytes)
	w.begin("write")
	if _, err := held.writer.WriteAt(data, 0); err != nil {
		return err
	}
	w.begin("fsync")
	if err := held.writer.Sync(); err != nil {
		return err
	}
	w.begin("read")
	dropCache(held.reader)
	length, err := held.reader.ReadAt(held.buffer, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	w.begin("compare")
	if !bytes.Equal(data, held.buffer[:length]) {
		return fault.Fail(results.ReasonCorrupt, "compare", "the data read back from the open file in "+w.Path+" differs from what was written")
	}
	return nil
}

// change reads only the table of mounts, and keeps a change that it has once seen. The open
// file keeps its mount's id from being given to another.
func (h *heldFile) change() error {
	look := func() error {
		table, err := mountinfo.GetMounts(nil)
		switch now := holderOf(table, h.realPath); {
		case err != nil:
		case now.ID != h.mount.ID:
			return fault.Fail(results.ReasonRemounted, "mount", h.mount.Mountpoint+" was unmounted or mounted again under an open file")
		case isReadOnly(now) && !isReadOnly(h.mount):
			return fault.Fail(results.ReasonRemounted, "mount", h.mount.Mountpoint+" was remounted read-only under an open file")
		}
		return nil //nolint:nilerr // a table that cannot be read shows no change
	}
	if h.changed == nil && look() != nil { // one reading can be torn while other mounts come and go
		h.changed = look()
	}
	return h.changed
}

func isReadOnly(mount *mountinfo.Info) bool {
	return strings.Contains(","+mount.Options+","+mount.VFSOptions+",", ",ro,")
}
