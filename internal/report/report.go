package report

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/version"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// Report is the figures of one vantage over a period.
type Report struct {
	results.Period
	Vantage     string            `json:"vantage"`
	Version     string            `json:"version"`
	Formulae    string            `json:"formulae"`
	RulesFrom   RulesFrom         `json:"rules_from"`
	Rules       config.Rules      `json:"rules"`
	Services    []Line            `json:"services"`
	Checks      []Line            `json:"checks"`
	Incidents   []health.Incident `json:"incidents"`
	Maintenance []Window          `json:"maintenance"`
	ClockSteps  []store.ClockStep `json:"clock_steps"`
	// Warnings are what a reader should know before trusting the figures.
	Warnings []string `json:"warnings"`
}

// Lines are the services, and then the checks.
func (r Report) Lines() []Line { return slices.Concat(r.Services, r.Checks) }

// Millis is written to JSON as seconds, without rounding.
type Millis int64

// MarshalJSON writes at most three decimals.
func (m Millis) MarshalJSON() ([]byte, error) { return []byte(m.Seconds()), nil }

// Seconds is the decimal number.
func (m Millis) Seconds() string { return strconv.FormatFloat(float64(m)/1000, 'f', -1, 64) }

// Duration is for printing.
func (m Millis) Duration() time.Duration { return time.Duration(m) * time.Millisecond }

// Ratios are the figures by the rules, and what they would be had all unknown time been up, or down.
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

// Target is Certain if the unknown time could not turn it.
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
	// Busy and Degraded are parts of Up, and Blocked is part of Down.
	Busy     Millis `json:"busy_seconds"`
	Degraded Millis `json:"degraded_seconds"`
	Blocked  Millis `json:"blocked_seconds"`
	Ratios
	Adjusted Adjusted `json:"adjusted"`
	Outages  []Outage `json:"outages"`
	// MTBF is the time up, and MTTR the time down, for each outage.
	MTBF      *Millis    `json:"mtbf_seconds"`
	MTTR      *Millis    `json:"mttr_seconds"`
	Longest   Millis     `json:"longest_outage_seconds"`
	NodeHours *NodeHours `json:"node_hours,omitempty"`
	Jobs      *Jobs      `json:"jobs,omitempty"`
	Latency   []Latency  `json:"latency,omitempty"`
	Timeouts  int64      `json:"timeouts"`

	// Timeline has its excused time set apart. Unstopped is without the Stoppages, and Worst is that with all unknown time as down.
	Timeline, Unstopped, Worst health.Timeline  `json:"-"`
	Trend                      []store.DayTimes `json:"-"`
}

// Headline gives the raw and the adjusted figures that a target is held against: those in node-hours, if it has any.
func (l Line) Headline() (plain, adjusted Ratios) {
	if l.NodeHours != nil {
		return l.NodeHours.Ratios, l.NodeHours.Adjusted
	}
	return l.Ratios, l.Adjusted.Ratios
}

// Name is the check's or the service's.
func (l Line) Name() string { return l.Check + l.Service }

// Adjusted leaves out the downtime that notes put on an excused party, and nobody disputes.
type Adjusted struct {
	Excused  Millis `json:"excused_seconds"`
	Disputed Millis `json:"disputed_seconds"`
	Ratios
}

// Outage has its Down time within the period, and outside scheduled time.
type Outage struct {
	health.Outage
	Down     Millis         `json:"down_seconds"`
	Reason   results.Reason `json:"reason,omitempty"`
	Incident string         `json:"incident,omitempty"`
}

// NodeHours weighs each moment by how many nodes it had.
type NodeHours struct {
	Up        float64 `json:"up"`
	Down      float64 `json:"down"`
	Scheduled float64 `json:"scheduled"`
	Unknown   float64 `json:"unknown"`
	Ratios
	Adjusted Ratios `json:"adjusted"`
}

// Jobs has its Success among those that were decided.
type Jobs struct {
	health.JobCount
	Success health.Ratio `json:"success"`
}

// Latency is of a phase or of the whole.
type Latency struct {
	Measure string  `json:"measure"`
	Count   int64   `json:"count"`
	P50     float64 `json:"p50_seconds"`
	P95     float64 `json:"p95_seconds"`
	P99     float64 `json:"p99_seconds"`
	Max     float64 `json:"max_seconds"`
}

// Window is maintenance, with what the rules and the results make of it.
type Window struct {
	health.Window
	// Late means that it was declared after it began, and Counted that its time is scheduled.
	Late    bool `json:"late"`
	Counted bool `json:"counted"`
	// Overrun is the longest that a check stayed down past its end.
	Overrun Millis `json:"overrun_seconds"`
}

// Report covers the named checks and services, or all.
func (b *History) Report(names []string) Report {
	zone := b.Rules.Zone()
	report := Report{
		Period: results.Period{From: b.period.From.In(zone), To: b.period.To.In(zone)}, Vantage: b.Vantage, Version: version.String(),
		Formulae: formulae(b.Rules), Rules: b.Rules, RulesFrom: b.RulesFrom, Incidents: b.During(b.period),
		Services: []Line{}, Checks: []Line{}, Maintenance: []Window{}, ClockSteps: []store.ClockStep{},
	}
	isWanted := func(name string) bool { return len(names) == 0 || slices.Contains(names, name) }
	all := map[string]views{}
	touching := map[string][]*health.Incident{}
	for i := range report.Incidents {
		incident := &report.Incidents[i]
		if incident.Severity != health.Down {
			continue
		}
		touching[incident.Check] = append(touching[incident.Check], incident)
		for _, check := range incident.Blocked {
			touching[check] = append(touching[check], incident)
		}
	}
	for _, check := range b.restOn(names) {
		line, seen := b.checkLine(check, touching[check])
		all[check] = seen
		if isWanted(check) {
			report.Checks = append(report.Checks, line)
		}
	}
	for _, service := range b.Rules.Services {
		all[service.Name] = b.combine(service, all)
		if isWanted(service.Name) && b.hasRead(service.Name) {
			report.Services = append(report.Services, b.serviceLine(service.Name, all[service.Name]))
		}
	}
	report.Warnings = b.warnings(report.Incidents)
	for _, window := range b.overlay.Windows {
		if window.Actual().Within(b.period).Length() > 0 {
			report.Maintenance = append(report.Maintenance, b.Judge(window))
		}
	}
	for _, step := range b.overlay.Steps {
		if step.Vantage == b.Vantage && b.period.Holds(step.At) {
			report.ClockSteps = append(report.ClockSteps, step)
		}
	}
	return report
}

func (b *History) warnings(incidents []health.Incident) []string {
	warnings, isAhead := []string{}, false
	for _, check := range b.Checks {
		for _, day := range b.accounts[check].Damaged {
			warnings = append(warnings, "some results of "+check+" on "+day.Format(time.DateOnly)+" are damaged, and count as unknown time")
		}
		isAhead = isAhead || len(health.During(b.accounts[check].Runs, results.Period{From: results.Later(b.Now, b.period.From), To: b.period.To})) > 0
	}
	if isAhead && b.period.To.After(b.Now) {
		warnings = append(warnings, "the period has not ended, and some of the time that is counted has yet to come")
	}
	for _, incident := range incidents {
		if ruling, noted := incident.Ruling(); noted && incident.Severity == health.Down {
			if end, isCut := b.rulingEnds(incident, ruling); isCut {
				warnings = append(warnings, "the note on "+incident.ID+" does not cover its failures from "+end.UTC().Format(time.RFC3339)+", which came later and differ; add another if it should")
			}
		}
	}
	return warnings
}

// hasRead is false for a service of which no member is among the source's checks.
func (b *History) hasRead(service string) bool {
	return slices.ContainsFunc(b.Rules.RestOn([]string{service}), func(check string) bool { return slices.Contains(b.Checks, check) })
}

// Judge finds an overrun in the checks that have been read.
func (b *History) Judge(window health.Window) Window {
	judged := Window{Window: window, Late: window.IsLate(), Counted: window.Counts(b.Rules.Notice.Duration())}
	end := window.Actual().To
	for check, runs := range b.charged() {
		if !window.Covers(check) || window.Actual().Length() == 0 {
			continue
		}
		for _, outage := range health.Outages(runs) {
			if outage.FirstBad.Before(end) && outage.Until.After(end) {
				after := results.Period{From: end, To: outage.Until}
				if after.Holds(b.Now) {
					after.To = b.Now
				}
				judged.Overrun = max(judged.Overrun, Millis(health.NewTimeline(runs, b.Scheduled(check), after).Tally(after)[health.TimeDown]))
			}
		}
	}
	return judged
}

func formulae(by config.Rules) string {
	formula := func(times ...string) string {
		part := []string{"up"}
		whole := []string{"up", "down"}
		for _, name := range times {
			treatment := map[string]config.Treatment{"scheduled": by.Scheduled, "unknown": by.Unknown}[name]
			if treatment == config.CountAsUp {
				part = append(part, name)
			}
			if treatment != config.CountAsExcluded {
				whole = append(whole, name)
			}
		}
		if len(part) > 1 {
			return "(" + strings.Join(part, " + ") + ") / (" + strings.Join(whole, " + ") + ")"
		}
		return "up / (" + strings.Join(whole, " + ") + ")"
	}
	name := "The site's"
	if by.IsARGO() {
		name = "ARGO's"
	}
	return name + " formulae: availability = " + formula("scheduled", "unknown") + "; reliability = " + formula("unknown")
}
