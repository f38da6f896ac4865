package gpu

import (
	"context"
	"time"

	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// siteTool is a test that the site has installed. Its part is also its phase, and its key in the config.
type siteTool struct {
	part    Part
	command process.Command
	// isAskedFor means that the config wants it. It then has its whole limit, and must give a result.
	isAskedFor bool
	limit      time.Duration
}

// runSiteTool gives a tool that nobody asked for only the test's spare time. It reports false if the tool did not run to its end.
func (r *run) runSiteTool(ctx context.Context, tool siteTool) (output process.Output, hasEnded bool) {
	const worthStarting = 2 * time.Second
	name := string(tool.part)
	noTime := name + ", for lack of time (set " + name + " to give it more)"
	if !tool.isAskedFor {
		tool.limit = r.spareTime()
		if tool.limit < worthStarting {
			r.gaps = append(r.gaps, noTime)
			return output, false
		}
	}
	ctx, cancel := process.WithRunTime(ctx, tool.limit)
	defer cancel()
	tool.command.Lock = r.Lock
	tool.command.StopsGently = true
	tool.command.EndsChildren = true
	var err error
	r.timed(name, func() { output, err = process.Run(ctx, tool.command) })
	switch {
	case err == nil:
		return output, true
	case ctx.Err() == nil:
		r.noteUnusable(tool.part, tool.isAskedFor, err.Error())
	case tool.isAskedFor:
		what := name + " had not ended after " + units.FormatDuration(tool.limit)
		r.note(nil, problem{status: results.Fail, reason: results.ReasonHung, phase: name, what: what, next: doReboot})
	default:
		r.gaps = append(r.gaps, noTime)
	}
	return output, false
}

// noteUnusable is for a tool that gave no result, which says nothing of the GPUs.
func (r *run) noteUnusable(part Part, isAskedFor bool, why string) {
	name := string(part)
	if !isAskedFor {
		r.gaps = append(r.gaps, name+", which gave no result: "+plaintext.Cut(why, 100))
		return
	}
	fix := "make it work in a job, or remove " + name + " from the check"
	r.note(nil, obstacle(name, name+" gave no result: "+why, fix))
}
