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

// The levels of qalter -w: on the cluster as it is, and on one that is empty and has every queue up.
const verifyNow, verifyEver = "p", "v"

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
			g.explainWait(ctx, job, why)
		}
		job.Needs.Partial = false
		job.Needs.Opaque = !fits
	}
	g.findExcuses(ctx, fitting)
	return nil
}

// explainWait is for a job that cannot start now. If in doubt, it leaves the job waiting.
func (g gridEngine) explainWait(ctx context.Context, job *Job, whyNotNow string) {
	job.Reason += ": " + objections(whyNotNow)
	_, why, _ := g.verify(ctx, verifyEver, job.ID)
	// The empty cluster has none of the resources that nodes only report, such as mem_free.
	// A parallel job that asks for one is told only that there are no slots.
	if why == "" || strings.Contains(why, "unknown resource") || (job.Needs.Opaque && strings.Contains(why, "only offers 0 slots")) {
		return
	}
	// Nor is it empty of advance reservations.
	reservations, err := g.Reservations(ctx)
	if err == nil && !slices.ContainsFunc(reservations, func(other Reservation) bool { return other.StartsIn < 7*24*time.Hour }) {
		job.Obstacle = ForNothing
		job.Reason = objections(why)
	}
}

var (
	objectionPrefix = regexp.MustCompile(`^Job \d+ `)
	notAskedFor     = regexp.MustCompile(`hard queue list|only \w+:hostname=`)
)

// objections keeps the last two of qmaster's, which has one for each host. Those that the job ruled out count least.
func objections(why string) string {
	var own, others []string
	for line := range strings.Lines(why) {
		line = objectionPrefix.ReplaceAllString(strings.TrimSpace(line), "")
		if notAskedFor.MatchString(line) {
			others = append(others, line)
		} else {
			own = append(own, line)
		}
	}
	if own == nil {
		own = others
	}
	own = slices.Compact(own)
	return strings.Join(own[max(len(own)-2, 0):], "; ")
}

var (
	holdsResources = regexp.MustCompile(`(?m)^max_reservation\s+0*[1-9]`)
	waitsItsTurn   = regexp.MustCompile(`(?m)^execution_time:|job dropped because of user limitations`)
	ownReservation = regexp.MustCompile(`(?m)^ar_id:\s+(\d+)`)
)

// findExcuses looks for a reason why the scheduler may leave a job waiting beside room for it.
func (g gridEngine) findExcuses(ctx context.Context, jobs []*Job) {
	if len(jobs) == 0 {
		return
	}
	settings, err := g.ask(ctx, 1, "qconf", "-ssconf") // only an admin host may ask
	for _, job := range jobs {
		details, _ := g.run(ctx, 1, process.Command{Path: "qstat", Args: []string{"-j", job.ID}}) // a job that has just ended has none
		switch {
		case waitsItsTurn.MatchString(details.Stdout):
			job.Obstacle = ForTurn
		case g.precedesItsReservation(ctx, details.Stdout):
			job.Obstacle = ForTurn
			job.Reason = job.Reason + ": its reservation has not begun"
		case strings.Contains(details.Stderr, "scheduler is not available"):
			job.Reason += ": the scheduler is not running"
		case err != nil || holdsResources.MatchString(settings):
			job.Obstacle = ForOthers
		}
	}
}

// precedesItsReservation is needed because qalter says that such a job could start now.
func (g gridEngine) precedesItsReservation(ctx context.Context, details string) bool {
	own := ownReservation.FindStringSubmatch(details)
	if own == nil {
		return false
	}
	reservations, _ := g.Reservations(ctx) // the survey has just listed them, and would have ended on an error
	return slices.ContainsFunc(reservations, func(other Reservation) bool { return other.Name == own[1] && other.StartsIn > 0 })
}

var verdictLine = regexp.MustCompile(`(?m)^verification: (.*)$`)

// verify changes nothing in the job. One that has started or gone meanwhile neither fits nor has a reason.
func (g gridEngine) verify(ctx context.Context, level, id string) (fits bool, why string, err error) {
	output, err := g.run(ctx, 1, process.Command{Path: "qalter", Args: []string{"-w", level, id}})
	verdict := verdictLine.FindStringSubmatchIndex(output.Stdout)
	if verdict == nil {
		_, err = g.answer("qalter", output, err)
		if strings.Contains(output.Stdout+output.Stderr, "does not exist") {
			err = nil
		}
		return false, "", err
	}
	said := output.Stdout[verdict[2]:verdict[3]]
	if strings.HasPrefix(said, "no suitable") {
		why = cmp.Or(strings.TrimSpace(output.Stdout[:verdict[0]]), said)
	}
	return strings.HasPrefix(said, "found"), why, nil
}
