package report

import (
	"strconv"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// Millis is a length of time in milliseconds. JSON has it in seconds, without rounding.
type Millis int64

// MarshalJSON writes at most three decimals.
func (m Millis) MarshalJSON() ([]byte, error) { return []byte(m.Seconds()), nil }

// Seconds returns it as a decimal number of seconds.
func (m Millis) Seconds() string { return strconv.FormatFloat(float64(m)/1000, 'f', -1, 64) }

// Duration returns it as a time.Duration.
func (m Millis) Duration() time.Duration { return time.Duration(m) * time.Millisecond }

// Ratios are the figures by the rules. The best and worst are what they would be had all unknown time been up, or down.
type Ratios struct {
	Availability      health.Ratio `json:"availability"`
	AvailabilityBest  health.Ratio `json:"availability_best"`
	AvailabilityWorst health.Ratio `json:"availability_worst"`
	Reliability       health.Ratio `json:"reliability"`
	ReliabilityBest   health.Ratio `json:"reliability_best"`
	ReliabilityWorst  health.Ratio `json:"reliability_worst"`
	Coverage          health.Ratio `json:"coverage"`
	Target            *Target      `json:"target,omitempty"`
}

// Target says whether the availability reached its target. It is Certain if the unknown time could not have changed that.
type Target struct {
	AtLeast float64 `json:"at_least"`
	Met     bool    `json:"met"`
	Certain bool    `json:"certain"`
}

// Line is the figures of a check or a service. Its first four times add up to the period.
type Line struct {
	Check     string `json:"check,omitempty"`
	Service   string `json:"service,omitempty"`
	Up        Millis `json:"up_seconds"`
	Down      Millis `json:"down_seconds"`
	Scheduled Millis `json:"scheduled_seconds"`
	Unknown   Millis `json:"unknown_seconds"`
	// Disagreement is the time in which one prober failed while another passed. It and Vantages are only in a check's joint figures.
	Disagreement *Millis       `json:"disagreement_seconds,omitempty"`
	Vantages     []VantageLine `json:"vantages,omitempty"`
	// Busy and Degraded are parts of Up, and Blocked is part of Down.
	Busy     Millis `json:"busy_seconds"`
	Degraded Millis `json:"degraded_seconds"`
	Blocked  Millis `json:"blocked_seconds"`
	Ratios
	Adjusted Adjusted `json:"adjusted"`
	Outages  []Outage `json:"outages"`
	// MTBF is the time up, and MTTR the time down, divided by the number of outages. They are nil if there is none.
	MTBF      *Millis    `json:"mtbf_seconds"`
	MTTR      *Millis    `json:"mttr_seconds"`
	Longest   Millis     `json:"longest_outage_seconds"`
	NodeHours *NodeHours `json:"node_hours,omitempty"`
	Jobs      *Jobs      `json:"jobs,omitempty"`
	Latency   []Latency  `json:"latency,omitempty"`
	Timeouts  int64      `json:"timeouts"`

	// UserJobs are those of its cluster, if the check reads them. The JSON has them once, for the whole report.
	UserJobs *UserJobs `json:"-"`
	// Timeline has its excused time set apart. Unstopped is the same, but does not excuse the History's Stoppages.
	// Worst is Unstopped with all unknown time as down.
	Timeline, Unstopped, Worst health.Timeline  `json:"-"`
	Trend                      []store.DayTimes `json:"-"`
}

// Headline returns the raw and the adjusted figures that a target is held against. These are in node-hours, if the line has any.
func (l Line) Headline() (plain, adjusted Ratios) {
	if l.NodeHours != nil {
		return l.NodeHours.Ratios, l.NodeHours.Adjusted
	}
	return l.Ratios, l.Adjusted.Ratios
}

// Name is that of the check or the service.
func (l Line) Name() string { return l.Check + l.Service }

// Adjusted are the figures without the downtime that notes put on an excused party, and that nobody disputes.
type Adjusted struct {
	Excused  Millis `json:"excused_seconds"`
	Disputed Millis `json:"disputed_seconds"`
	Ratios
}

// Outage is one outage of a line. Down counts only its downtime within the report's period, and outside scheduled time.
type Outage struct {
	health.Outage
	Down     Millis         `json:"down_seconds"`
	Reason   results.Reason `json:"reason,omitempty"`
	Incident string         `json:"incident,omitempty"`
}

// NodeHours are the figures with each moment weighted by its nodes.
type NodeHours struct {
	Up        float64 `json:"up"`
	Down      float64 `json:"down"`
	Scheduled float64 `json:"scheduled"`
	Unknown   float64 `json:"unknown"`
	Ratios
	Adjusted Ratios `json:"adjusted"`
}

// Jobs counts a check's jobs. Success is the share that passed, of those that passed or failed.
type Jobs struct {
	health.JobCount
	Success health.Ratio `json:"success"`
}

// Latency is how long one phase took, or the whole.
type Latency struct {
	Measure string  `json:"measure"`
	Count   int64   `json:"count"`
	P50     float64 `json:"p50_seconds"`
	P95     float64 `json:"p95_seconds"`
	P99     float64 `json:"p99_seconds"`
	Max     float64 `json:"max_seconds"`
}
