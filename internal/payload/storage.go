// Package payload holds what is measured on a node of the cluster.
package payload

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	mathrand "math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"hpcanary/internal/fault"
	"hpcanary/internal/units"
	"hpcanary/results"
)

// StorageBlock is the unit of a test file's size. Direct I/O needs whole blocks.
const StorageBlock = 4096

// Storage is a test of one folder of a file system.
type Storage struct {
	Path string `json:"path"`
	// Mount is the mount point that must hold Path. Without it, any that is not plainly local will do.
	Mount  string `json:"mount,omitempty"`
	FSType string `json:"fstype,omitempty"`
	Bytes  int    `json:"bytes"`
	// Roots, if any, are the folders that Path must not leave by a link, and the only ones that may be made.
	Roots []string `json:"roots,omitempty"`
}

// StoragePhases lists the steps of a storage test.
func StoragePhases() []string {
	return []string{"mount", "create", "write", "fsync", "read", "compare", "stat", "unlink"}
}

type storageTest struct {
	Storage
	announce func(phase string)
	watch    units.Stopwatch
	notes    results.Notes
}

// Test does the I/O in this process, and may never return on a hung mount. It
// announces each phase before it starts, so that a parent can say where it hung.
func (s Storage) Test(announce func(phase string)) results.Result {
	defer awaitTurn(cmp.Or(s.Mount, s.Path))()
	test := &storageTest{Storage: s, announce: announce}
	err := test.run()
	phase := test.watch.Current()
	result := results.Result{Phases: test.watch.Stop(), Notes: test.notes}
	if err != nil {
		result.Finding = FileFault(err, phase).Finding
		return result
	}
	result.Finding = fault.Pass(fmt.Sprintf("%s written and read back in %s", units.Format(float64(s.Bytes), units.Bytes), s.Path))
	seconds := func(phase string) float64 {
		value, _ := result.Phases.Get(phase)
		return max(value, 1e-6)
	}
	result.Values.Set("write_rate", units.Measured(float64(s.Bytes)/(seconds("write")+seconds("fsync"))))
	result.Values.Set("read_rate", units.Measured(float64(s.Bytes)/seconds("read")))
	result.Seconds = units.Sum(result.Phases)
	return result
}

func (t *storageTest) begin(phase string) {
	t.announce(phase)
	t.watch.Begin(phase)
}

func (t *storageTest) run() (err error) {
	data, readBack, err := testData(t.Bytes)
	if err != nil {
		return fault.From(err)
	}
	t.begin("mount")
	if err := t.confine(); err != nil {
		return err
	}
	mount, err := t.confirmMount()
	if err != nil {
		return err
	}
	t.notes.Set("mount", mount.Mountpoint)
	t.notes.Set("fstype", mount.FSType)

	// One name for each host and account: a file that a killed test left behind is replaced by the next.
	host, _ := os.Hostname()
	name := filepath.Join(t.Path, fmt.Sprintf(".hpcanary-%s-%d-%.2x", host, os.Getuid(), sha256.Sum256([]byte(t.Mount)))+unguardedSuffix())
	defer func() {
		if err != nil {
			_ = os.Remove(name) // the first error is the one to report
		}
	}()
	if err := t.write(name, data); err != nil {
		return err
	}
	t.begin("read")
	length, err := t.read(name, readBack)
	if err != nil {
		return err
	}
	t.begin("compare")
	if !bytes.Equal(data, readBack[:length]) {
		return fault.Fail(results.ReasonCorrupt, "compare", fmt.Sprintf("the %d bytes read back from %s differ from the %d written", length, t.Path, len(data)))
	}
	t.begin("stat")
	info, err := os.Stat(name)
	if err != nil {
		return err
	}
	if info.Size() != int64(len(data)) {
		return fault.Fail(results.ReasonCorrupt, "stat", fmt.Sprintf("a file of %d bytes in %s has the size %d", len(data), t.Path, info.Size()))
	}
	t.begin("unlink")
	return os.Remove(name)
}

// testData returns bytes that no file system has seen or can compress, and a
// page-aligned buffer to read them into, which lasts as long as the process.
func testData(size int) (data, buffer []byte, err error) {
	var seed [32]byte
	_, _ = rand.Read(seed[:]) // neither reader ever fails
	data = make([]byte, size)
	_, _ = mathrand.NewChaCha8(seed).Read(data)
	buffer, err = syscall.Mmap(-1, 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	return data, buffer, err
}

func (t *storageTest) write(name string, data []byte) error {
	t.begin("create")
	create := func() (*os.File, error) { return os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600) }
	file, err := create()
	if errors.Is(err, fs.ErrNotExist) && (t.Roots == nil || slices.Contains(t.Roots, t.Path)) { // a purge takes empty folders too
		if err = os.MkdirAll(t.Path, 0o700); err == nil {
			file, err = create()
		}
	} else if errors.Is(err, fs.ErrExist) {
		if err = os.Remove(name); err == nil {
			file, err = create()
		}
	}
	if err != nil {
		return err
	}
	defer file.Close()
	t.begin("write")
	if _, err := file.Write(data); err != nil {
		return err
	}
	t.begin("fsync")
	if err := file.Sync(); err != nil {
		return err
	}
	return file.Close()
}

// read gets past the page cache by direct I/O or, where that is refused, by dropping the file's pages.
func (t *storageTest) read(name string, buffer []byte) (length int, err error) {
	for _, way := range uncachedOpeners {
		t.notes.Set("read_method", way.name)
		var file *os.File
		if file, err = way.open(name); err == nil {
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
	case errno == syscall.ENOSPC:
		reason = results.ReasonNoSpace
	case errno == syscall.EDQUOT:
		reason = results.ReasonQuota
	case errno == syscall.EROFS:
		reason = results.ReasonReadOnly
	case phase == "mount" && slices.Contains([]syscall.Errno{syscall.ENOTCONN, syscall.ESTALE, syscall.ENODEV}, errno):
		reason = results.ReasonNotMounted
	}
	return fault.Fail(reason, phase, err.Error())
}
