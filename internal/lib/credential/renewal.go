package credential

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// A renewal that has failed is tried again after a pause, which doubles from the first to the longest.
const firstPause, longestPause = 10 * time.Second, 5 * time.Minute

// Renewal is a site's command that writes a credential's files afresh. A nil Renewal does nothing.
type Renewal struct {
	Command string        `json:"command,omitempty"`
	Folder  string        `json:"folder,omitempty"`
	Timeout time.Duration `json:"timeout_ns,omitempty"`
	Files   []string      `json:"files,omitempty"`
}

// renewalRecord lies beside the credential, where every process that uses it can see it. Its file is also their lock.
type renewalRecord struct {
	Command  string    `json:"command"`
	TriedAt  time.Time `json:"tried_at"`
	Failures int       `json:"failures"`
	Cause    string    `json:"cause,omitempty"`
}

// need is how badly a credential needs renewing.
type need int

const (
	fresh need = iota
	ending
	unusable
)

// EndReader gives the end of the credential that is in the files now, which is zero if it has none.
type EndReader func() (time.Time, error)

// Ensure runs the command if the credential is missing, or in the last third of its life. If that fails while the
// credential still holds, it gives only a warning. Its error is never the cluster's.
func (r *Renewal) Ensure(ctx context.Context, readEnd EndReader) (warning string, _ error) {
	if r == nil || r.needOf(readEnd) == fresh {
		return "", nil
	}
	lock := flock.New(r.recordPath())
	defer lock.Close()
	limited, cancel := context.WithTimeout(ctx, 2*r.Timeout) // its holder may have been suspended
	defer cancel()
	err := os.MkdirAll(filepath.Dir(r.recordPath()), 0o700)
	if err == nil {
		_, err = lock.TryLockContext(limited, 20*time.Millisecond)
	}
	if err == nil {
		err = r.renewLocked(ctx, readEnd)
	}
	switch {
	case err == nil:
		return "", nil
	case ctx.Err() != nil:
		return "", fault.Unknown(results.ReasonUntested, "", "stopped while "+r.Files[0]+" was being renewed")
	}
	message := r.Files[0] + " could not be renewed: " + err.Error()
	if r.needOf(readEnd) == unusable {
		return "", fault.Unknown(results.ReasonProber, "", message)
	}
	return message, nil
}

func (r *Renewal) renewLocked(ctx context.Context, readEnd EndReader) error {
	record := r.readRecord()
	if r.needOf(readEnd) == fresh { // another has just done it
		return nil
	}
	pause := min(firstPause<<min(max(record.Failures-1, 0), 10), longestPause)
	age := time.Since(record.TriedAt)
	if record.Failures > 0 && age >= 0 && age < pause {
		return fmt.Errorf("%s (next try in %s)", record.Cause, units.FormatWholeSeconds(pause-age))
	}
	err := r.run(ctx, readEnd)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	record.TriedAt = time.Now()
	if err == nil {
		record = renewalRecord{Command: r.Command}
	} else {
		record.Failures++
		record.Cause = err.Error()
	}
	text, _ := json.Marshal(record) // it holds only text and numbers
	return errors.Join(err, os.WriteFile(r.recordPath(), text, 0o600))
}

// run never quotes the command's standard output, which may hold the credential.
func (r *Renewal) run(ctx context.Context, readEnd EndReader) error {
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	old := r.lines()
	output, err := process.Run(ctx, process.Command{Path: "/bin/sh", Args: []string{"-c", r.Command}, Dir: r.Folder})
	for _, line := range slices.Concat(old, r.lines()) {
		output.Stderr = strings.ReplaceAll(output.Stderr, line, "[hidden]")
	}
	said := ""
	if strings.TrimSpace(output.Stderr) != "" {
		said = ": " + plaintext.Quote(output.Stderr)
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("the renew command had not ended after " + units.FormatDuration(r.Timeout) + said)
	case err != nil:
		return err
	case output.Code != 0:
		return fmt.Errorf("the renew command ended with status %d%s", output.Code, said)
	}
	if _, err := readEnd(); err != nil {
		return fmt.Errorf("after the renew command, %w", err)
	}
	if missing := r.missingFiles(); len(missing) > 0 {
		return errors.New("the renew command ended well, but did not write " + missing[0] + said)
	}
	if r.needOf(readEnd) != fresh {
		return errors.New("the renew command ended well, but wrote nothing that lasts longer" + said)
	}
	return nil
}

// lines are those of the credential's files that are long enough to be a secret.
func (r *Renewal) lines() (lines []string) {
	const shortestSecret = 6
	for _, path := range r.Files {
		content, _ := os.ReadFile(path) // one that is missing has nothing to hide
		for line := range strings.Lines(string(plaintext.Decode(content))) {
			if line = strings.TrimSpace(line); len(line) >= shortestSecret {
				lines = append(lines, line)
			}
		}
	}
	return lines
}

// needOf counts a life from when its files were written, since many signers date the start back.
func (r *Renewal) needOf(readEnd EndReader) need {
	end, err := readEnd()
	left := time.Until(end)
	switch {
	case err != nil || len(r.missingFiles()) > 0:
		return unusable
	case end.IsZero():
		return fresh
	case left <= 0:
		return unusable
	case left < min(end.Sub(r.WrittenAt())/3, 7*24*time.Hour):
		return ending
	}
	return fresh
}

// WrittenAt is the latest change to any of the files.
func (r *Renewal) WrittenAt() (latest time.Time) {
	for _, path := range r.Files {
		if info, err := os.Stat(path); err == nil {
			latest = results.Later(latest, info.ModTime())
		}
	}
	return latest
}

func (r *Renewal) missingFiles() []string {
	return slices.DeleteFunc(slices.Clone(r.Files), func(path string) bool {
		_, err := os.Stat(path)
		return err == nil
	})
}

func (r *Renewal) recordPath() string { return r.Files[0] + ".renew" }

// readRecord starts afresh for another command, or if there is no record to read.
func (r *Renewal) readRecord() (record renewalRecord) {
	text, _ := os.ReadFile(r.recordPath())
	if json.Unmarshal(text, &record) != nil || record.Command != r.Command {
		return renewalRecord{Command: r.Command}
	}
	return record
}
