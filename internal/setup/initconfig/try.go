package initconfig

import (
	"cmp"
	"context"
	"sync"

	"hpcanary/config"
	"hpcanary/internal/engine"
	"hpcanary/internal/lib/fault"
	"hpcanary/probes"
	"hpcanary/results"
)

// settleJob tries a few other queues for a canary that is refused, and other workdirs for one that cannot see its own.
// If none serves, the first choice stands.
func (w *writer) settleJob(ctx context.Context) error {
	const mostTries = 4
	if w.Facts.Batch == "" || w.NoJobs {
		return nil
	}
	firstChoice := w.Facts
	var firstFinding results.Finding
	queues := w.Facts.Queues[min(1, len(w.Facts.Queues)):]
	workdirs := w.Facts.otherWorkdirs()
	for try := 1; ; try++ {
		found, isFaultOfOneNode, err := w.tryCanary(ctx)
		if err != nil {
			return err
		}
		if try == 1 {
			firstFinding = found
		}
		mayGoOn := try < mostTries && ctx.Err() == nil
		switch {
		case isFaultOfOneNode:
		case mayGoOn && found.Reason == results.ReasonRejected && w.Queue == "" && len(queues) > 0:
			w.Facts.Queue = queues[0].Name
			queues = queues[1:]
			continue
		case mayGoOn && found.Reason == results.ReasonNotMounted && w.Workdir == "" && len(workdirs) > 0:
			w.Facts.Workdir = workdirs[0]
			workdirs = workdirs[1:]
			continue
		case found.Status == results.Fail:
			w.Facts = firstChoice
			found = firstFinding
		case try > 1:
			w.note("Another queue or workdir was chosen after this: " + firstFinding.Message)
		}
		w.Checks = []Tried{{Check: checkBatch, Finding: found}}
		return nil
	}
}

// tryCanary runs the canary with the queue and the workdir that are now chosen.
func (w *writer) tryCanary(ctx context.Context) (found results.Finding, isFaultOfOneNode bool, err error) {
	w.Progress("Running a tiny job in " + cmp.Or(w.Facts.Queue, "the default queue") + ".")
	err = w.withSession(func(plan *probes.Plan, _ *config.Cluster, session *engine.Session) error {
		check := plan.Check(checkBatch)
		found = session.Try(ctx, check, w.Wait)
		isFaultOfOneNode = w.worksElsewhere(ctx, session, check, found)
		return nil
	})
	return found, isFaultOfOneNode, err
}

// tryTheRest tries the other checks at once. It submits more jobs only if the canary has run.
func (w *writer) tryTheRest(ctx context.Context) error {
	w.Progress("Trying the other checks.")
	settled := w.Checks
	drafts := w.draft().checks
	w.Checks = make([]Tried, len(drafts))
	return w.withSession(func(plan *probes.Plan, _ *config.Cluster, session *engine.Session) error {
		var all sync.WaitGroup
		for i, check := range plan.Checks {
			w.Checks[i].Check = check.Name
			switch {
			case check.Name == checkBatch && settled != nil:
				w.Checks[i] = settled[0]
			case check.InJob && (settled == nil || !settled[0].Status.Up()):
				w.Checks[i].Finding = fault.Unknown(results.ReasonUntested, "", "not tried").Finding
			default:
				all.Go(func() { w.Checks[i].Finding = session.Try(ctx, check, w.Wait) })
			}
		}
		all.Wait()
		for i := range w.Checks {
			drafts[i].isGuess = drafts[i].isGuess && !w.worksElsewhere(ctx, session, plan.Checks[i], w.Checks[i].Finding)
			w.judge(&w.Checks[i], drafts[i])
		}
		if len(plan.Config.File.Warnings()) > 0 && w.Facts.Workdir != "" {
			w.note("The workdir lies on a file system under test, and validate will warn of that. " +
				"If compute nodes share another, name it as the workdir.")
		}
		return nil
	})
}
