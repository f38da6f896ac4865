package payload

import (
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

// withTargets tests this node's share of Lustre's targets, in the time that is left.
func (s *Storage) withTargets(own results.Result, left time.Duration, place Place) []results.Result {
	errand := IORequest{Storage: *s, Does: testTargets, For: left / 2, Turn: place.Index, Of: place.Nodes}
	found := []results.Result{own}
	for _, result := range errand.supervise(left * 9 / 10) {
		switch count, listed := result.Values.Get(results.ValueStorageTargets); {
		case listed:
			unreached, _ := result.Notes.Get(results.NoteUnreached)
			found[0].Values.Set(results.ValueStorageTargets, count)
			found[0].Notes.Set(results.NoteUnreached, unreached)
		case result.Target == "":
			found[0].Finding = result.Finding
		default:
			found = append(found, results.WithScope(result, results.ScopeStorageTarget))
		}
	}
	return found
}

type lustreTarget struct {
	name, index string
	// answers is whether it is active and lfs df has its figures, and flags are the letters after them.
	answers bool
	flags   string
}

var (
	listedTarget = regexp.MustCompile(`(?m)^(\d+): \S+-((?:OST|MDT)[0-9a-f]{4})_UUID +(IN)?ACTIVE`)
	dfRow        = regexp.MustCompile(`(?m)^\S+-((?:OST|MDT)[0-9a-f]{4})_UUID +\d.*\[(?:OST|MDT):\d+\] *(\w*)`)
)

// lfs shares this process's group and its lock, so that it is abandoned with it and counts as the mount's one stuck process.
func (w *worker) lfs(args ...string) (string, error) {
	cmd := exec.Command("lfs", args...)
	if w.turn != nil {
		cmd.ExtraFiles = []*os.File{w.turn}
	}
	output := &plaintext.Tail{Limit: 16 << 20}
	complaint := &plaintext.Tail{Limit: 4 << 10}
	cmd.Stdout, cmd.Stderr = output, complaint
	err := cmd.Run()
	if err != nil && complaint.String() != "" {
		err = errors.New(plaintext.Quote(complaint.String()))
	}
	if err != nil {
		err = fmt.Errorf("lfs %s: %w", args[0], err)
	}
	return output.String(), err
}

// listTargets asks nothing that waits for a server: a lazy df leaves out a target that is not connected.
func (w *worker) listTargets() ([]lustreTarget, error) {
	osts, ostErr := w.lfs("osts", w.Path)
	mdts, _ := w.lfs("mdts", w.Path)          // a client of one metadata target may have no list of them
	usage, _ := w.lfs("df", "--lazy", w.Path) // it fails if any target does
	targets := slices.DeleteFunc(readTargets(osts+"\n"+mdts, usage), func(target lustreTarget) bool { return slices.Contains(w.Retired, target.name) })
	if ostErr != nil || len(targets) == 0 || !dfRow.MatchString(usage) {
		why := errors.Join(errors.New("lfs did not list the storage targets, so they are untested; put it on the account's PATH"), ostErr)
		return nil, fault.Unknown(results.ReasonAgent, "mount", why.Error())
	}
	return targets, nil
}

func readTargets(listing, usage string) (targets []lustreTarget) {
	flags := map[string]string{}
	for _, row := range dfRow.FindAllStringSubmatch(usage, -1) {
		flags[row[1]] = row[2]
	}
	for _, match := range listedTarget.FindAllStringSubmatch(listing, -1) {
		letters, hasFigures := flags[match[2]]
		targets = append(targets, lustreTarget{name: match[2], index: match[1], answers: hasFigures && match[3] == "", flags: letters})
	}
	return targets
}

func (w *worker) testTargets() {
	started := time.Now()
	var targets []lustreTarget
	w.attempt("", func() (err error) {
		err = w.enter()
		if err == nil {
			targets, err = w.listTargets()
		}
		if err != nil {
			return err
		}
		var unreached []string
		for _, target := range targets {
			if !target.answers {
				unreached = append(unreached, target.name)
			}
		}
		w.found.Values.Set(results.ValueStorageTargets, float64(len(targets)))
		w.found.Notes.Set(results.NoteUnreached, strings.Join(unreached, " "))
		return nil
	})
	targets = slices.DeleteFunc(targets, func(target lustreTarget) bool { return slices.Contains(w.Covered, target.name) })
	// Hosts start at different targets, so that one that hangs does not hide those after it from all.
	host, _ := os.Hostname()
	for step := range targets {
		at := (step + int(crc32.ChecksumIEEE([]byte(host))>>1)) % len(targets)
		if at%w.Of == w.Turn && targets[at].answers && time.Since(started) < w.For {
			w.attempt(targets[at].name, func() error { return w.testTarget(targets[at]) })
		}
	}
}

func (w *worker) testTarget(target lustreTarget) error {
	warn := func(reason results.Reason, what string) error {
		w.found.Finding = fault.Warn(reason, target.name+" "+what)
		return nil
	}
	switch {
	case strings.Contains(target.flags, "R"):
		return fault.Fail(results.ReasonReadOnly, "", target.name+" is read-only")
	case strings.ContainsAny(target.flags, "SI"):
		return warn(results.ReasonNoSpace, "is full, and takes no new files")
	case strings.ContainsAny(target.flags, "DN"):
		return warn(results.ReasonClosed, "is degraded or closed to new files, so it was not written to")
	case strings.HasPrefix(target.name, "MDT"):
		w.found.Message = target.name + " answers"
		return nil
	}
	return w.roundTrip(w.fileName()+"-"+target.name, func(name string) (*os.File, error) {
		_ = os.Remove(name) // a killed test may have left it
		_, err := w.lfs("setstripe", "--stripe-count=1", "--stripe-index="+target.index, name)
		if err != nil && strings.Contains(err.Error(), "Invalid argument") { // before Lustre 2.15.5, a file cannot leave its folder's pool
			return nil, fault.Unknown(results.ReasonUntested, "create", fmt.Sprintf(
				"%s may lie outside the pool of %s (%v); use a folder without a pool, or list the target under retired_targets", target.name, w.Path, err))
		} else if err != nil {
			return nil, err
		}
		// The metadata server takes the index as a wish, and passes over a target that it cannot use.
		if placed, err := w.lfs("getstripe", "--stripe-index", name); err != nil {
			return nil, err
		} else if strings.TrimSpace(placed) != target.index {
			return nil, fault.Fail(results.ReasonClosed, "create", fmt.Sprintf("a file for %s was put on target %s instead", target.name, plaintext.Quote(placed)))
		}
		return os.OpenFile(name, os.O_WRONLY, 0)
	})
}
