package doctor

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net"
	"slices"
	"sync"
	"time"

	"hpcanary/config"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output/alert"
	"hpcanary/internal/output/metrics"
	"hpcanary/results"
)

// examineOutputs tries all that the daemon serves and sends. It sends no alert, no sample and no heartbeat.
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
	certificate, err := settings.Outputs.Web.Certificate()
	if err == nil { // one that cannot be read was reported above, so an error means that none is configured
		e.add(certificateStep(certificate.Leaf.NotAfter))
	}
	for _, step := range rehearseOutputs(ctx, settings.Outputs) {
		if ctx.Err() == nil {
			e.add(step)
		}
	}
}

// rehearseOutputs tries every push and every receiver at once, and returns a step for each.
func rehearseOutputs(ctx context.Context, outputs *config.Outputs) []Step {
	pushes := metrics.Rehearsals(outputs)
	pushSteps := make([]Step, len(pushes))
	receiverSteps := make([]Step, len(outputs.Receivers))
	var rehearsing sync.WaitGroup
	for i, push := range pushes {
		rehearsing.Go(func() {
			err := push.Try(ctx)
			pushSteps[i] = outputStep("outputs", push.Name, push.Proves, err)
		})
	}
	for i, receiver := range outputs.Receivers {
		rehearsing.Go(func() {
			proves, err := alert.Rehearse(ctx, receiver)
			receiverSteps[i] = outputStep("alerts", receiver.String(), proves+"; hpcanary alert test sends a message", err)
		})
	}
	rehearsing.Wait()
	return slices.Concat(pushSteps, receiverSteps)
}

// outputStep says what a rehearsal has proved, or else why it failed.
func outputStep(name, target, proves string, err error) Step {
	if err == nil {
		return passed(name, target, target+": "+proves)
	}
	message, fix := splitFix(err.Error())
	if _, isAboutFolder := errors.AsType[*fs.PathError](err); isAboutFolder {
		fix = "name a folder that this user may write"
	}
	return Step{
		Step:    name,
		Target:  target,
		Status:  results.Fail,
		Reason:  results.ReasonProber,
		Message: target + ": " + message,
		Fix:     cmp.Or(fix, "check its address, account and ca in the config, and that this host may reach it"),
	}
}

// certificateStep warns in the last week of the page's certificate, and fails once it has expired.
func certificateStep(expiry time.Time) Step {
	const subject = "the page's certificate "
	left := time.Until(expiry)
	if left > 7*24*time.Hour {
		return passed("credentials", "web", subject+"holds for "+units.FormatWholeSeconds(left))
	}
	step := expiring("web", subject+"expires in "+units.FormatWholeSeconds(left))
	if left <= 0 {
		step.Status = results.Fail
		step.Message = subject + "expired at " + expiry.UTC().Format(time.RFC3339)
	}
	return step
}

// listenStep tries whether the daemon could listen on its address.
func listenStep(address string, hasDaemon bool) Step {
	if hasDaemon {
		return passed("listen", "", "a daemon is running, so "+address+" was not tried")
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return Step{
			Step:    "listen",
			Status:  results.Fail,
			Reason:  results.ReasonProber,
			Message: err.Error(),
			Fix:     "set listen to a free port on an address of this host",
		}
	}
	_ = listener.Close() // it has served nobody, so an error loses nothing
	return passed("listen", "", address+" is free for the page")
}
