package trial

import (
	"cmp"
	"fmt"
	"time"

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
	// Progress is the share of its time that has gone by, and Possible means that it can still pass.
	Progress float64 `json:"progress"`
	Possible bool    `json:"pass_possible"`
	Clock    Clock   `json:"clock"`
	Jobs     []Cell  `json:"jobs"`
	// Edges say, by check, where jobs begin to fail.
	Edges []string      `json:"edges"`
	Nodes []NodeFailure `json:"failures_by_node"`
	Trial store.Trial   `json:"trial"`
	// Figures are those of the checks on their schedules.
	Figures report.Report `json:"availability"`
}

// Kind is what a clause is about.
type Kind string

const (
	availabilityKind  Kind = "availability"
	nodeHoursKind     Kind = "node_hours"
	longestOutageKind Kind = "longest_outage"
	unknownShareKind  Kind = "unknown_share"
	jobSuccessKind    Kind = "job_success"
	floorKind         Kind = "floor"
	ceilingKind       Kind = "ceiling"
	variationKind     Kind = "variation"
	peersKind         Kind = "peers"
	coverageKind      Kind = "coverage"
	durationKind      Kind = "duration"
)

// Words are for a reader.
func (k Kind) Words() string {
	return cmp.Or(map[Kind]string{
		nodeHoursKind: "node-hours", longestOutageKind: "longest outage", unknownShareKind: "unknown time", jobSuccessKind: "jobs", peersKind: "against peers",
	}[k], string(k))
}

// Clause is one term with its figure. Unknown means that there is not enough evidence.
type Clause struct {
	Kind    Kind           `json:"kind"`
	Subject string         `json:"subject"`
	Status  results.Status `json:"status"`
	// Target, Figure and Margin are in base units. Margin is negative for a miss, and both are null without evidence.
	Target float64  `json:"target"`
	Figure *float64 `json:"figure"`
	Margin *float64 `json:"margin"`
	// Unit is ratio, seconds, bytes, bytes_per_second or number. AtMost means that the target is a ceiling.
	Unit    string `json:"unit"`
	AtMost  bool   `json:"at_most"`
	Message string `json:"message"`
	// Possible means that it can still pass. Allowance is the downtime that it could take yet, in seconds.
	Possible  bool     `json:"pass_possible"`
	Allowance *float64 `json:"allowance_seconds,omitempty"`
}

// plainNumber is a clause's word for a count. The other units have their own names.
const plainNumber = "number"

func unitName(dimension units.Dimension) string {
	if dimension == units.Count || dimension == "" {
		return plainNumber
	}
	return string(dimension)
}

// Dimension is that of its Unit.
func (c Clause) Dimension() units.Dimension {
	if c.Unit == plainNumber {
		return units.Count
	}
	return units.Dimension(c.Unit)
}

func newClause(kind Kind, subject string, target float64, dimension units.Dimension, atMost bool) Clause {
	return Clause{
		Kind:     kind,
		Subject:  subject,
		Status:   results.Unknown,
		Target:   target,
		Unit:     unitName(dimension),
		AtMost:   atMost,
		Possible: true,
	}
}

func (c *Clause) setFigure(figure float64) {
	c.Figure, c.Margin = &figure, new(figure-c.Target)
	if c.AtMost {
		*c.Margin = c.Target - figure
	}
}

// decide lets a certain miss outrank a lack of evidence.
func (c *Clause) decide(passes, fails bool) {
	if fails {
		c.Status = results.Fail
	} else if passes {
		c.Status = results.Pass
	}
}

// decideLater withdraws a miss that the rest of the trial could still make up for.
func (c *Clause) decideLater() {
	if c.Status == results.Fail {
		c.Status = results.Unknown
	}
}

// judging is one computation of a verdict.
type judging struct {
	*Terms
	Verdict
	books *report.History
	// elapsed is the part of the attempt that is past, and left the rest.
	elapsed results.Period
	left    time.Duration
}

// Judge computes the verdict from the store and the record alone. For a trial that has ended, now is ignored.
func Judge(state *store.Store, record store.Trial, now time.Time) (Verdict, error) {
	terms, err := ReadTerms("the trial's terms", []byte(record.Current().Terms))
	if err != nil {
		return Verdict{}, err
	}
	if !record.Ended.IsZero() {
		now = record.Ended
	}
	now = now.Truncate(time.Millisecond).UTC()
	by := record.Current().Rules
	source := report.Source{Store: state, Vantage: record.Vantage, Rules: by, RulesFrom: report.FromTerms, Checks: terms.Named(by), Now: now}
	j := &judging{Terms: terms, Verdict: Verdict{Stage: Waiting, AsOf: now, Trial: record, Clauses: []Clause{}, Jobs: []Cell{}, Edges: []string{}, Nodes: []NodeFailure{}}}
	j.books, err = source.Open(nil, results.Period{From: record.Created, To: results.Later(now, record.Created)})
	if err != nil {
		return Verdict{}, err
	}
	j.Clock = terms.readClock(j.books, record.Created)
	j.elapsed = results.Period{From: now, To: now}
	j.left = terms.Duration
	if j.Clock.Awaited == nil {
		j.Stage, j.elapsed = Running, results.Period{From: j.Clock.From, To: results.Later(j.Clock.From, results.Earlier(j.Clock.To, now))}
		j.left = j.Clock.To.Sub(j.elapsed.To)
		if j.left <= 0 {
			j.Stage = Finished
		}
		j.Progress = 1 - float64(j.left)/float64(max(j.Clock.Length(), 1))
	}
	j.books, err = source.Open(nil, j.elapsed)
	if err != nil {
		return Verdict{}, err
	}
	if terms.OnOutage == Extend {
		j.books.Stoppages = j.Clock.Stoppages
	}
	j.Figures = j.books.Report(nil)
	j.judgeAvailability()
	err = j.judgeJobs()
	j.conclude()
	return j.Verdict, err
}

func (j *judging) conclude() {
	if j.OnOutage != Count {
		clause := newClause(durationKind, "the trial", j.MaxDuration.Seconds(), units.Seconds, true)
		clause.Message = fmt.Sprintf("outages %sed it %d times", j.OnOutage, len(j.Clock.Stoppages))
		if j.Stage != Waiting && !j.Clock.Exhausted {
			clause.setFigure(j.Clock.To.Sub(j.Clock.Began).Seconds())
		} else if j.Clock.Exhausted {
			clause.Message = clause.Message + ", and it cannot be completed within max_duration"
			clause.Possible = false
		}
		clause.decide(j.Stage != Waiting, j.Clock.Exhausted)
		j.Clauses = append(j.Clauses, clause)
	}
	j.Status, j.Possible = results.Pass, true
	isLost := false
	for i := range j.Clauses {
		clause := &j.Clauses[i]
		if j.Stage == Finished {
			clause.Possible = clause.Status == results.Pass
			clause.Allowance = nil
		}
		j.Possible, isLost = j.Possible && clause.Possible, isLost || (clause.Status == results.Fail && !clause.Possible)
		if clause.Status.WorseThan(j.Status) {
			j.Status = clause.Status
		}
	}
	if j.Stage != Finished && !isLost {
		j.Status = results.Unknown
	}
}
