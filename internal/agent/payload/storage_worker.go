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

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// worker carries out an IORequest in the child process.
type worker struct {
	IORequest
	events *json.Encoder
	// lock, if not nil, holds the mount's lock for as long as any process has it open.
	lock *os.File

	// These belong to the measurement that is under way.
	target string
	watch  *units.Stopwatch
	result results.Result
}

// Run does the I/O in this process and prints its events to out. It may never return on a hung mount.
func (r IORequest) Run(out io.Writer) {
	w := &worker{IORequest: r, events: json.NewEncoder(out)}
	w.emit(event{Phase: phaseAwaitLock})
	w.lock = lockMount(cmp.Or(r.Mount, r.Path))
	if w.lock != nil {
		defer w.lock.Close()
	}
	switch r.Action {
	case actionTest:
		w.measure("", w.testAndShare)
	case actionReadShared:
		for _, name := range r.Files {
			w.measure("", func() error { return w.readShared(name) })
		}
	case actionRemoveShared:
		w.measure("", w.removeShared)
	case actionStream:
		w.measure("", w.stream)
	case actionTestTargets:
		w.testTargets()
	case actionHoldFile:
		w.holdFile()
	}
	w.emit(event{Ended: true})
}

// emit ignores a parent that has gone, so that the test goes on and removes its file.
func (w *worker) emit(line event) { _ = w.events.Encode(line) }

func (w *worker) begin(phase string) {
	w.emit(event{Phase: phase, Target: w.target})
	w.watch.Begin(phase)
}

// measure times the work and emits one result for it. The work may add to w.result.
func (w *worker) measure(target string, work func() error) {
	w.target = target
	w.watch = &units.Stopwatch{}
	w.result = results.Result{Target: target, Finding: fault.Pass("")}
	if err := work(); err != nil {
		w.result.Finding = w.Fault(err, w.watch.Current()).Finding
	}
	w.result.Phases = w.watch.Stop()
	w.result.Seconds = units.Sum(w.result.Phases)
	w.emit(event{Phase: phaseUnlink, Result: &w.result})
}

// testFilePrefix begins the name of each file that a test writes.
const testFilePrefix = ".hpcanary-"

// testFile is the same path for each host, account and lock, so the next test replaces a file that a killed test left behind.
func (w *worker) testFile() string {
	host, _ := os.Hostname()
	mountHash := sha256.Sum256([]byte(w.Mount))
	name := testFilePrefix + fmt.Sprintf("%s-%d-%.2x%s", host, os.Getuid(), mountHash, unlockedSuffix())
	return filepath.Join(w.Path, name)
}

// checkPath is the mount phase: Path must stay within its roots, and lie on the right mount.
func (w *worker) checkPath() error {
	w.begin(phaseMount)
	if err := w.checkRoots(); err != nil {
		return err
	}
	mount, err := w.confirmMount()
	if err != nil {
		return err
	}
	w.result.Notes = describeMount(mount)
	return nil
}

func (w *worker) testAndShare() error {
	if err := w.checkPath(); err != nil {
		return err
	}
	if err := w.roundTrip(w.testFile(), w.create); err != nil {
		return err
	}
	if len(w.Files) == 0 {
		return nil
	}
	return w.leaveShared(w.Files[0])
}

// createFunc creates a file and opens it for writing.
type createFunc func(path string) (*os.File, error)

// roundTrip writes a file, reads it back and removes it.
func (w *worker) roundTrip(path string, create createFunc) (err error) {
	defer func() {
		if err != nil {
			_ = os.Remove(path) // the first error is the one to report
		}
	}()
	data := dataFor(rand.Text(), w.Bytes)
	if err := w.write(path, data, create); err != nil {
		return err
	}
	if err := w.verify(path, data); err != nil {
		return err
	}
	w.begin(phaseStat)
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if info.Size() != int64(len(data)) {
		message := fmt.Sprintf("a file of %d bytes in %s has the size %d", len(data), w.Path, info.Size())
		return fault.Fail(results.ReasonCorrupt, phaseStat, message)
	}
	w.begin(phaseUnlink)
	if err := os.Remove(path); err != nil {
		return err
	}
	w.recordRates(w.watch.Stop())
	return nil
}

func (w *worker) recordRates(phases results.Measures) {
	secondsIn := func(names ...string) (sum float64) {
		for _, name := range names {
			seconds, _ := phases.Get(name)
			sum += seconds
		}
		return max(sum, 1e-6)
	}
	size := float64(w.Bytes)
	w.result.Message = fmt.Sprintf("%s written and read back in %s", units.Format(size, units.Bytes), w.Path)
	w.result.Values.Set(valueWriteRate, units.Measured(size/secondsIn(phaseWrite, phaseFsync)))
	w.result.Values.Set("read_rate", units.Measured(size/secondsIn(phaseRead)))
	w.result.Values.Set("metadata_seconds", units.Measured(secondsIn(phaseCreate, phaseStat, phaseUnlink)))
}

// dataFor returns bytes that depend only on the seed, and that no file system can compress.
func dataFor(seed string, size int) []byte {
	data := make([]byte, size)
	random := mathrand.NewChaCha8(sha256.Sum256([]byte(seed)))
	_, _ = random.Read(data) // it never fails
	return data
}

// create replaces a file that is in the way. It also makes a missing folder, because a purge removes empty folders too.
func (w *worker) create(path string) (*os.File, error) {
	const flags = os.O_WRONLY | os.O_CREATE | os.O_EXCL
	mayMakeFolder := w.Roots == nil || slices.Contains(w.Roots, w.Path)
	file, err := os.OpenFile(path, flags, 0o600)
	switch {
	case errors.Is(err, fs.ErrNotExist) && mayMakeFolder:
		err = os.MkdirAll(w.Path, 0o700)
	case errors.Is(err, fs.ErrExist):
		err = os.Remove(path)
	default:
		return file, err
	}
	if err != nil {
		return nil, err
	}
	return os.OpenFile(path, flags, 0o600)
}

func (w *worker) write(path string, data []byte, create createFunc) error {
	w.begin(phaseCreate)
	file, err := create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	w.begin(phaseWrite)
	if _, err := file.Write(data); err != nil {
		return err
	}
	w.begin(phaseFsync)
	if err := file.Sync(); err != nil {
		return err
	}
	return file.Close()
}

// alignedBuffer returns memory that starts on a page, as direct I/O needs. Munmap frees it.
func alignedBuffer(size int) ([]byte, error) {
	buffer, err := syscall.Mmap(-1, 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		return nil, fault.From(err) // the file system is not to blame
	}
	return buffer, nil
}

// verify reads the file and compares it with data.
func (w *worker) verify(path string, data []byte) error {
	buffer, err := alignedBuffer(len(data))
	if err != nil {
		return err
	}
	defer func() { _ = syscall.Munmap(buffer) }()
	w.begin(phaseRead)
	length, err := w.readUncached(path, buffer)
	if err != nil {
		return err
	}
	w.begin(phaseCompare)
	if !bytes.Equal(data, buffer[:length]) {
		message := fmt.Sprintf("the %d bytes read back from %s differ from the %d written", length, w.Path, len(data))
		return fault.Fail(results.ReasonCorrupt, phaseCompare, message)
	}
	return nil
}

// readMethod is a way to open a file so that reading it bypasses the page cache.
type readMethod struct {
	name string
	open func(path string) (*os.File, error)
}

// readUncached uses the first of readMethods that the file system supports.
func (w *worker) readUncached(path string, buffer []byte) (length int, err error) {
	for _, method := range readMethods {
		w.result.Notes.Set(results.NoteReadMethod, method.name)
		var file *os.File
		file, err = method.open(path)
		if err == nil {
			length, err = io.ReadFull(file, buffer)
			_ = file.Close()
		}
		isUnsupported := errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported)
		if !isUnsupported {
			break
		}
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return length, nil // the comparison reports a file that is too short
	}
	return length, err
}
