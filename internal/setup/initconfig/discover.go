package initconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"hpcanary/canary"
	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/engine"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/probes"
	"hpcanary/results"
)

func (w *writer) discover(ctx context.Context) error {
	w.Progress("Looking round the cluster.")
	return w.withSession(func(_ *probes.Plan, settings *config.Cluster, session *engine.Session) error {
		cluster := session.Round(settings, 0).Cluster
		nodes, err := cluster.Nodes(ctx, loginTimeout)
		for _, node := range nodes {
			var reply agent.Reply
			reply, err = cluster.Call(ctx, node, loginTimeout, agent.Request{Limit: discoveryLimit, Discover: true})
			if err == nil && reply.Discovery != nil {
				return w.learn(*reply.Discovery)
			}
			failure := fault.From(err)
			if failure != nil && failure.Status == results.Unknown && failure.Reason != results.ReasonProber {
				break // the next node would say the same
			}
		}
		return explainDiscovery(cmp.Or(err, errors.New("the agent described nothing")))
	})
}

func explainDiscovery(err error) error {
	failure := fault.From(err)
	// A forced command prints these words on the login node, and remote passes them on.
	isRestricted := failure.Reason == results.ReasonPolicy || strings.Contains(failure.Message, agent.OnlyRequests)
	switch {
	case isRestricted:
		return errors.New("this account is restricted to the agent, and may not look round; " +
			"run init with an ordinary account, and then see docs/restricted-account.md")
	case failure.Reason == results.ReasonAgent:
		return fmt.Errorf("%s; init takes another folder with --workdir, or an installed agent with --agent", failure.Message)
	case failure.Reason == results.ReasonHostKey:
		return fmt.Errorf("%s; log in once with ssh itself, and check the key that it shows", failure.Message)
	default:
		return explainLogin(failure)
	}
}

// learn keeps what discovery found, and notes what cannot be tested.
func (w *writer) learn(found agent.Discovery) error {
	if found.SetupFailure != "" {
		return errors.New("--setup: " + plaintext.Line(found.SetupFailure, 500))
	}
	if w.Batch != "" && found.Batch != w.Batch {
		return errors.New("the commands of " + w.Batch + " were not found on the login node; " +
			`say how to get them, as in --setup "module load NAME"`)
	}
	w.Facts.Discovery = found
	w.Facts.Account = w.Account
	if w.Account == "" && len(found.Accounts) > 0 {
		w.Facts.Account = found.Accounts[0]
	}
	if found.Batch == "" {
		w.note("No batch system was found, so nothing tests jobs. " +
			`If its commands need a module, run init again with --setup "module load NAME".`)
	}
	dialect, _ := batch.Find(found.Batch)
	if dialect.NeedsParallel && found.Parallel == "" {
		w.note("The fabric is not tested, as qconf showed no parallel environment that spreads a job. " +
			"See docs/batch-systems.md to name one.")
	}
	for _, mount := range found.Mounts {
		if mount.Hung {
			w.note(mount.Point + " did not answer, and may be hung. It is not tested.")
		} else if !isWritable(mount) && len(found.Mounts) <= 8 {
			w.note(mount.Point + " is not tested, as no folder that the account may write was found there.")
		}
	}
	return nil
}

func (w *writer) listQueues(ctx context.Context) error {
	w.Facts.Queue = w.Queue
	if w.Facts.Batch == "" {
		return nil
	}
	return w.withSession(func(_ *probes.Plan, settings *config.Cluster, session *engine.Session) error {
		canaries := session.Round(settings, 0).Canaries
		machine, _, err := canaries.Machine(ctx, canary.Inquiry{Origin: results.Adhoc, Timeout: time.Minute})
		if err != nil {
			w.note("The queues could not be listed: " + err.Error())
			return nil //nolint:nilerr // jobs can still go to the default queue
		}
		w.Facts.Queues = rankQueues(machine)
		w.Facts.GPUQueues = chooseGPUQueues(machine, w.Facts.Queues)
		if len(w.Facts.Queues) > 0 {
			w.Facts.Queue = cmp.Or(w.Queue, w.Facts.Queues[0].Name)
			w.idle = idleNodes(machine)
		}
		return nil
	})
}
