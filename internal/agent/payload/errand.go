package payload

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	mathrand "math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

type deed string

const (
	testFile    deed = "test"
	readShared  deed = "read"
	dropShared  deed = "drop"
	streamFile  deed = "stream"
	testTargets deed = "targets"
	holdFile    deed = "hold"
)

// IORequest is I/O for a child process to do.
type IORequest struct {
	Storage
	Does deed `json:"does"`
	// Files are shared ones, to leave behind, to read or to drop.
	Files []string `json:"files,omitempty"`
	// For is how long to stream, to go on to further targets, or to rest between two writes.
	For time.Duration `json:"for_ns,omitempty"`
	// Turn and Of pick this node's share of the storage targets.
	Turn int `json:"turn,omitempty"`
	Of   int `json:"of,omitempty"`
}

// event is a line from the child. Each phase is announced before it starts, so that the parent can say where it hung.
type event struct {
	Phase  string          `json:"phase,omitempty"`
	Target string          `json:"target,omitempty"`
	Result *results.Result `json:"result,omitempty"`
	Ended  bool            `json:"ended,omitempty"`
}

const awaitingTurn = "turn"

type worker struct {
	IORequest
	events *json.Encoder
	// turn, if not nil, holds the mount's lock for as long as any process has it open.
	turn *os.File

	target string
	watch  *units.Stopwatch
	found  results.Result
}

// Run does the I/O in this process, and may never return on a hung mount.
func (e IORequest) Run(out io.Writer) {
	w := &worker{IORequest: e, events: json.NewEncoder(out)}
	w.emit(event{Phase: awaitingTurn})
	w.turn = awaitTurn(cmp.Or(e.Mount, e.Path))
	if w.turn != nil {
		defer w.turn.Close()
	}
	switch e.Does {
	case testFile:
		w.attempt("", w.testAndShare)
	case readShared:
		for _, name := range e.Files {
			w.attempt("", func() error { return w.readShared(name) })
		}
	case dropShared:
		w.attempt("", func() error { w.begin("unlink"); return os.Remove(filepath.Join(e.Path, e.Files[0])) })
	case streamFile:
		w.attempt("", w.stream)
	case testTargets:
		w.testTargets()
	case holdFile:
		w.holdFile()
	}
	w.emit(event{Ended: true})
}

func (w *worker) emit(line event) { _ = w.events.Encode(line) } // the test goes on without its parent, to remove its file

func (w *worker) begin(phase string) {
	w.emit(event{Phase: phase, Target: w.target})
	w.watch.Begin(phase)
}

// attempt gives one result, which work may fill in.
func (w *worker) attempt(target string, work func() error) {
	w.target, w.watch, w.found = target, &units.Stopwatch{}, results.Result{Target: target, Finding: fault.Pass("")}
	if err := work(); err != nil {
		w.found.Finding = FileFault(err, w.watch.Current()).Finding
	}
	w.found.Phases = w.watch.Stop()
	w.found.Seconds = units.Sum(w.found.Phases)
	w.emit(event{Phase: "unlink", Result: &w.found})
}

// fileName is one for each host, account and lock: a file that a killed test left behind is replaced by the next.
func (w *worker) fileName() string {
	host, _ := os.Hostname()
	return filepath.Join(w.Path, fmt.Sprintf(".hpcanary-%s-%d-%.2x", host, os.Getuid(), sha256.Sum256([]byte(w.Mount)))+unguardedSuffix())
}

func (w *worker) enter() error {
	w.begin("mount")
	if err := w.confine(); err != nil {
		return err
	}
	mount, err := w.confirmMount()
	if err == nil {
		w.found.Notes = describeMount(mount)
	}
	return err
}

func (w *worker) testAndShare() error {
	if err := w.enter(); err != nil {
		return err
	}
	if err := w.roundTrip(w.fileName(), w.create); err != nil || len(w.Files) == 0 {
		return err
	}
	return w.leaveShared(w.Files[0])
}

func (w *worker) roundTrip(name string, create func(name string) (*os.File, error)) (err error) {
	defer func() {
		if err != nil {
			_ = os.Remove(name) // the first error is the one to report
		}
	}()
	data := dataFor(rand.Text(), w.Bytes)
	if err := w.write(name, data, create); err != nil {
		return err
	}
	if err := w.verify(name, data); err != nil {
		return err
	}
	w.begin("stat")
	info, err := os.Stat(name)
	if err != nil {
		return err
	}
	if info.Size() != int64(len(data)) {
		return fault.Fail(results.ReasonCorrupt, "stat", fmt.Sprintf("a file of %d bytes in %s has the size %d", len(data), w.Path, info.Size()))
	}
	w.begin("unlink")
	if err := os.Remove(name); err != nil {
		return err
	}
	phases := w.watch.Stop()
	seconds := func(names ...string) (sum float64) {
		for _, name := range names {
			value, _ := phases.Get(name)
			sum += value
		}
		return max(sum, 1e-6)
	}
	w.found.Message = fmt.Sprintf("%s written and read back in %s", units.Format(float64(w.Bytes), units.Bytes), w.Path)
	w.found.Values.Set("write_rate", units.Measured(float64(w.Bytes)/seconds("write", "fsync")))
	w.found.Values.Set("read_rate", units.Measured(float64(w.Bytes)/seconds("read")))
	w.found.Values.Set("metadata_seconds", units.Measured(seconds("create", "stat", "unlink")))
	return nil
}

// dataFor returns bytes that follow from the seed, and that no file system can compress.
func dataFor(seed string, size int) []byte {
	data := make([]byte, size)
	_, _ = mathrand.NewChaCha8(sha256.Sum256([]byte(seed))).Read(data) // it never fails
	return data
}

func (w *worker) create(name string) (*os.File, error) {
	create := func() (*os.File, error) { return os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600) }
	file, err := create()
	switch {
	case errors.Is(err, fs.ErrNotExist) && (w.Roots == nil || slices.Contains(w.Roots, w.Path)): // a purge takes empty folders too
		err = os.MkdirAll(w.Path, 0o700)
	case errors.Is(err, fs.ErrExist):
		err = os.Remove(name)
	default:
		return file, err
	}
	if err != nil {
		return nil, err
	}
	return create()
}

func (w *worker) write(name string, data []byte, create func(name string) (*os.File, error)) error {
	w.begin("create")
	file, err := create(name)
	if err != nil {
		return err
	}
	defer file.Close()
	w.begin("write")
	if _, err := file.Write(data); err != nil {
		return err
	}
	w.begin("fsync")
	if err := file.Sync(); err != nil {
		return err
	}
	return file.Close()
}

func (w *worker) verify(name string, data []byte) error {
	buffer, err := syscall.Mmap(-1, 0, len(data), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE) // aligned for direct I/O
	if err != nil {
		return fault.From(err)
	}
	defer func() { _ = syscall.Munmap(buffer) }()
	w.begin("read")
	length, err := w.read(name, buffer)
	if err != nil {
		return err
	}
	w.begin("compare")
	if !bytes.Equal(data, buffer[:length]) {
		return fault.Fail(results.ReasonCorrupt, "compare", fmt.Sprintf("the %d bytes read back from %s differ from the %d written", length, w.Path, len(data)))
	}
	return nil
}

// read gets past the page cache by direct I/O or, where that is refused, by dropping the file's pages.
func (w *worker) read(name string, buffer []byte) (length int, err error) {
	for _, way := range uncachedOpeners {
		w.found.Notes.Set(results.NoteReadMethod, way.name)
		var file *os.File
		file, err = way.open(name)
		if err == nil {
			length, err = io.ReadFull(file, buffer)
			_ = file.Close()
		}
		if !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
			break
		}
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return length, nil // the comparison names it
	}
	return length, err
}

type opener struct {
	name string
	open func(path string) (*os.File, error)
}

// FileFault classifies an error of a file system on the cluster.
func FileFault(err error, phase string) *fault.Error {
	if found, ok := errors.AsType[*fault.Error](err); ok {
		return found
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	reason := results.ReasonIOError
	switch {
	case errno == syscall.EDQUOT: // other users are not affected
		return fault.Unknown(results.ReasonQuota, phase, "the account's own quota is used up: "+err.Error())
	case errno == syscall.ENOSPC:
		reason = results.ReasonNoSpace
	case errno == syscall.EROFS:
		reason = results.ReasonReadOnly
	case phase == "mount" && slices.Contains([]syscall.Errno{syscall.ENOTCONN, syscall.ESTALE, syscall.ENODEV}, errno):
		reason = results.ReasonNotMounted
	}
	return fault.Fail(reason, phase, err.Error())
}
