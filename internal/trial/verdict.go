package trial

import (
	"fmt"
	"time"

	"hpcanary/config"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/report"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// Stage is how far a trial is.
type Stage string

// A trial is Waiting until its clock starts.
const (
	Waiting  Stage = "waiting"
	Running  Stage = "running"
	Finished Stage = "finished"
)

// Verdict is a trial as of a moment. Status is unknown until it has finished, unless it can no longer pass.
type Verdict struct {
	Status  results.Status `json:"status"`
	Clauses []Clause       `json:"clauses"`
	Stage   Stage          `json:"stage"`
	AsOf    time.Time      `json:"as_of"`
	// Progress is the share of its time that has gone by.
	Progress float64 `json:"progress"`
	// Possible means that it can still pass.
	Possible bool         `json:"pass_possible"`
	Clock    Clock        `json:"clock"`
	Jobs     []ShapeCount `json:"jobs"`
	// Thresholds give, for each check whose jobs fail only above some node count or run time, that threshold in words.
	Thresholds []string      `json:"edges"`
	Nodes      []NodeFailure `json:"failures_by_node"`
	Trial      store.Trial   `json:"trial"`
	// Figures are those of the checks on their schedules.
	Figures report.Report `json:"availability"`
}

// judging is one computation of a verdict.
type judging struct {
	*Terms
	Verdict
	// history has the timings of the elapsed time.
	history *report.History
	// elapsed is the part of the attempt that is past, and left is the length of the rest.
	elapsed results.Period
	left    time.Duration
}

// Judge computes the verdict from the store and the record alone. For a trial that has ended, now is ignored.
func Judge(state *store.Store, record store.Trial, now time.Time) (Verdict, error) {
	revision := record.Current()
	terms, err := termsOf(record)
	if err != nil {
		return Verdict{}, err
	}
	if !record.Ended.IsZero() {
		now = record.Ended
	}
	now = now.Truncate(time.Millisecond).UTC()
	source := report.Source{
		Store:     state,
		Vantage:   record.Vantage,
		Joined:    terms.Vantages,
		Rules:     revision.Rules,
		RulesFrom: report.FromTerms,
		Checks:    terms.ScheduledChecks(revision.Rules),
		Now:       now,
	}
	sinceCreation, err := source.Open(nil, results.Period{From: record.Created, To: results.Later(now, record.Created)})
	if err != nil {
		return Verdict{}, err
	}
	j := &judging{Terms: terms}
	j.Verdict = Verdict{AsOf: now, Trial: record, Clauses: []Clause{}, Jobs: []ShapeCount{}, Thresholds: []string{}, Nodes: []NodeFailure{}}
	j.setClock(terms.readClock(sinceCreation, record.Created))

	j.history, err = source.Open(nil, j.elapsed)
	if err != nil {
		return Verdict{}, err
	}
	if terms.OnOutage == Extend {
		j.history.Stoppages = j.Clock.Stoppages
	}
	j.Figures = j.history.Report(nil)
	j.judgeAvailability()
	j.judgeBounds()
	err = j.judgeRuns()
	if terms.MaxRestarts != nil {
		j.Clauses = append(j.Clauses, j.restartsClause())
	}
	if terms.OnOutage != Count {
		j.Clauses = append(j.Clauses, j.durationClause())
	}
	j.conclude()
	return j.Verdict, err
}

// setClock also works out the stage, and how much of the attempt is past.
func (j *judging) setClock(clock Clock) {
	j.Clock = clock
	if clock.Awaited != nil {
		j.Stage = Waiting
		j.elapsed = results.Period{From: j.AsOf, To: j.AsOf}
		j.left = j.Duration
		return
	}
	until := results.Earlier(clock.To, j.AsOf)
	j.elapsed = results.Period{From: clock.From, To: results.Later(clock.From, until)}
	j.left = clock.To.Sub(j.elapsed.To)
	j.Progress = 1 - float64(j.left)/float64(max(clock.Length(), 1))
	j.Stage = Running
	if j.left <= 0 {
		j.Stage = Finished
	}
}

// durationClause fails if outages have stretched the trial beyond max_duration.
func (j *judging) durationClause() Clause {
	clause := newClause(durationKind, "the trial", j.MaxDuration.Seconds(), units.Seconds, true)
	clause.Message = fmt.Sprintf("outages %sed it %d times", j.OnOutage, len(j.Clock.Stoppages))
	hasStarted := j.Stage != Waiting
	switch {
	case j.Clock.Exhausted:
		clause.Message += ", and it cannot be completed within max_duration"
		clause.Possible = false
	case hasStarted:
		clause.setFigure(j.Clock.To.Sub(j.Clock.Began).Seconds())
	}
	clause.decide(hasStarted, j.Clock.Exhausted)
	return clause
}

func (j *judging) restartsClause() Clause {
	clause := newClause(restartsKind, "the trial", *j.MaxRestarts, units.Count, true)
	clause.setFigure(float64(len(j.Clock.Stoppages)))
	clause.Possible = *clause.Figure <= clause.Target
	clause.decide(j.Stage != Waiting, !clause.Possible)
	return clause
}

// judgeBounds takes the report's outcomes. Only a count of outages cannot be made up for in the time that is left.
func (j *judging) judgeBounds() {
	for _, outcome := range j.Figures.Outcomes {
		clause := ClauseOf(outcome)
		if outcome.Bound.Figure == config.MaxOutages {
			clause.Possible = clause.Status != results.Fail
		} else if j.left > 0 {
			clause.withdrawFailure()
		}
		j.Clauses = append(j.Clauses, clause)
	}
}

// conclude gives the trial the worst status of its clauses. Before the end that is unknown, unless a clause has failed for good.
func (j *judging) conclude() {
	j.Status = results.Pass
	j.Possible = true
	hasFailedForGood := false
	for i := range j.Clauses {
		clause := &j.Clauses[i]
		if j.Stage == Finished {
			clause.Possible = clause.Status == results.Pass
			clause.Allowance = nil
		}
		if !clause.Possible {
			j.Possible = false
			hasFailedForGood = hasFailedForGood || clause.Status == results.Fail
		}
		if clause.Status.WorseThan(j.Status) {
			j.Status = clause.Status
		}
	}
	if j.Stage != Finished && !hasFailedForGood {
		j.Status = results.Unknown
	}
}
