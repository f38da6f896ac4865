package metrics

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"hpcanary/config"
	"hpcanary/internal/lib/wholefile"
	"hpcanary/internal/output"
	"hpcanary/internal/output/web"
	"hpcanary/internal/status"
)

// checkmk writes a spool file whose name begins with its greatest age in seconds.
// Checkmk's agent ignores the file once it is older, so a dead daemon does not stay green.
func checkmk(to config.Checkmk) destination {
	sample := func(view status.View) batch {
		maxAge := int(4 * to.Every.Seconds())
		suffix := "_hpcanary_" + view.Plan.Config.Vantage
		name := strconv.Itoa(maxAge) + suffix
		text := output.CheckmkSpool(view, to.Host)
		send := func(context.Context) error {
			writeErr := writeReadable(to.Spool, name, text)
			removeErr := removeOldSpoolFiles(to.Spool, name, suffix)
			return errors.Join(writeErr, removeErr)
		}
		return batch{send: send}
	}
	return destination{name: "checkmk", every: to.Every, sample: sample}
}

// removeOldSpoolFiles removes the files that this prober wrote under another interval, and so under another name.
func removeOldSpoolFiles(folder, current, suffix string) error {
	entries, _ := os.ReadDir(folder) // the write has already reported what is wrong with the folder
	var failures []error
	for _, entry := range entries {
		isOurs := strings.TrimLeft(entry.Name(), "0123456789") == suffix
		if isOurs && entry.Name() != current {
			err := os.Remove(filepath.Join(folder, entry.Name()))
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

// publicFiles writes the public page and its JSON, for another web server to serve.
func publicFiles(folder string) destination {
	copies := &publicCopies{folder: folder}
	sample := func(view status.View) batch {
		public := web.NewPublic(view)
		copies.latest.Store(&public)
		return batch{send: func(context.Context) error { return copies.write(public) }}
	}
	return destination{name: "public files", every: web.PublicEvery, sample: sample, leave: copies.writeLast}
}

// publicCopies writes one copy at a time, and none after the last.
type publicCopies struct {
	folder string
	latest atomic.Pointer[web.Public]

	mu         sync.Mutex
	hasStopped bool
}

func (c *publicCopies) write(public web.Public) error {
	var page, document bytes.Buffer
	if err := errors.Join(public.WritePage(&page, true), output.WriteJSON(&document, public)); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.hasStopped {
		return nil
	}
	c.hasStopped = public.Stopped
	if err := makeReadableFolder(c.folder); err != nil {
		return err
	}
	documentErr := writeReadable(c.folder, "status.json", document.Bytes())
	pageErr := writeReadable(c.folder, "index.html", page.Bytes())
	return errors.Join(documentErr, pageErr)
}

func (c *publicCopies) writeLast() error {
	latest := c.latest.Load()
	if latest == nil {
		return nil
	}
	return c.write(latest.StoppedAt(time.Now()))
}

// makeReadableFolder makes a folder and its parents, so that other users may read them whatever the umask.
// It leaves the mode of a folder that exists as its owner chose it.
func makeReadableFolder(folder string) error {
	if _, err := os.Stat(folder); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeReadableFolder(filepath.Dir(folder)); err != nil {
		return err
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	made, err := os.Stat(folder)
	if err != nil {
		return err
	}
	return os.Chmod(folder, made.Mode()|0o755) // it may have its parent's setgid bit
}

// describePublicFolder says that the folder can be written. It names any folder on the way that would keep a web server out.
func describePublicFolder(folder string) string {
	for step := folder; step != filepath.Dir(step); step = filepath.Dir(step) {
		info, err := os.Stat(step)
		if err == nil && info.IsDir() && info.Mode()&0o001 == 0 {
			return folder + " can be written, but a web server under another user and group cannot enter " + step
		}
	}
	return folder + " can be written"
}

// writeReadable replaces a file in one step, with one that other users may read whatever the umask.
func writeReadable(folder, name string, content []byte) error {
	return wholefile.Write(filepath.Join(folder, name), func(file *os.File) error {
		_, err := file.Write(content)
		return errors.Join(err, file.Chmod(0o644))
	})
}
