package canary

import (
	"cmp"
	"context"
	"errors"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/remote"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// directRoute submits one round's jobs through a login node.
type directRoute struct {
	runner *Runner
	order  Order
	// voided is the round's last job, if that was void.
	voided *directJob
	// pickFailed means that a job of this round did not get to run on the nodes that were picked for it.
	pickFailed bool
}

func (d *directRoute) adopt(tracked trackedJob) *directJob {
	adopted := &directJob{trackedJob: tracked, nextPoll: tracked.entry.Submitted.Add(d.order.firstPoll())}
	d.passOnBlame(adopted)
	return adopted
}

func (d *directRoute) submit(ctx context.Context) (*directJob, error) {
	if d.voided != nil && d.voided.metFullQueue() { // its client has tried again and again already
		return nil, d.runner.weighFullQueue(ctx, d.order, d.voided.submitFault)
	}
	submitted, err := d.runner.submitWithinLimits(ctx, d.order, d.pickFailed)
	if err != nil {
		return nil, err
	}
	d.passOnBlame(submitted)
	return submitted, nil
}

func (d *directRoute) noteVoid(voided *directJob) {
	d.voided = voided
	failedNodes := voided.failedNodes()
	switch {
	case len(failedNodes) > 0 && d.order.MayPin: // its proof is too old to count, but says where to look
		d.order.Aim.Suspects = [][]string{failedNodes}
		d.order.Aim.At = AtSuspects
		d.order.Aim.IsExtra = false
	case voided.entry.NodeList != "":
		d.pickFailed = true
	}
}

// passOnBlame has the next job name the login node whose submit never arrived, if it went through another.
func (d *directRoute) passOnBlame(next *directJob) {
	voided := d.voided
	if voided != nil && voided.blamesItsHost() && next.submitHost != voided.submitHost {
		next.brokenHosts = append(next.brokenHosts, cannotSubmit(voided.submitHost, voided.submitFault))
	}
}

// placeAndSubmit picks the job's nodes and submits it. If its pick is refused, it tries again without one.
// That refusal is not held against the cluster, since the nodes may not suit the job's arguments.
func (r *Runner) placeAndSubmit(ctx context.Context, order Order, pickFailed bool) (*directJob, error) {
	if order.Aim.IsExtra {
		if err := r.awaitBudget(ctx, order); err != nil {
			return nil, err
		}
	}
	if err := r.removeLeftovers(ctx, order); err != nil {
		return nil, err
	}
	placements, err := r.place(ctx, order, pickFailed)
	for _, placement := range placements {
		var submitted *directJob
		submitted, err = r.submitDirect(ctx, order, placement)
		if err == nil {
			return submitted, nil
		}
		reason := fault.From(err).Reason
		if reason != results.ReasonRejected && reason != results.ReasonClosed {
			break
		}
		if len(placement.nodes) > 0 {
			return r.placeAndSubmit(ctx, order, true)
		}
	}
	return nil, err
}

// submitDirect tries the login nodes in turn. It goes on to the next only after a failure that surely left no job,
// and stops once two of them have found no controller, or have failed to build its journey.
func (r *Runner) submitDirect(ctx context.Context, order Order, where placement) (*directJob, error) {
	order.Progress("logging in")
	hosts, broken, err := r.findReadyHosts(ctx, order.Timeout)
	if err != nil {
		return nil, err
	}
	order.Progress("submitting")
	var controllerErr error
	failedBuilds := 0
	for _, host := range hosts {
		var submitted *directJob
		submitted, err = r.submitThrough(ctx, host, order, where)
		if err == nil {
			submitted.brokenHosts = broken
			if submitted.entry.Accepted {
				r.noteCall(topicSubmit, nil)
			}
			r.noteSubmit(host, submitted.entry.Accepted, broken)
			return submitted, nil
		}
		failure := fault.From(err)
		if ctx.Err() != nil || isSameOnEveryHost(failure.Reason) {
			return nil, err
		}
		foundNoController := failure.Reason == results.ReasonController
		if foundNoController && controllerErr != nil {
			break
		}
		if foundNoController {
			controllerErr = err
		}
		if foundNoController || failure.Phase == results.PhaseSubmit {
			blamed := cannotSubmit(host, failure)
			blamed.isUnconfirmed = foundNoController
			broken = append(broken, blamed)
		}
		r.demote(host)
		if order.Job.BuildsIn(failure.Phase) {
			failedBuilds++
		}
		if failedBuilds == 2 {
			break
		}
	}
	if controllerErr != nil {
		r.noteCall(topicSubmit, fault.From(controllerErr))
		return nil, controllerErr
	}
	return nil, err
}

// topicSubmit stands for a submit among the calls to the controller.
const topicSubmit = "submit"

// isSameOnEveryHost reports whether a submit was refused for a reason that another login node would meet too.
func isSameOnEveryHost(reason results.Reason) bool {
	switch reason {
	case results.ReasonRejected, results.ReasonClosed, results.ReasonMaintenance, results.ReasonPolicy,
		results.ReasonBusy, results.ReasonOverloaded:
		return true
	default:
		return false
	}
}

// submitThrough returns a job that was submitted, or may have been. An error means that there surely is none.
func (r *Runner) submitThrough(ctx context.Context, host remote.Node, order Order, where placement) (*directJob, error) {
	if ctx.Err() != nil {
		return nil, stoppedBeforeSubmit()
	}
	nodeList := hostlist.Fold(where.nodes)
	request := placed(order.Job, nodeList)
	request.GPUs = cmp.Or(where.gpus, request.GPUs)
	request.Token = agent.NewToken()
	entry := r.newDirectEntry(order, request, nodeList)
	if err := r.addEntry(entry); err != nil {
		return nil, err
	}

	// A submit is seen through even on Ctrl-C, because a job cannot be cancelled before it exists.
	limit := order.submitLimit()
	reply, err := r.send(context.WithoutCancel(ctx), host, order.Timeout, agent.Request{Limit: limit, Submit: &request})
	gotNoReply := errors.Is(err, remote.ErrNoReply)
	if err != nil && !reply.Uncertain && !gotNoReply {
		r.store.DeleteJob(entry.Token)
		return nil, err
	}

	now := time.Now()
	entry.Submitted = now
	entry.LastAlive = now
	entry.SubmitSeconds = reply.Seconds
	if !gotNoReply {
		entry.MayArriveUntil = time.Time{}
	}
	submitted := &directJob{
		trackedJob: trackedJob{runner: r, order: order, entry: entry},
		submitHost: host,
		watched:    true,
		lastRead:   now,
		seenOpen:   now,
		nextPoll:   now.Add(order.firstPoll()),
	}
	if err == nil && reply.Receipt != nil {
		submitted.entry.Accepted = true
		submitted.entry.ID = reply.Receipt.ID
		submitted.entry.BatchCluster = cmp.Or(reply.Receipt.Cluster, entry.BatchCluster)
	} else {
		submitted.submitFault = fault.From(err)
		if limit < order.Timeout && now.After(order.Due) { // it was our deadline that cut it short
			submitted.submitFault.Status = results.Unknown
		}
		submitted.nextPoll = now
	}
	submitted.save()
	return submitted, nil
}

func (r *Runner) newDirectEntry(order Order, request agent.Job, nodeList string) store.Job {
	reading, _ := r.dialect.ReadArgs(request.Request) // the config was checked when it was read
	entry := r.newEntry(order, request.Token)
	entry.NodeList = nodeList
	entry.Identity = r.account()
	entry.Workdir = r.settings.Workdir
	entry.BatchCluster = cmp.Or(reading.Cluster, r.settings.BatchCluster)
	entry.LastAlive = entry.Submitted
	entry.MayArriveUntil = entry.Submitted.Add(order.Timeout + agent.Overrun + settleTime)
	return entry
}

// placed returns the job on the nodes that were picked for it, if any were.
func placed(request agent.Job, nodeList string) agent.Job {
	if nodeList != "" {
		request.NodeList = nodeList
		request.Nodes = len(hostlist.Set(nodeList))
	}
	return request
}
