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

// rateLimit is one of a policy's limits. It is a token bucket that holds one period's
// worth and refills evenly. Its state is in a file, which each agent locks in turn.
type rateLimit struct {
	// key is the limit's key in the policy. It also names the file.
	key    string
	most   int
	period time.Duration
}

// spend refuses when the bucket is empty, and also when its file cannot be used.
func (r rateLimit) spend(folder string, amount int) error {
	allowed, err := r.take(folder, float64(amount), time.Now())
	switch {
	case err != nil:
		return fmt.Errorf("the policy's %s cannot be counted, so nothing is allowed: %w", r.key, err)
	case !allowed:
		return fmt.Errorf("the policy refuses more than %d %s; ask less often, or the site must raise it", r.most, r.key)
	}
	return nil
}

// take removes the amount from the bucket in folder, if it holds that much.
func (r rateLimit) take(folder string, amount float64, now time.Time) (allowed bool, err error) {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return false, err
	}
	path := filepath.Join(folder, "."+r.key)
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	_ = syscall.Flock(int(file.Fd()), syscall.LOCK_EX) // without locks, the worst is that two agents at once are miscounted

	var used float64
	var lastMilli int64
	_, _ = fmt.Fscan(io.LimitReader(file, 100), &used, &lastMilli) // a new file is a full bucket
	elapsed := max(now.Sub(time.UnixMilli(lastMilli)), 0)
	refilled := float64(r.most) * elapsed.Seconds() / r.period.Seconds()
	used = math.Max(used-refilled, 0) + amount
	if math.IsNaN(used) || used > float64(r.most) {
		return false, nil
	}
	// A fixed width lets each record overwrite the last.
	record := fmt.Appendf(nil, "%20.4f %20d\n", used, now.UnixMilli())
	_, err = file.WriteAt(record, 0)
	return err == nil, err
}

// privateTempDir returns a folder on this host that only this account can write, or else the fallback.
func privateTempDir(fallback string) string {
	for _, parent := range []string{"/dev/shm", "/tmp"} {
		path := filepath.Join(parent, fmt.Sprint("hpcanary-", os.Getuid()))
		_ = os.Mkdir(path, 0o700) // it may be there already, and anyone may have made it
		if isPrivateFolder(path) {
			return path
		}
	}
	return fallback
}

func isPrivateFolder(path string) bool {
	info, err := os.Lstat(path)
	if err != nil {
		return false
	}
	return info.IsDir() && info.Mode().Perm() == 0o700 && ownerOf(info) == os.Getuid()
}
