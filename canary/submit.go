package canary

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/remote"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// PhaseRun is that of a job which has begun on its nodes.
const PhaseRun = results.PhaseRun

// submit goes on to another login node only after a failure that surely left no job.
func (r *Runner) submit(ctx context.Context, order Order, nodeList string) (*life, error) {
	order.Progress("logging in")
	hosts, sick, err := r.rollCall(ctx, order.Timeout)
	if err != nil {
		return nil, err
	}
	order.Progress("submitting")
	var blame error
	for _, node := range hosts {
		var submitted *life
		submitted, err = r.submitThrough(ctx, node, order, nodeList)
		if err == nil {
			submitted.sick = sick
			r.noteOutcome(node, submitted.entry.Accepted, sick)
			return submitted, nil
		}
		switch failure := fault.From(err); {
		case ctx.Err() != nil, slices.Contains([]results.Reason{results.ReasonRejected, results.ReasonClosed, results.ReasonMaintenance, results.ReasonPolicy}, failure.Reason):
			return nil, err
		case failure.Reason == results.ReasonController && blame != nil:
			r.noteContact(results.PhaseSubmit, fault.From(blame))
			return nil, blame
		case failure.Reason == results.ReasonController:
			blame = err
			fallthrough
		case failure.Phase == results.PhaseSubmit:
			host := cannotSubmit(node, failure)
			host.isInDoubt = failure.Reason == results.ReasonController
			sick = append(sick, host)
		}
		r.demote(node)
	}
	if blame != nil {
		r.noteContact(results.PhaseSubmit, fault.From(blame))
	}
	return nil, cmp.Or(blame, err)
}

func (r *Runner) noteOutcome(node remote.Node, accepted bool, sick []sickHost) {
	if !accepted {
		r.demote(node) // another node may be able to say what became of the job
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.suspect = remote.Node{}
	if len(sick) > 0 {
		r.suspect = sick[len(sick)-1].node
	}
	if accepted {
		r.hosts = append([]remote.Node{node}, slices.DeleteFunc(slices.Clone(r.hosts), func(host remote.Node) bool { return host == node })...)
	}
}

// submitThrough returns a life for a job that was submitted or may have been.
func (r *Runner) submitThrough(ctx context.Context, node remote.Node, order Order, nodeList string) (*life, error) {
	if err := ctx.Err(); err != nil {
		return nil, fault.Unknown(results.ReasonUntested, results.PhaseSubmit, "stopped before the job was submitted")
	}
	job := placed(order.Job, nodeList)
	job.Token = agent.NewToken()
	reading, _ := r.dialect.ReadArgs(job.Request) // the config was checked when it was read
	entry := store.Job{
		Token: job.Token, Cluster: r.settings.Name, Check: order.Check, Origin: order.Origin, Owner: r.owner, NodeList: nodeList,
		Identity: r.account(), Digest: r.digest(order), Workdir: r.settings.Workdir, BatchCluster: cmp.Or(reading.Cluster, r.settings.BatchCluster),
		Submitted: time.Now(), LastAlive: time.Now(), MayArriveUntil: time.Now().Add(order.Timeout + agent.Overrun + settleTime),
	}
	if err := r.store.AddJob(entry); err != nil {
		return nil, fault.Unknown(results.ReasonProber, results.PhaseSubmit, "no job was submitted: "+err.Error())
	}
	// A submit is seen through even on Ctrl-C: a job cannot be cancelled before it exists.
	reply, err := r.send(context.WithoutCancel(ctx), node, order.Timeout, agent.Request{Limit: order.Timeout, Submit: &job})
	if err != nil && !reply.Uncertain && !errors.Is(err, remote.ErrNoReply) {
		r.store.DeleteJob(entry.Token)
		return nil, err
	}
	entry.Submitted = time.Now()
	entry.LastAlive = time.Now()
	entry.SubmitSeconds = reply.Seconds
	if !errors.Is(err, remote.ErrNoReply) {
		entry.MayArriveUntil = time.Time{}
	}
	submitted := &life{
		tracked: tracked{runner: r, order: order, entry: entry}, through: node,
		watched: true, lastRead: time.Now(), seenOpen: time.Now(), nextLook: time.Now().Add(order.firstLook()),
	}
	if err == nil && reply.Receipt != nil {
		submitted.entry.Accepted = true
		submitted.entry.ID = reply.Receipt.ID
		submitted.entry.BatchCluster = cmp.Or(reply.Receipt.Cluster, entry.BatchCluster)
	} else {
		submitted.doubt = fault.From(err)
		submitted.nextLook = time.Now()
	}
	submitted.save()
	return submitted, nil
}
