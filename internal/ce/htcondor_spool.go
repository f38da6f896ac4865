package ce

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/process"
)

// inFolder lends work the job's folder on this host. HTCondor returns a job's output to the folder
// from which it was sent, so a daemon and a probe that follow the same job have to take turns.
func (h htcondor) inFolder(ctx context.Context, name string, work func(folder string) error) error {
	const retry = 50 * time.Millisecond
	folder := filepath.Join(h.Spool, filepath.Base(name))
	for {
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return fmt.Errorf("cannot make the job's folder in state_dir: %w", err)
		}
		release, err := claimFolder(folder)
		if err == nil {
			defer release()
			return work(folder)
		}
		if !errors.Is(err, errFolderTaken) || !process.Pause(ctx, retry) {
			return fmt.Errorf("cannot use %s: %w", folder, err)
		}
	}
}

var errFolderTaken = errors.New("another process of ours is using it")

// claimFolder locks the folder until release, which also removes it.
func claimFolder(folder string) (release func(), err error) {
	lock, err := os.Open(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errFolderTaken
	} else if err != nil {
		return nil, err
	}
	busy := errors.Is(syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) // some file systems have no locks
	locked, lockedErr := lock.Stat()
	current, currentErr := os.Stat(folder) // its last holder may have removed it since we opened it
	if busy || lockedErr != nil || currentErr != nil || !os.SameFile(locked, current) {
		_ = lock.Close()
		return nil, errFolderTaken
	}
	return func() {
		_ = os.RemoveAll(folder) // tidySpool tries again
		_ = lock.Close()
	}, nil
}

// tidySpool removes the folders that a killed process has left.
func (h htcondor) tidySpool() {
	entries, _ := os.ReadDir(h.Spool) // there is none before the first job
	for _, entry := range entries {
		if !batch.IsCanaryName(entry.Name()) {
			continue
		}
		if release, err := claimFolder(filepath.Join(h.Spool, entry.Name())); err == nil {
			release()
		}
	}
}

func writeInputs(folder string, submission batch.Submission) error {
	err := os.WriteFile(filepath.Join(folder, scriptFile), []byte(submission.Script), 0o700)
	if err != nil || submission.Agent == nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(folder, batch.SentAgent), os.O_CREATE|os.O_WRONLY, 0o700)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, afresh(submission.Agent))
	return errors.Join(err, file.Close())
}
