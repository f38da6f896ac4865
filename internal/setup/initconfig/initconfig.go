// Package initconfig writes a first config: it logs in as the user's own ssh would, asks the
// cluster what it has, and tries each check before it writes it down.
package initconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"hpcanary/canary"
	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/engine"
	"hpcanary/internal/lib/fault"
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
	// Agent is the path of one that is installed.
	Workdir, SetupLine, Agent string
	// HostKeys are fingerprints that need no asking. Confirm is asked about any other unknown key.
	HostKeys []string
	Confirm  func(remote.Stranger) error
	// NoJobs leaves the checks that run in jobs untried. Wait is how long each of the others may wait in the queue.
	SystemSSH, RetryLogin, NoJobs bool
	Wait                          time.Duration
	Progress                      func(doing string)
	Log                           *slog.Logger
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

// start is one Write under way.
type start struct {
	Options
	Outcome
	state       *store.Store
	name, query string
	login       fields
	leftOut     map[string]string
	// idle are nodes that are free now, by queue.
	idle map[string][]string
}

// Write overwrites nothing. If it fails, it leaves no file of its own on this host outside the state folder.
func Write(ctx context.Context, options Options) (_ Outcome, err error) {
	s := &start{Options: options, Outcome: Outcome{Status: results.Pass, Notes: []string{}}, leftOut: map[string]string{}}
	s.Facts.Batch = s.Batch
	s.Facts.Setup = s.SetupLine
	s.Facts.Workdir = s.Workdir
	if _, err := os.Lstat(s.Path); !errors.Is(err, fs.ErrNotExist) {
		return s.Outcome, fmt.Errorf("%s exists, and init overwrites nothing; move it, or name a new file with --config", s.Path)
	}
	if err := unix.Access(filepath.Dir(s.Path), unix.W_OK); err != nil {
		return s.Outcome, fmt.Errorf("cannot write in %s: %w; name another file with --config", filepath.Dir(s.Path), err)
	}
	s.state, err = s.openState()
	if err != nil {
		return s.Outcome, err
	}
	defer s.state.Close()
	defer func() {
		for i := 0; err != nil && i < len(s.Files); i++ {
			_ = os.Remove(s.Files[i]) // the first error is the one to report
		}
	}()
	for _, step := range []func(context.Context) error{s.introduce, s.discover, s.listQueues, s.settleJob, s.tryTheRest} {
		if err := step(ctx); ctx.Err() != nil {
			return s.Outcome, errors.New("stopped, and wrote nothing")
		} else if err != nil {
			return s.Outcome, err
		}
	}
	return s.Outcome, s.create(s.Path, s.draft().text())
}

// openState opens the folder that the config will use, so that its journal has any job that is left behind.
func (s *start) openState() (*store.Store, error) {
	blank := draft{stateDir: s.StateDir, name: "cluster", login: fields{}.with("host", "localhost").with("user", "nobody"), checks: []draftCheck{{name: checkLogin, keys: kind("ssh")}}}
	plan, err := s.load(blank, probes.Read)
	if err != nil {
		return nil, err
	}
	return store.Open(plan.Config.StateDir, s.Log)
}

// load reads a draft from beside the config, where its relative paths start.
func (s *start) load(made draft, read func(path string) (*probes.Plan, error)) (*probes.Plan, error) {
	file, err := os.CreateTemp(filepath.Dir(s.Path), ".hpcanary-draft-")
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

func (s *start) note(text string) {
	text = plaintext.Line(text, 700)
	if !slices.Contains(s.Notes, text) {
		s.Notes = append(s.Notes, text)
	}
}

func (s *start) draft() draft {
	made := draft{
		heading:  "Written by hpcanary init. After a change, run hpcanary validate; docs/config.md has every key.",
		stateDir: s.StateDir, name: s.name, login: s.login, cluster: s.Facts.clusterKeys().with("agent", s.Agent), checks: s.Facts.checks(s.query),
		about: s.Facts.Platform + ", at " + plaintext.Cut(strings.Join(s.Facts.Addresses, ", "), 300),
	}
	for i, check := range made.checks {
		made.checks[i].leftOut = s.leftOut[check.name]
	}
	return made
}

// visit opens the cluster just as the config, as it now stands, would.
func (s *start) visit(work func(*probes.Plan, *config.Cluster, *engine.Session) error) error {
	plan, err := s.load(s.draft(), probes.Load)
	if err != nil {
		return err
	}
	session, err := engine.OpenSession(plan, s.state, s.RetryLogin, s.Log)
	if err != nil {
		return err
	}
	defer session.Close() // it logs any job that remains
	return work(plan, plan.Config.Clusters[0], session)
}

func (s *start) discover(ctx context.Context) error {
	s.Progress("Looking round the cluster.")
	return s.visit(func(_ *probes.Plan, settings *config.Cluster, session *engine.Session) error {
		cluster := session.Round(settings, 0).Cluster
		nodes, err := cluster.Nodes(ctx, loginTimeout)
		for _, node := range nodes {
			var reply agent.Reply
			reply, err = cluster.Call(ctx, node, loginTimeout, agent.Request{Limit: discoveryLimit, Discover: true})
			if err == nil && reply.Discovery != nil {
				return s.learn(*reply.Discovery)
			}
			if failure := fault.From(err); failure != nil && failure.Status == results.Unknown && failure.Reason != results.ReasonProber {
				break // the next node would say the same
			}
		}
		return explainDiscovery(cmp.Or(err, errors.New("the agent described nothing")))
	})
}

func explainDiscovery(err error) error {
	switch failure := fault.From(err); {
	case strings.Contains(failure.Message, agent.OnlyRequests), failure.Reason == results.ReasonPolicy:
		return errors.New("this account is restricted to the agent, and may not look round; run init with an ordinary account, and then see docs/restricted-account.md")
	case failure.Reason == results.ReasonAgent:
		return fmt.Errorf("%s; init takes another folder with --workdir, or an installed agent with --agent", failure.Message)
	case failure.Reason == results.ReasonHostKey:
		return fmt.Errorf("%s; log in once with ssh itself, and check the key that it shows", failure.Message)
	default:
		return explainLogin(failure)
	}
}

func (s *start) learn(found agent.Discovery) error {
	if found.SetupFailure != "" {
		return errors.New("--setup: " + plaintext.Line(found.SetupFailure, 500))
	}
	if s.Batch != "" && found.Batch != s.Batch {
		return errors.New("the commands of " + s.Batch + ` were not found on the login node; say how to get them, as in --setup "module load NAME"`)
	}
	s.Facts.Discovery = found
	s.Facts.Account = s.Account
	if s.Account == "" && len(found.Accounts) > 0 {
		s.Facts.Account = found.Accounts[0]
	}
	if found.Batch == "" {
		s.note(`No batch system was found, so nothing tests jobs. If its commands need a module, run init again with --setup "module load NAME".`)
	}
	if dialect, _ := batch.Find(found.Batch); dialect.NeedsParallel && found.Parallel == "" {
		s.note("The fabric is not tested, as qconf showed no parallel environment that spreads a job. See docs/batch-systems.md to name one.")
	}
	for _, mount := range found.Mounts {
		if mount.Hung {
			s.note(mount.Point + " did not answer, and may be hung. It is not tested.")
		} else if !isWritable(mount) && len(found.Mounts) <= 8 {
			s.note(mount.Point + " is not tested, as no folder that the account may write was found there.")
		}
	}
	return nil
}

func (s *start) listQueues(ctx context.Context) error {
	s.Facts.Queue = s.Queue
	if s.Facts.Batch == "" {
		return nil
	}
	return s.visit(func(_ *probes.Plan, settings *config.Cluster, session *engine.Session) error {
		machine, _, err := session.Round(settings, 0).Canaries.Machine(ctx, canary.Inquiry{Origin: results.Adhoc, Timeout: time.Minute})
		if err != nil {
			s.note("The queues could not be listed: " + err.Error())
		} else if s.Facts.Queues = rankQueues(machine); len(s.Facts.Queues) > 0 {
			s.Facts.Queue = cmp.Or(s.Queue, s.Facts.Queues[0].Name)
			s.idle = idleNodes(machine)
		}
		return nil
	})
}

// settleJob tries a few other queues for a canary that is refused, and other workdirs for one that cannot see its own.
// If none serves, the first choice stands.
func (s *start) settleJob(ctx context.Context) error {
	const mostTries = 4
	if s.Facts.Batch == "" || s.NoJobs {
		return nil
	}
	first := s.Facts
	queues := s.Facts.Queues[min(1, len(s.Facts.Queues)):]
	workdirs := s.Facts.otherWorkdirs()
	var findings []results.Finding
	isOneNodes := false
	for {
		s.Progress("Running a tiny job in " + cmp.Or(s.Facts.Queue, "the default queue") + ".")
		if err := s.visit(func(plan *probes.Plan, _ *config.Cluster, session *engine.Session) error {
			findings = append(findings, session.Try(ctx, plan.Check(checkBatch), s.Wait))
			isOneNodes = s.worksElsewhere(ctx, session, plan.Check(checkBatch), findings[len(findings)-1])
			return nil
		}); err != nil {
			return err
		}
		switch found, mayGoOn := findings[len(findings)-1], len(findings) < mostTries && ctx.Err() == nil; {
		case isOneNodes:
			s.Checks = []Tried{{Check: checkBatch, Finding: found}}
			return nil
		case mayGoOn && found.Reason == results.ReasonRejected && s.Queue == "" && len(queues) > 0:
			s.Facts.Queue = queues[0].Name
			queues = queues[1:]
		case mayGoOn && found.Reason == results.ReasonNotMounted && s.Workdir == "" && len(workdirs) > 0:
			s.Facts.Workdir = workdirs[0]
			workdirs = workdirs[1:]
		case found.Status == results.Fail:
			s.Facts = first
			s.Checks = []Tried{{Check: checkBatch, Finding: findings[0]}}
			return nil
		default:
			s.Checks = []Tried{{Check: checkBatch, Finding: found}}
			if len(findings) > 1 {
				s.note("Another queue or workdir was chosen after this: " + findings[0].Message)
			}
			return nil
		}
	}
}

// tryTheRest submits more jobs only where the canary has run.
func (s *start) tryTheRest(ctx context.Context) error {
	s.Progress("Trying the other checks.")
	settled := s.Checks
	drafts := s.draft().checks
	s.Checks = make([]Tried, len(drafts))
	return s.visit(func(plan *probes.Plan, _ *config.Cluster, session *engine.Session) error {
		var all sync.WaitGroup
		for i, check := range plan.Checks {
			s.Checks[i].Check = check.Name
			switch {
			case check.Name == checkBatch && settled != nil:
				s.Checks[i] = settled[0]
			case check.InJob && (settled == nil || !settled[0].Status.Up()):
				s.Checks[i].Finding = fault.Unknown(results.ReasonUntested, "", "not tried").Finding
			default:
				all.Go(func() { s.Checks[i].Finding = session.Try(ctx, check, s.Wait) })
			}
		}
		all.Wait()
		for i := range s.Checks {
			drafts[i].isGuess = drafts[i].isGuess && !s.worksElsewhere(ctx, session, plan.Checks[i], s.Checks[i].Finding)
			s.judge(&s.Checks[i], drafts[i])
		}
		if len(plan.Config.File.Warnings()) > 0 && s.Facts.Workdir != "" {
			s.note("The workdir lies on a file system under test, and validate will warn of that. If compute nodes share another, name it as the workdir.")
		}
		return nil
	})
}
