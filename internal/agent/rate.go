package agent

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// rate is one of a policy's limits. It is kept as a bucket that holds a period's
// worth and refills evenly, in a file that all agents lock.
type rate struct {
	key    string
	most   int
	period time.Duration
}

// spend refuses when the bucket is empty, and also when it cannot be kept.
func (r rate) spend(folder string, amount int) error {
	allowed, err := r.take(folder, float64(amount), time.Now())
	switch {
	case err != nil:
		return fmt.Errorf("the policy's %s cannot be counted, so nothing is allowed: %w", r.key, err)
	case !allowed:
		return fmt.Errorf("the policy refuses more than %d %s; ask less often, or the site must raise it", r.most, r.key)
	}
	return nil
}

func (r rate) take(folder string, amount float64, now time.Time) (allowed bool, err error) {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return false, err
	}
	file, err := os.OpenFile(filepath.Join(folder, "."+r.key), os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	_ = syscall.Flock(int(file.Fd()), syscall.LOCK_EX) // a file system without locks can only miscount a race
	var used float64
	var lastMilli int64
	_, _ = fmt.Fscan(io.LimitReader(file, 100), &used, &lastMilli) // a new file is a full bucket
	elapsed := max(now.Sub(time.UnixMilli(lastMilli)), 0)
	used = math.Max(used-float64(r.most)*elapsed.Seconds()/r.period.Seconds(), 0) + amount
	if !(used <= float64(r.most)) {
		return false, nil
	}
	// A fixed width lets each record overwrite the last.
	_, err = file.WriteAt(fmt.Appendf(nil, "%20.4f %20d\n", used, now.UnixMilli()), 0)
	return err == nil, err
}

// privateTempDir returns a folder on this host that only this account can write, or else the fallback.
func privateTempDir(fallback string) string {
	for _, parent := range []string{"/dev/shm", "/tmp"} {
		path := filepath.Join(parent, fmt.Sprint("hpcanary-", os.Getuid()))
		_ = os.Mkdir(path, 0o700) // what is there now is looked at next
		if info, err := os.Lstat(path); err == nil && info.IsDir() && info.Mode().Perm() == 0o700 {
			if owner, _ := info.Sys().(*syscall.Stat_t); int(owner.Uid) == os.Getuid() {
				return path
			}
		}
	}
	return fallback
}
