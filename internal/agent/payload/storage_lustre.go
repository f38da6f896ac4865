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

// addLustreTargets tests this node's share of the storage targets in the time that is left.
// It returns own, followed by the targets' results.
func (s *Storage) addLustreTargets(own results.Result, timeLeft time.Duration, place Place) []results.Result {
	request := IORequest{
		Storage:   *s,
		Action:    actionTestTargets,
		Duration:  timeLeft / 2,
		NodeIndex: place.Index,
		NodeCount: place.Nodes,
	}
	var targets []results.Result
	for _, result := range request.runInChild(timeLeft * 9 / 10) {
		count, isListing := result.Values.Get(results.ValueStorageTargets)
		switch {
		case isListing:
			unreached, _ := result.Notes.Get(results.NoteUnreached)
			own.Values.Set(results.ValueStorageTargets, count)
			own.Notes.Set(results.NoteUnreached, unreached)
		case result.Target == "":
			own.Finding = result.Finding
		default:
			targets = append(targets, results.WithScope(result, results.ScopeStorageTarget))
		}
	}
	return append([]results.Result{own}, targets...)
}

type lustreTarget struct {
	name, index string
	// answers means that the target is active, and that lfs df has figures for it.
	answers bool
	// flags are the letters that lfs df prints after the figures.
	flags string
}

var (
	// listedTarget matches a line of lfs osts or lfs mdts. Its groups are the index, the name and the IN of INACTIVE.
	listedTarget = regexp.MustCompile(`(?m)^(\d+): \S+-((?:OST|MDT)[0-9a-f]{4})_UUID +(IN)?ACTIVE`)
	// dfRow matches a line of lfs df that has figures. Its groups are the name and the flags.
	dfRow = regexp.MustCompile(`(?m)^\S+-((?:OST|MDT)[0-9a-f]{4})_UUID +\d.*\[(?:OST|MDT):\d+\] *(\w*)`)
)

// lfs runs in this process's group and inherits its lock. So a stuck lfs is abandoned
// together with this process, and counts as the mount's one stuck process.
func (w *worker) lfs(args ...string) (string, error) {
	cmd := exec.Command("lfs", args...)
	if w.lock != nil {
		cmd.ExtraFiles = []*os.File{w.lock}
	}
	stdout := &plaintext.Tail{Limit: 16 << 20}
	stderr := &plaintext.Tail{Limit: 4 << 10}
	cmd.Stdout = stdout
	cmd.Stderr = stderr
	err := cmd.Run()
	if err != nil && stderr.String() != "" {
		err = errors.New(plaintext.Quote(stderr.String()))
	}
	if err != nil {
		err = fmt.Errorf("lfs %s: %w", args[0], err)
	}
	return stdout.String(), err
}

// listTargets runs nothing that waits for a server: a lazy df leaves out a target that is not connected.
func (w *worker) listTargets() ([]lustreTarget, error) {
	osts, ostErr := w.lfs("osts", w.Path)
	mdts, _ := w.lfs("mdts", w.Path)          // a client of one metadata target may have no list of them
	usage, _ := w.lfs("df", "--lazy", w.Path) // it fails if any target does
	targets := readTargets(osts+"\n"+mdts, usage)
	targets = withoutTargets(targets, w.Retired)
	if ostErr != nil || len(targets) == 0 || !dfRow.MatchString(usage) {
		unlisted := errors.New("lfs did not list the storage targets, so they are untested; put it on the account's PATH")
		return nil, fault.Unknown(results.ReasonAgent, phaseMount, errors.Join(unlisted, ostErr).Error())
	}
	return targets, nil
}

func withoutTargets(targets []lustreTarget, names []string) []lustreTarget {
	return slices.DeleteFunc(targets, func(target lustreTarget) bool { return slices.Contains(names, target.name) })
}

func readTargets(listing, usage string) (targets []lustreTarget) {
	flagsByName := map[string]string{}
	for _, row := range dfRow.FindAllStringSubmatch(usage, -1) {
		flagsByName[row[1]] = row[2]
	}
	for _, match := range listedTarget.FindAllStringSubmatch(listing, -1) {
		name := match[2]
		isActive := match[3] == ""
		flags, hasFigures := flagsByName[name]
		targets = append(targets, lustreTarget{name: name, index: match[1], answers: hasFigures && isActive, flags: flags})
	}
	return targets
}

// testTargets emits one result for the listing, and then one for each target that is this node's to test.
func (w *worker) testTargets() {
	started := time.Now()
	var targets []lustreTarget
	w.measure("", func() (err error) {
		if err := w.checkPath(); err != nil {
			return err
		}
		targets, err = w.listTargets()
		if err != nil {
			return err
		}
		w.recordListing(targets)
		return nil
	})
	targets = withoutTargets(targets, w.Covered)

	// Each host starts at another target, so that a target that hangs does not hide the later ones from all hosts.
	host, _ := os.Hostname()
	offset := int(crc32.ChecksumIEEE([]byte(host)) >> 1)
	for step := range targets {
		position := (step + offset) % len(targets)
		target := targets[position]
		isOurs := position%w.NodeCount == w.NodeIndex
		if isOurs && target.answers && time.Since(started) < w.Duration {
			w.measure(target.name, func() error { return w.testTarget(target) })
		}
	}
}

func (w *worker) recordListing(targets []lustreTarget) {
	var unreached []string
	for _, target := range targets {
		if !target.answers {
			unreached = append(unreached, target.name)
		}
	}
	w.result.Values.Set(results.ValueStorageTargets, float64(len(targets)))
	w.result.Notes.Set(results.NoteUnreached, strings.Join(unreached, " "))
}

func (w *worker) testTarget(target lustreTarget) error {
	switch {
	case strings.Contains(target.flags, "R"):
		return fault.Fail(results.ReasonReadOnly, "", target.name+" is read-only")
	case strings.ContainsAny(target.flags, "SI"):
		w.result.Finding = fault.Warn(results.ReasonNoSpace, target.name+" is full, and takes no new files")
	case strings.ContainsAny(target.flags, "DN"):
		w.result.Finding = fault.Warn(results.ReasonClosed, target.name+" is degraded or closed to new files, so it was not written to")
	case strings.HasPrefix(target.name, "MDT"):
		w.result.Message = target.name + " answers"
	default:
		create := func(path string) (*os.File, error) { return w.createOnTarget(path, target) }
		return w.roundTrip(w.testFile()+"-"+target.name, create)
	}
	return nil
}

// createOnTarget creates a file whose data all lies on the target.
func (w *worker) createOnTarget(path string, target lustreTarget) (*os.File, error) {
	_ = os.Remove(path) // a killed test may have left it
	_, err := w.lfs("setstripe", "--stripe-count=1", "--stripe-index="+target.index, path)
	// Before Lustre 2.15.5, a file cannot be placed outside its folder's pool.
	if err != nil && strings.Contains(err.Error(), "Invalid argument") {
		const fix = "use a folder without a pool, or list the target under retired_targets"
		message := fmt.Sprintf("%s may lie outside the pool of %s (%v); %s", target.name, w.Path, err, fix)
		return nil, fault.Unknown(results.ReasonUntested, phaseCreate, message)
	}
	if err != nil {
		return nil, err
	}
	// The metadata server takes the index only as a hint, and passes over a target that it cannot use.
	placed, err := w.lfs("getstripe", "--stripe-index", path)
	if err != nil {
		return nil, err
	}
	if strings.TrimSpace(placed) != target.index {
		message := fmt.Sprintf("a file for %s was put on target %s instead", target.name, plaintext.Quote(placed))
		return nil, fault.Fail(results.ReasonClosed, phaseCreate, message)
	}
	return os.OpenFile(path, os.O_WRONLY, 0)
}
