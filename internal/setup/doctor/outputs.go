package doctor

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net"
	"sync"
	"time"

	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output/alert"
	"hpcanary/internal/output/metrics"
	"hpcanary/results"
)

// examineOutputs sends no alert, no sample and no heartbeat.
func examineOutputs(ctx context.Context, e *exam) {
	settings := e.plan.Config
	e.add(listenStep(settings.Listen, e.hasDaemon))
	settings.Outputs.RejectUnreadable()
	if problems, ok := errors.AsType[yamlfile.Problems](settings.File.Err()); ok {
		for _, problem := range problems {
			step := aboutLine(problem, results.Fail)
			step.Step = "secrets"
			e.add(step)
		}
		e.add(untried("outputs", "a secret or a certificate is missing", "mend that first"))
		return
	}
	if certificate, err := settings.Outputs.Web.Certificate(); err == nil { // or else there is none
		e.add(certificateStep(certificate.Leaf.NotAfter))
	}
	pushes := metrics.Rehearsals(settings.Outputs)
	receivers := settings.Outputs.Receivers
	steps := make([]Step, len(pushes)+len(receivers))
	var all sync.WaitGroup
	for i, one := range pushes {
		all.Go(func() { steps[i] = outputStep("outputs", one.Name, one.Shown, one.Try(ctx)) })
	}
	for i, receiver := range receivers {
		all.Go(func() {
			shown, err := alert.Rehearse(ctx, receiver)
			steps[len(pushes)+i] = outputStep("alerts", receiver.String(), shown+"; hpcanary alert test sends a message", err)
		})
	}
	all.Wait()
	for _, step := range steps {
		if ctx.Err() == nil {
			e.add(step)
		}
	}
}

func outputStep(name, target, shown string, err error) Step {
	if err == nil {
		return passed(name, target, target+": "+shown)
	}
	message, fix := splitFix(err.Error())
	if _, isAboutFolder := errors.AsType[*fs.PathError](err); isAboutFolder {
		fix = "name a folder that this user may write"
	}
	return Step{
		Step: name, Target: target, Status: results.Fail, Reason: results.ReasonProber, Message: target + ": " + message,
		Fix: cmp.Or(fix, "check its address, account and ca in the config, and that this host may reach it"),
	}
}

func certificateStep(until time.Time) Step {
	const page = "the page's certificate "
	left := time.Until(until)
	step := expiring("web", page+"expires in "+units.FormatWholeSeconds(left))
	if left <= 0 {
		step.Status = results.Fail
		step.Message = page + "expired at " + until.UTC().Format(time.RFC3339)
	} else if left > 7*24*time.Hour {
		step = passed("credentials", "web", page+"holds for "+units.FormatWholeSeconds(left))
	}
	return step
}

func listenStep(address string, hasDaemon bool) Step {
	if hasDaemon {
		return passed("listen", "", "a daemon is running, so "+address+" was not tried")
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return Step{Step: "listen", Status: results.Fail, Reason: results.ReasonProber, Message: err.Error(), Fix: "set listen to a free port on an address of this host"}
	}
	_ = listener.Close() // it has served nobody
	return passed("listen", "", address+" is free for the page")
}
