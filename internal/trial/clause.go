package trial

import (
	"hpcanary/config"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/report"
	"hpcanary/results"
)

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
	restartsKind      Kind = "restarts"
)

// Words is the kind as a report prints it.
func (k Kind) Words() string {
	switch k {
	case nodeHoursKind:
		return "node-hours"
	case longestOutageKind:
		return "longest outage"
	case unknownShareKind:
		return "unknown time"
	case jobSuccessKind:
		return "jobs"
	case peersKind:
		return "against peers"
	case Kind(config.MaxOutages):
		return "outages"
	case Kind(config.MinMTBF):
		return "time between failures"
	case Kind(config.MaxJobsLost):
		return "users' jobs lost"
	case Kind(config.MaxNodeHoursLost):
		return "node-hours lost"
	case Kind(config.MinUtilisation):
		return "utilisation"
	default:
		return string(k)
	}
}

// Clause is one term with its figure. A Status of unknown means that there is not enough evidence.
type Clause struct {
	Kind    Kind           `json:"kind"`
	Subject string         `json:"subject"`
	Status  results.Status `json:"status"`
	// Target, Figure and Margin are in base units. Margin is negative for a miss. Without evidence, it and Figure are null.
	Target float64  `json:"target"`
	Figure *float64 `json:"figure"`
	Margin *float64 `json:"margin"`
	// Unit is ratio, seconds, bytes, bytes_per_second or number.
	Unit string `json:"unit"`
	// AtMost means that the target is a ceiling.
	AtMost  bool   `json:"at_most"`
	Message string `json:"message"`
	// Possible means that it can still pass.
	Possible bool `json:"pass_possible"`
	// Allowance is how many more seconds of downtime it could take and still pass.
	Allowance *float64 `json:"allowance_seconds,omitempty"`
}

// plainNumber is a clause's Unit for a count. Any other is the name of its dimension.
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

// newClause returns one that has no evidence yet.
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

// ClauseOf gives a bound's outcome as a clause, whose kind is the bound's key.
func ClauseOf(outcome report.Outcome) Clause {
	figure := outcome.Bound.Figure
	clause := newClause(Kind(figure), outcome.Of, outcome.Limit, figure.Dimension(), figure.IsCeiling())
	clause.Status = outcome.Status
	clause.Message = outcome.Message
	if outcome.Figure != nil {
		clause.setFigure(*outcome.Figure)
	}
	return clause
}

func (c *Clause) setFigure(figure float64) {
	margin := figure - c.Target
	if c.AtMost {
		margin = c.Target - figure
	}
	c.Figure = &figure
	c.Margin = &margin
}

// raiseFigure sets the figure, unless the clause has one that is as high.
func (c *Clause) raiseFigure(figure float64) {
	if c.Figure == nil || figure > *c.Figure {
		c.setFigure(figure)
	}
}

// decide leaves the clause unknown if the evidence proves neither. A certain miss fails it, however little else is known.
func (c *Clause) decide(passes, fails bool) {
	if fails {
		c.Status = results.Fail
	} else if passes {
		c.Status = results.Pass
	}
}

// withdrawFailure is for a miss that the rest of the trial could still make up for.
func (c *Clause) withdrawFailure() {
	if c.Status == results.Fail {
		c.Status = results.Unknown
	}
}
