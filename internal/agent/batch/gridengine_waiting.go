package batch

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/process"
)

// These are the levels of qalter -w, which asks whether a job could start.
const (
	// verifyNow asks about the cluster as it is.
	verifyNow = "p"
	// verifyEver asks about an empty cluster with every queue up.
	verifyEver = "v"
)

// CompleteNeeds has qmaster say whether each job could start now, and whether it ever could.
func (g gridEngine) CompleteNeeds(ctx context.Context, jobs []Job) error {
	const mostAsked = 3
	var fitting []*Job
	asked := 0
	for i := range jobs {
		job := &jobs[i]
		if job.State != JobWaiting || !job.Needs.Partial || asked == mostAsked {
			continue
		}
		asked++
		fits, why, err := g.verify(ctx, verifyNow, job.ID)
		if err != nil {
			return err
		}
		if fits {
			fitting = append(fitting, job)
		} else if why != "" {
			g.explainNoRoom(ctx, job, why)
		}
		job.Needs.Partial = false
		job.Needs.Opaque = !fits
	}
	g.explainPassedOver(ctx, fitting)
	return nil
}

var verificationLine = regexp.MustCompile(`(?m)^verification: (.*)$`)

// verify asks whether a job fits, and if not, why. It changes nothing in the job.
// A job that has started or gone meanwhile neither fits nor has a reason.
func (g gridEngine) verify(ctx context.Context, level, id string) (fits bool, why string, err error) {
	output, err := g.run(ctx, 1, process.Command{Path: "qalter", Args: []string{"-w", level, id}})
	at := verificationLine.FindStringSubmatchIndex(output.Stdout)
	if at == nil {
		if strings.Contains(output.Stdout+output.Stderr, "does not exist") {
			return false, "", nil
		}
		_, err = g.stdoutOf("qalter", output, err)
		return false, "", err
	}
	objections := strings.TrimSpace(output.Stdout[:at[0]])
	verdict := output.Stdout[at[2]:at[3]]
	if strings.HasPrefix(verdict, "no suitable") {
		return false, cmp.Or(objections, verdict), nil
	}
	return strings.HasPrefix(verdict, "found"), "", nil
}

// explainNoRoom is for a job that cannot start now. It marks the job as one that can never start only if that is certain.
func (g gridEngine) explainNoRoom(ctx context.Context, job *Job, whyNotNow string) {
	job.Reason += ": " + summariseObjections(whyNotNow)
	_, whyNever, _ := g.verify(ctx, verifyEver, job.ID)
	// The empty cluster has none of the resources that nodes only report, such as mem_free.
	// A parallel job that asks for one is told only that there are no slots.
	lacksReportedResource := strings.Contains(whyNever, "unknown resource") ||
		(job.Needs.Opaque && strings.Contains(whyNever, "only offers 0 slots"))
	if whyNever == "" || lacksReportedResource {
		return
	}
	// The empty cluster still has its advance reservations, and one of them may be all that is in the way.
	reservations, err := g.Reservations(ctx)
	startsSoon := func(reservation Reservation) bool { return reservation.StartsIn < 7*24*time.Hour }
	if err != nil || slices.ContainsFunc(reservations, startsSoon) {
		return
	}
	job.Obstacle = ForNothing
	job.Reason = summariseObjections(whyNever)
}

var (
	objectionPrefix = regexp.MustCompile(`^Job \d+ `)
	// notAskedFor matches an objection to a queue or host that the job itself has ruled out.
	notAskedFor = regexp.MustCompile(`hard queue list|only \w+:hostname=`)
)

// summariseObjections keeps the last two of qmaster's objections, of which it has one for each host.
// Those about places that the job did not ask for are used only if there are no others.
func summariseObjections(why string) string {
	var relevant, others []string
	for line := range strings.Lines(why) {
		line = objectionPrefix.ReplaceAllString(strings.TrimSpace(line), "")
		if notAskedFor.MatchString(line) {
			others = append(others, line)
		} else {
			relevant = append(relevant, line)
		}
	}
	if len(relevant) == 0 {
		relevant = others
	}
	relevant = slices.Compact(relevant)
	lastTwo := relevant[max(len(relevant)-2, 0):]
	return strings.Join(lastTwo, "; ")
}

var (
	// schedulerReserves matches the setting with which the scheduler keeps slots free for a job ahead.
	schedulerReserves = regexp.MustCompile(`(?m)^max_reservation\s+0*[1-9]`)
	waitsItsTurn      = regexp.MustCompile(`(?m)^execution_time:`)
	ownReservation    = regexp.MustCompile(`(?m)^ar_id:\s+(\d+)`)
)

// explainPassedOver looks for a reason why the scheduler leaves jobs waiting though there is room for them.
func (g gridEngine) explainPassedOver(ctx context.Context, jobs []*Job) {
	if len(jobs) == 0 {
		return
	}
	settings, err := g.query(ctx, 1, "qconf", "-ssconf") // only an admin host may ask
	mayReserveForOthers := err != nil || schedulerReserves.MatchString(settings)
	for _, job := range jobs {
		qstat := process.Command{Path: "qstat", Args: []string{"-j", job.ID}}
		details, _ := g.run(ctx, 1, qstat) // a job that has just ended has none
		if waitsItsTurn.MatchString(details.Stdout) {
			job.Obstacle = ForTurn
			continue
		}
		isEarly := g.precedesItsReservation(ctx, details.Stdout)
		switch {
		case strings.Contains(details.Stdout, "job dropped because of user limitations"):
			job.Obstacle = ForLimit
		case isEarly:
			job.Obstacle = ForTurn
			job.Reason += ": its reservation has not begun"
		case strings.Contains(details.Stderr, "scheduler is not available"):
			job.Reason += ": the scheduler is not running"
		case mayReserveForOthers:
			job.Obstacle = ForOthers
		}
	}
}

// precedesItsReservation reports whether a job's reservation is still to begin. Of such a job, qalter says that it could start now.
func (g gridEngine) precedesItsReservation(ctx context.Context, details string) bool {
	match := ownReservation.FindStringSubmatch(details)
	if match == nil {
		return false
	}
	reservations, _ := g.Reservations(ctx) // the survey has just listed them, and would have ended on an error
	return slices.ContainsFunc(reservations, func(reservation Reservation) bool {
		return reservation.Name == match[1] && reservation.StartsIn > 0
	})
}
