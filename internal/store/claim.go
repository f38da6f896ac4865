package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// A claim is a lock on a file in the state folder, by which a process shows others that it is alive.
// A state folder may have one daemon, and one process that runs a trial.
const (
	Daemon      = "daemon"
	TrialRunner = "trial"
)

func (s *Store) claimPath(name string) string {
	return filepath.Join(s.dir, filepath.Base(name)+".lock")
}

// OneOffClaim begins the name of a claim that only one process ever makes, and whose file is removed afterwards.
// Any other claim keeps its file, or else two processes could lock two different files of the same name.
const OneOffClaim = "probe-"

func isOneOff(name string) bool { return strings.HasPrefix(name, OneOffClaim) }

// Claim takes a name until it is released or the process dies.
func (s *Store) Claim(name string) (release func(), err error) {
	s.removeDeadClaims()
	path := s.claimPath(name)
	lock := flock.New(path, flock.SetPermissions(0o644))
	// IsClaimed holds the lock for an instant, so one try is not enough.
	ctx, cancel := context.WithTimeout(context.Background(), 500*time.Millisecond)
	defer cancel()
	_, err = lock.TryLockContext(ctx, 20*time.Millisecond)
	if errors.Is(err, context.DeadlineExceeded) {
		pid, _ := os.ReadFile(path)
		return nil, fmt.Errorf("another %s (process %s) is already running on %s; stop it, or set another state_dir", name, pid, s.dir)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot lock the state folder: %w", err)
	}
	_ = os.WriteFile(path, []byte(strconv.Itoa(os.Getpid())), 0o600) // it only serves the message above
	return func() {
		if isOneOff(name) {
			_ = os.Remove(path)
		}
		_ = lock.Close()
	}, nil
}

// removeDeadClaims removes the files that killed processes left. It spares a new one, which its process may be about to lock.
func (s *Store) removeDeadClaims() {
	files, _ := os.ReadDir(s.dir) // the claim that follows says what is wrong with the folder
	for _, file := range files {
		name, isLock := strings.CutSuffix(file.Name(), ".lock")
		if !isLock || !isOneOff(name) {
			continue
		}
		info, err := file.Info()
		if err == nil && time.Since(info.ModTime()) > time.Minute {
			s.IsClaimed(name) // which removes the file if nobody holds it
		}
	}
}

// IsClaimed reports whether a living process holds the name. If it cannot tell, it says yes.
// If the name begins with Passing and its process is dead, it removes the file.
func (s *Store) IsClaimed(name string) bool {
	lock := flock.New(s.claimPath(name), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	if free && isOneOff(name) {
		_ = os.Remove(s.claimPath(name))
	}
	return !free && !errors.Is(err, fs.ErrNotExist)
}

// IsTrialRunning reports whether any process is running a trial on the state folder.
func (s *Store) IsTrialRunning() bool { return s.IsClaimed(TrialRunner) }
