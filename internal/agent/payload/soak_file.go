package payload

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/moby/sys/mountinfo"

	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// mountPoll is short enough to see a mount that is gone, or read-only, for a second.
const mountPoll = 250 * time.Millisecond

// phaseRest is the time between two writes. It appears only in events.
const phaseRest = "rest"

// fileWorkloads keep a file open on each of the soak's mounts.
func (s *soakRun) fileWorkloads() (workloads []workload) {
	for _, mount := range s.Mounts {
		workloads = append(workloads, func(ctx context.Context, passed func()) error {
			return s.watchHeldFile(ctx, mount, passed)
		})
	}
	return workloads
}

// watchHeldFile leaves the file to a child process, which can be abandoned on a hung mount.
// The child prints an event at least every mountPoll, and a result after each write.
func (s *soakRun) watchHeldFile(ctx context.Context, mount Storage, passed func()) error {
	childCtx, kill := context.WithCancel(context.WithoutCancel(ctx))
	defer kill()
	request := IORequest{Storage: mount, Action: actionHoldFile, Duration: s.Pace()}
	events, err := request.startChild(childCtx)
	if err != nil {
		return err
	}
	phase := ""
	lastEvent, _ := s.clock.Read()
	for {
		// When the soak's time is up, a step under way must still end, since it may be stuck.
		var stopped <-chan struct{}
		if phase == phaseRest || errors.Is(context.Cause(ctx), context.Canceled) {
			stopped = ctx.Done()
		}
		ran, _ := s.clock.Read()
		timeLeft := lastEvent + s.limit - ran
		if timeLeft <= 0 && isLockSuspended(cmp.Or(mount.Mount, mount.Path)) {
			return mount.lockedFault()
		}
		if timeLeft <= 0 {
			return hungFault(mount.Path, cmp.Or(phase, phaseMount), s.limit)
		}
		select {
		case <-stopped:
			return nil
		case <-time.After(timeLeft):
		case next, isRunning := <-events:
			lastEvent, _ = s.clock.Read()
			if !isRunning {
				return fault.Fail(results.ReasonExit, results.PhaseRun, "the process that held the file in "+mount.Path+" was killed")
			}
			phase = next.Phase
			if next.Result == nil {
				continue
			}
			if !next.Result.Status.Up() {
				return &fault.Error{Finding: next.Result.Finding}
			}
			s.addNotes(next.Result.Notes)
			passed()
		}
	}
}

// addNotes keeps the first value of a note that several mounts have.
func (s *soakRun) addNotes(notes results.Notes) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, note := range notes {
		if _, isSet := s.own.Notes.Get(note.Name); !isSet {
			s.own.Notes.Set(note.Name, note.Value)
		}
	}
}

// heldFile is an open file that has been unlinked, so that nothing is left of it however its job ends.
type heldFile struct {
	writer, reader *os.File
	buffer         []byte
	// mount is the one that held the file when it was opened.
	mount *mountinfo.Info
	// folder has its links resolved, so that the table of mounts alone can say which mount holds it.
	folder string
	// remounted is set once the mount has been seen to change.
	remounted error
}

// holdFile runs in the child until a step fails or the parent is gone. It holds the mount's lock only while it writes.
func (w *worker) holdFile() {
	var held heldFile
	w.measure("", func() error { return w.openHeld(&held) })
	for w.result.Status.Up() {
		if w.lock != nil {
			_ = w.lock.Close()
		}
		for rested := time.Duration(0); rested < w.Duration && held.checkMount() == nil; rested += mountPoll {
			if err := w.events.Encode(event{Phase: phaseRest}); err != nil {
				return
			}
			time.Sleep(mountPoll)
		}
		w.emit(event{Phase: phaseWrite})
		w.lock = lockMount(cmp.Or(w.Mount, w.Path))
		w.measure("", func() error { return w.rewrite(&held) })
	}
}

// openHeld fills in held, and writes to the file for the first time.
func (w *worker) openHeld(held *heldFile) (err error) {
	if err := w.checkPath(); err != nil {
		return err
	}
	held.folder, err = realPath(w.Path)
	if err != nil {
		return err
	}
	held.mount, err = mountOf(w.Path)
	if err != nil {
		return err
	}
	held.buffer, err = alignedBuffer(w.Bytes)
	if err != nil {
		return err
	}
	w.begin(phaseCreate)
	path := filepath.Join(w.Path, testFilePrefix+"soak-"+rand.Text())
	held.writer, err = w.create(path)
	if err != nil {
		return err
	}
	held.reader, err = readMethods[0].open(path)
	if err != nil { // without direct I/O, the cache is dropped before each read
		held.reader, err = os.Open(path)
	}
	removeErr := os.Remove(path)
	if err := errors.Join(err, removeErr); err != nil {
		return err
	}
	return w.rewrite(held)
}

// rewrite reports a remount in place of the I/O error that it causes. After an error it waits
// a little, because the table of mounts may show the remount only a moment later.
func (w *worker) rewrite(held *heldFile) error {
	const longestWait = 3 * time.Second
	w.begin(phaseMount)
	if err := held.checkMount(); err != nil {
		return err
	}
	err := w.writeAndCompare(held)
	if err != nil {
		for waited := time.Duration(0); waited < longestWait && held.checkMount() == nil; waited += mountPoll {
			w.emit(event{Phase: w.watch.Current()})
			time.Sleep(mountPoll)
		}
	}
	return cmp.Or(held.checkMount(), err)
}

func (w *worker) writeAndCompare(held *heldFile) error {
	data := dataFor(rand.Text(), w.Bytes)
	w.begin(phaseWrite)
	if _, err := held.writer.WriteAt(data, 0); err != nil {
		return err
	}
	w.begin(phaseFsync)
	if err := held.writer.Sync(); err != nil {
		return err
	}
	w.begin(phaseRead)
	_ = dropCache(held.reader) // with direct I/O there is no cache to drop
	length, err := held.reader.ReadAt(held.buffer, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	w.begin(phaseCompare)
	if !bytes.Equal(data, held.buffer[:length]) {
		message := "the data read back from the open file in " + w.Path + " differs from what was written"
		return fault.Fail(results.ReasonCorrupt, phaseCompare, message)
	}
	return nil
}

// checkMount returns a fault if the mount has changed at any time since the file was opened.
// It must see a change twice, because one reading of the table can be torn while other mounts come and go.
func (h *heldFile) checkMount() error {
	if h.remounted == nil && h.compareMount() != nil {
		h.remounted = h.compareMount()
	}
	return h.remounted
}

// compareMount reads only the table of mounts. It can go by the mount's id,
// because the open file keeps that id from being given to another mount.
func (h *heldFile) compareMount() error {
	table, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil //nolint:nilerr // a table that cannot be read shows no change
	}
	current := holderOf(table, h.folder)
	switch {
	case current.ID != h.mount.ID:
		return fault.Fail(results.ReasonRemounted, phaseMount, h.mount.Mountpoint+" was unmounted or mounted again under an open file")
	case isReadOnly(current) && !isReadOnly(h.mount):
		return fault.Fail(results.ReasonRemounted, phaseMount, h.mount.Mountpoint+" was remounted read-only under an open file")
	}
	return nil
}

func isReadOnly(mount *mountinfo.Info) bool {
	return hasOption(mount.Options, "ro") || hasOption(mount.VFSOptions, "ro")
}
