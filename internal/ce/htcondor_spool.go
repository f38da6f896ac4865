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

// inFolder runs work in the job's folder on this host, and then removes the folder. HTCondor returns a job's output
// to the folder from which it was sent, so two of our processes that follow the same job have to take turns.
func (h htcondor) inFolder(ctx context.Context, name string, work func(folder string) error) error {
	const retryPause = 50 * time.Millisecond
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
		tryAgain := errors.Is(err, errFolderTaken) && process.Pause(ctx, retryPause)
		if !tryAgain {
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
	}
	if err != nil {
		return nil, err
	}
	lockErr := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	isHeld := errors.Is(lockErr, syscall.EWOULDBLOCK) // other errors are ignored, as some file systems have no locks
	// Its last holder may have removed the folder since we opened it.
	if isHeld || !isStillAt(lock, folder) {
		_ = lock.Close()
		return nil, errFolderTaken
	}
	return func() {
		_ = os.RemoveAll(folder) // tidySpool tries again
		_ = lock.Close()
	}, nil
}

func isStillAt(file *os.File, path string) bool {
	opened, openedErr := file.Stat()
	current, currentErr := os.Stat(path)
	return openedErr == nil && currentErr == nil && os.SameFile(opened, current)
}

// tidySpool removes the folders that a killed process has left.
func (h htcondor) tidySpool() {
	entries, _ := os.ReadDir(h.Spool) // there is none before the first job
	for _, entry := range entries {
		if !batch.IsCanaryName(entry.Name()) {
			continue
		}
		release, err := claimFolder(filepath.Join(h.Spool, entry.Name()))
		if err == nil {
			release()
		}
	}
}

// writeInputs writes the files that condor_submit sends with the job.
func writeInputs(folder string, submission batch.Submission) error {
	err := os.WriteFile(filepath.Join(folder, scriptFile), []byte(submission.Script), 0o700)
	for _, program := range submission.Programs {
		err = errors.Join(err, writeProgram(folder, program))
	}
	return err
}

func writeProgram(folder string, program batch.Program) error {
	file, err := os.OpenFile(filepath.Join(folder, program.Name), os.O_CREATE|os.O_WRONLY, 0o700)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, fromStart(program.Content))
	return errors.Join(err, file.Close())
}
