// Package initconfig writes a first config: it logs in as the user's own ssh would, asks the
// cluster what it has, and tries each check before it writes it down.
package initconfig

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"hpcanary/config"
	"hpcanary/internal/engine"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/remote"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

const (
	loginTimeout   = 30 * time.Second
	discoveryLimit = 3 * time.Minute
)

// Options are what the user has said. Whatever is empty is discovered, or left at its default.
type Options struct {
	To remote.Destination
	// Path is the config to write. It and the other local paths are absolute.
	Path, StateDir, SSHConfig, Key string
	Cluster, Batch, Queue, Account string
	Workdir, SetupLine             string
	// Renew is the command that writes Key and its certificate.
	Renew string
	// Agent is the path of an installed agent.
	Agent string
	// HostKeys are fingerprints that need no asking. Confirm is asked about any other unknown key.
	HostKeys              []string
	Confirm               func(remote.UnknownHostKey) error
	SystemSSH, RetryLogin bool
	// NoJobs leaves the checks that run in jobs untried.
	NoJobs bool
	// Wait is how long each job may wait in the queue.
	Wait     time.Duration
	Progress func(doing string)
	Log      *slog.Logger
}

// Outcome is a config that has been written.
type Outcome struct {
	// Status is that of the worst check that was tried and kept.
	Status results.Status `json:"status"`
	// Files end with the config.
	Files  []string `json:"files"`
	Facts  Facts    `json:"found"`
	Checks []Tried  `json:"checks"`
	Notes  []string `json:"notes"`
}

// Tried is how a check did.
type Tried struct {
	Check string `json:"check"`
	results.Finding
	// LeftOut means that it was a guess that did not hold, and is in the config only as a comment.
	LeftOut bool `json:"left_out"`
}

// writer is one Write under way.
type writer struct {
	Options
	Outcome
	state *store.Store
	// name is the cluster's name in the config.
	name string
	// query is the name for a dns check to look up. It is empty if there is to be no such check.
	query string
	login fields
	// leftOut says, by the name of a check, why it is written only as a comment.
	leftOut map[string]string
	// idle are nodes that are free now, by queue.
	idle map[string][]string
}

func newWriter(options Options) *writer {
	w := &writer{
		Options: options,
		Outcome: Outcome{Status: results.Pass, Notes: []string{}},
		leftOut: map[string]string{},
	}
	w.Facts.Batch = w.Batch
	w.Facts.Setup = w.SetupLine
	w.Facts.Workdir = w.Workdir
	return w
}

// Write overwrites nothing. If it fails, it leaves no file of its own on this host outside the state folder.
func Write(ctx context.Context, options Options) (_ Outcome, err error) {
	w := newWriter(options)
	if _, err := os.Lstat(w.Path); !errors.Is(err, fs.ErrNotExist) {
		return w.Outcome, fmt.Errorf("%s exists, and init overwrites nothing; move it, or name a new file with --config", w.Path)
	}
	if err := unix.Access(filepath.Dir(w.Path), unix.W_OK); err != nil {
		return w.Outcome, fmt.Errorf("cannot write in %s: %w; name another file with --config", filepath.Dir(w.Path), err)
	}
	w.state, err = w.openState()
	if err != nil {
		return w.Outcome, err
	}
	defer w.state.Close()
	defer func() {
		if err == nil {
			return
		}
		for _, file := range w.Files {
			_ = os.Remove(file) // the first error is the one to report
		}
	}()
	steps := []func(context.Context) error{w.findLogin, w.discover, w.listQueues, w.settleJob, w.tryTheRest, w.settleLauncher}
	for _, step := range steps {
		err = step(ctx)
		if ctx.Err() != nil {
			return w.Outcome, errors.New("stopped, and wrote nothing")
		}
		if err != nil {
			return w.Outcome, err
		}
	}
	err = w.create(w.Path, w.draft().text())
	return w.Outcome, err
}

// openState opens the folder that the config will use, so that its journal has any job that is left behind.
func (w *writer) openState() (*store.Store, error) {
	blank := draft{
		stateDir: w.StateDir,
		name:     "cluster",
		login:    fields{}.with("host", "localhost").with("user", "nobody"),
		checks:   []draftCheck{{name: checkLogin, keys: kind("ssh")}},
	}
	plan, err := w.load(blank, probes.Read)
	if err != nil {
		return nil, err
	}
	return store.Open(plan.Config.StateDir, w.Log)
}

// load reads a draft from beside the config, where its relative paths start.
func (w *writer) load(made draft, read func(path string) (*probes.Plan, error)) (*probes.Plan, error) {
	file, err := os.CreateTemp(filepath.Dir(w.Path), ".hpcanary-draft-")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(made.text())
	err = errors.Join(err, file.Close())
	if err != nil {
		return nil, err
	}
	plan, err := read(file.Name())
	if problems, ok := errors.AsType[yamlfile.Problems](err); ok {
		return nil, errors.New("the config would not be valid, so none was written: " + problems[0].Message)
	}
	return plan, err
}

func (w *writer) note(text string) {
	text = plaintext.Line(text, 700)
	if !slices.Contains(w.Notes, text) {
		w.Notes = append(w.Notes, text)
	}
}

func (w *writer) draft() draft {
	made := draft{
		heading:  "Written by hpcanary init. After a change, run hpcanary validate; docs/config.md has every key.",
		stateDir: w.StateDir,
		name:     w.name,
		login:    w.login,
		cluster:  w.Facts.clusterKeys().with("agent", w.Agent),
		checks:   w.Facts.checks(w.query),
		about:    w.Facts.Platform + ", at " + plaintext.Cut(strings.Join(w.Facts.Addresses, ", "), 300),
	}
	for i, check := range made.checks {
		made.checks[i].leftOut = w.leftOut[check.name]
	}
	return made
}

// withSession runs work in a session that is opened from the config as it now stands.
func (w *writer) withSession(work func(*probes.Plan, *config.Cluster, *engine.Session) error) error {
	plan, err := w.load(w.draft(), probes.Load)
	if err != nil {
		return err
	}
	session, err := engine.OpenSession(plan, w.state, w.RetryLogin, w.Log)
	if err != nil {
		return err
	}
	defer session.Close() // it logs any job that remains
	return work(plan, plan.Config.Clusters[0], session)
}
