package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/version"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// Report is the figures of one vantage, or of several together, over a period.
type Report struct {
	results.Period
	Vantage string `json:"vantage"`
	// Vantages are those that have been joined, if any have.
	Vantages  []string     `json:"vantages,omitempty"`
	Version   string       `json:"version"`
	Formulae  string       `json:"formulae"`
	RulesFrom RulesFrom    `json:"rules_from"`
	Rules     config.Rules `json:"rules"`
	Services  []Line       `json:"services"`
	Checks    []Line       `json:"checks"`
	Cover     []CheckCover `json:"cover,omitempty"`
	UserJobs  *UserJobs    `json:"user_jobs,omitempty"`
	// Outcomes are those of the targets other than availability.
	Outcomes    []Outcome         `json:"bounds,omitempty"`
	Incidents   []health.Incident `json:"incidents"`
	Maintenance []Window          `json:"maintenance"`
	ClockSteps  []store.ClockStep `json:"clock_steps"`
	// Warnings are what a reader should know before trusting the figures.
	Warnings []string `json:"warnings"`
	// Clusters are those whose checks it covers. The JSON leaves them out, since an export may not name them all.
	Clusters []string `json:"-"`
}

// Lines are the services, and then the checks.
func (r Report) Lines() []Line { return slices.Concat(r.Services, r.Checks) }

// IsEmpty reports whether nothing was seen up or down, although some of the period was not scheduled.
func (r Report) IsEmpty() bool {
	return !slices.ContainsFunc(r.Lines(), func(line Line) bool { return line.Up+line.Down > 0 || line.Unknown == 0 })
}

// DownIn is how long an incident's own failures held within the period.
func (r Report) DownIn(incident health.Incident) (down Millis) {
	spans, _ := incident.Charges(r.Rules)
	for _, span := range spans {
		down += Millis(span.Within(r.Period).Length().Milliseconds())
	}
	return down
}

// Window is a maintenance window, with what the rules and the results make of it.
type Window struct {
	health.Window
	// Late means that it was declared after it began, and Counted that its time is scheduled.
	Late    bool `json:"late"`
	Counted bool `json:"counted"`
	// Overrun is the longest that any check stayed down past its end.
	Overrun Millis `json:"overrun_seconds"`
}

// Report gives the figures of the named checks and services, or of all, over the period for which the history was opened.
// Its lists are empty and not nil, so that JSON has lists.
func (h *History) Report(names []string) Report {
	zone := h.Rules.Zone()
	report := Report{
		Period:      results.Period{From: h.period.From.In(zone), To: h.period.To.In(zone)},
		Vantage:     h.VantageName(),
		Vantages:    h.Joined,
		Version:     version.String(),
		Formulae:    describeFormulae(h.Rules),
		Rules:       h.Rules,
		RulesFrom:   h.RulesFrom,
		Incidents:   h.During(h.period),
		Maintenance: []Window{},
		ClockSteps:  []store.ClockStep{},
	}
	report.Checks, report.Services = h.lines(names, report.Incidents)
	report.Cover = h.covers(report.Checks)
	covered := h.Checks
	if len(names) > 0 {
		covered = h.Rules.UnderlyingChecks(names)
	}
	report.Clusters = h.clustersOf(covered)
	report.UserJobs = h.userJobsOf(covered)
	report.Outcomes = h.outcomes(report.Lines())
	for i, incident := range report.Incidents {
		report.Incidents[i].Cost = h.costOf(incident, h.jobAccounts[h.Rules.Of(incident.Check).Cluster])
	}
	report.Warnings = append(h.warnings(report.Incidents), slices.Concat(h.jointWarnings(), h.JobWarnings(covered))...)
	for _, window := range h.overlay.Windows {
		if window.Actual().Within(h.period).Length() > 0 {
			report.Maintenance = append(report.Maintenance, h.JudgeWindow(window))
		}
	}
	for _, step := range h.overlay.Steps {
		if slices.Contains(h.Vantages(), step.Vantage) && h.period.Holds(step.At) {
			report.ClockSteps = append(report.ClockSteps, step)
		}
	}
	if h.Joined != nil { // each prober has stored them in another order
		slices.SortStableFunc(report.ClockSteps, func(a, b store.ClockStep) int { return a.At.Compare(b.At) })
	}
	return report
}

// lines makes the lines of the named checks and services, or of all.
func (h *History) lines(names []string, incidents []health.Incident) (checks, services []Line) {
	isWanted := func(name string) bool { return len(names) == 0 || slices.Contains(names, name) }
	touching := downIncidentsByCheck(incidents)
	byName := map[string]timelines{}
	checks = []Line{}
	for _, check := range h.checksBehind(names) {
		charges := h.charges(check, touching[check])
		byName[check] = h.checkTimelines(check, charges)
		if isWanted(check) {
			checks = append(checks, h.checkLine(check, byName[check], charges))
		}
	}
	services = []Line{}
	for _, service := range h.Rules.Services {
		byName[service.Name] = h.serviceTimelines(service, byName)
		if isWanted(service.Name) && h.hasMemberOf(service.Name) {
			services = append(services, h.serviceLine(service.Name, byName[service.Name]))
		}
	}
	return checks, services
}

// downIncidentsByCheck lists for each check its own incidents, and those that took it down. It leaves out the degraded ones.
func downIncidentsByCheck(incidents []health.Incident) map[string][]*health.Incident {
	touching := map[string][]*health.Incident{}
	for i := range incidents {
		incident := &incidents[i]
		if incident.Severity != health.Down {
			continue
		}
		touching[incident.Check] = append(touching[incident.Check], incident)
		for _, check := range incident.Blocked {
			touching[check] = append(touching[check], incident)
		}
	}
	return touching
}

// hasMemberOf reports whether any check that a service rests on is among the source's checks.
func (h *History) hasMemberOf(service string) bool {
	members := h.Rules.UnderlyingChecks([]string{service})
	return slices.ContainsFunc(members, func(check string) bool { return slices.Contains(h.Checks, check) })
}

func (h *History) warnings(incidents []health.Incident) []string {
	warnings := []string{}
	future := results.Period{From: results.Later(h.Now, h.period.From), To: h.period.To}
	countsTheFuture := false
	for _, check := range h.Checks {
		account := h.accounts[check]
		for _, day := range account.Damaged {
			const damaged = "some results of %s on %s are damaged, and count as unknown time"
			warnings = append(warnings, fmt.Sprintf(damaged, check, day.Format(time.DateOnly)))
		}
		countsTheFuture = countsTheFuture || len(health.During(account.Runs, future)) > 0
	}
	if countsTheFuture && h.period.To.After(h.Now) {
		warnings = append(warnings, "the period has not ended, and some of the time that is counted has yet to come")
	}
	for _, incident := range incidents {
		note, isNoted := incident.LatestNote()
		if !isNoted || incident.Severity != health.Down {
			continue
		}
		if end, isCut := h.noteCoversUntil(incident, note); isCut {
			const outgrown = "the note on %s does not cover its failures from %s, which came later and differ; add another if it should"
			warnings = append(warnings, fmt.Sprintf(outgrown, incident.ID, end.UTC().Format(time.RFC3339)))
		}
	}
	return warnings
}

// JudgeWindow says whether a window counts, and finds its overrun among the checks that the history has read.
func (h *History) JudgeWindow(window health.Window) Window {
	judged := Window{Window: window, Late: window.IsLate(), Counted: window.Counts(h.Rules.Notice.Duration())}
	actual := window.Actual()
	if actual.Length() == 0 {
		return judged
	}
	for check, runs := range h.charged() {
		if window.Covers(check) {
			judged.Overrun = max(judged.Overrun, h.overrun(check, runs, actual.To))
		}
	}
	return judged
}

// overrun is the downtime so far, after a window's end, of the check's outage that was under way then.
func (h *History) overrun(check string, runs []health.Run, end time.Time) Millis {
	for _, outage := range health.Outages(runs) {
		if outage.FirstBad.Before(end) && outage.Until.After(end) {
			after := h.untilNow(results.Period{From: end, To: outage.Until})
			return Millis(h.tallyOf(check, runs, after)[health.TimeDown])
		}
	}
	return 0
}

// untilNow cuts off the future of a period that is under way.
func (h *History) untilNow(period results.Period) results.Period {
	if period.Holds(h.Now) {
		period.To = h.Now
	}
	return period
}

func describeFormulae(rules config.Rules) string {
	whose := "The site's"
	if rules.IsARGO() {
		whose = "ARGO's"
	}
	known := formula{part: []string{"up"}, whole: []string{"up", "down"}}
	availability := known.with("scheduled", rules.Scheduled).with("unknown", rules.Unknown)
	reliability := known.with("unknown", rules.Unknown)
	return fmt.Sprintf("%s formulae: availability = %s; reliability = %s", whose, availability, reliability)
}

// formula names the times above and below the line of a ratio.
type formula struct{ part, whole []string }

func (f formula) with(name string, treatment config.Treatment) formula {
	if treatment == config.CountAsUp {
		f.part = slices.Concat(f.part, []string{name})
	}
	if treatment != config.CountAsExcluded {
		f.whole = slices.Concat(f.whole, []string{name})
	}
	return f
}

func (f formula) String() string {
	part := strings.Join(f.part, " + ")
	if len(f.part) > 1 {
		part = "(" + part + ")"
	}
	return part + " / (" + strings.Join(f.whole, " + ") + ")"
}

// SeenFrom names the vantage, or those that have been joined.
func (r Report) SeenFrom() string {
	if r.Vantages == nil {
		return r.Vantage
	}
	return strings.Join(r.Vantages, " and ")
}
