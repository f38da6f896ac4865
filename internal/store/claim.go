package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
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
	lock, err := s.lockClaim(name)
	if err != nil {
		return nil, err
	}
	// The daemon also locks the folder, which keeps a second one out even if the lock files are removed.
	folder := flock.New(s.dir, flock.SetFlag(os.O_RDONLY))
	if name == Daemon {
		if isLocked, err := folder.TryLock(); !isLocked && err == nil { // some file systems cannot lock a folder
			_ = lock.Close()
			return nil, fmt.Errorf("another %s is already running on %s; stop it, or set another state_dir", name, s.dir)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.claims[name] = lock
	return func() {
		s.mu.Lock()
		lock := s.claims[name]
		delete(s.claims, name)
		s.mu.Unlock()
		if isOneOff(name) {
			_ = s.doUnlessHung(func() error { return os.Remove(s.claimPath(name)) })
		}
		s.unlock(folder)
		s.unlock(lock)
	}, nil
}

func (s *Store) lockClaim(name string) (*flock.Flock, error) {
	path := s.claimPath(name)
	lock := flock.New(path, flock.SetPermissions(0o644))
	// IsClaimed holds the lock for an instant, so one try is not enough.
	ctx, cancel := context.WithTimeout(context.Background(), 500*time.Millisecond)
	defer cancel()
	_, err := lock.TryLockContext(ctx, 20*time.Millisecond)
	if errors.Is(err, context.DeadlineExceeded) {
		pid, _ := os.ReadFile(path)
		return nil, fmt.Errorf("another %s (process %s) is already running on %s; stop it, or set another state_dir", name, pid, s.dir)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot lock the state folder: %w", err)
	}
	_ = os.WriteFile(path, []byte(strconv.Itoa(os.Getpid())), 0o600) // it only serves the message above
	return lock, nil
}

// unlock does not wait for a disk that hangs. It takes nil for a lock that has been let go already.
func (s *Store) unlock(lock *flock.Flock) {
	if lock != nil && errors.Is(s.doUnlessHung(lock.Close), errHung) {
		go lock.Close()
	}
}

// renewClaims locks a new file for each claim whose file has been removed. Other processes would take this one for dead.
func (s *Store) renewClaims() {
	s.mu.Lock()
	held := maps.Clone(s.claims)
	s.mu.Unlock()
	for name, old := range held {
		locked, _ := old.Stat()
		present, _ := os.Stat(s.claimPath(name))
		if locked == nil || os.SameFile(locked, present) {
			continue
		}
		renewed, err := s.lockClaim(name)
		if err != nil {
			continue // the next commit tries again
		}
		s.log.Warn("a lock file was removed from the state folder, and has been made again", "file", s.claimPath(name))
		s.mu.Lock()
		needless := renewed // if the claim has been released meanwhile
		if s.claims[name] == old {
			s.claims[name] = renewed
			needless = old
		}
		s.mu.Unlock()
		_ = needless.Close()
	}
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
// It removes the file of a one-off claim whose process is dead.
func (s *Store) IsClaimed(name string) bool {
	isClaimed, err := unlessHung(s, func() (bool, error) { return s.isLocked(name), nil })
	return isClaimed || err != nil
}

func (s *Store) isLocked(name string) bool {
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
