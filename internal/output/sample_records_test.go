package output_test

import (
	"strings"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/output"
	"hpcanary/internal/report"
	"hpcanary/internal/store"
	"hpcanary/internal/trial"
	"hpcanary/results"
)

func millis(length time.Duration) report.Millis { return report.Millis(length.Milliseconds()) }

func rules() config.Rules {
	by := config.DefaultRules()
	by.Notice = config.Seconds(day.Seconds())
	by.Services = []config.Service{{Name: "hawk", Members: []string{"login", "batch"}}}
	return by
}

// endedOutage is one of a check that runs every minute.
func endedOutage(from time.Time, length time.Duration) health.Outage {
	end := from.Add(length)
	return health.Outage{LastGood: from.Add(-time.Minute), FirstBad: from, LastBad: end.Add(-time.Minute), FirstGood: end, Until: end}
}

func closedIncident() health.Incident {
	note := health.Note{Responsible: "outside", Why: "the campus network was cut", By: "ana", Written: ago(4 * day)}
	return health.Incident{
		ID:       "login-20270304-2330",
		Check:    "login",
		Severity: health.Down,
		Standing: health.Closed,
		Outage:   endedOutage(ago(4*day+15*time.Hour), 90*time.Minute),
		Finding:  fails(results.ReasonUnreachable, "connect", "no route to host"),
		Outages:  1,
		Notes:    []health.Note{note},
	}
}

func degradedIncident() health.Incident {
	return health.Incident{
		ID:       "login-20270309-1130",
		Check:    "login",
		Severity: health.Degraded,
		Standing: health.Open,
		Targets:  []string{"192.0.2.2"},
		Members:  []health.Member{{Check: "login", Target: "192.0.2.2", Status: results.Fail, Standing: health.Open}},
		Outage:   health.Outage{LastGood: ago(181 * time.Minute), FirstBad: ago(3 * time.Hour), LastBad: ago(time.Minute), Until: now},
		Finding:  fails(results.ReasonRefused, "connect", "connection refused"),
	}
}

func downIncident() health.Incident {
	note := health.Note{Responsible: "vendor", Why: "the filer hangs", By: "ben", Disputed: true, Written: ago(5 * time.Minute)}
	return health.Incident{
		ID:       "login-20270309-1405",
		Check:    "login",
		Severity: health.Down,
		Standing: health.Open,
		Outage:   health.Outage{LastGood: ago(26 * time.Minute), FirstBad: ago(25 * time.Minute), LastBad: ago(time.Minute), Until: now},
		Finding:  fails(results.ReasonTimeout, "auth", "no answer in 30s"),
		Outages:  3,
		Flapping: true,
		Blocked:  []string{"batch"},
		Notes:    []health.Note{note},
	}
}

func incidents() []health.Incident {
	return []health.Incident{closedIncident(), degradedIncident(), downIncident()}
}

func downDossier() report.Dossier {
	return report.Dossier{
		Incident: downIncident(),
		Down:     millis(21 * time.Minute),
		Failed:   []string{"login1", "login2"},
		Passed:   []string{"login3"},
		Error:    "login1: no answer in 30s",
		Working:  []string{"dns"},
		Failing: []report.OtherFailure{
			{Check: "home", Reason: results.ReasonHung, Since: ago(27 * time.Minute)},
			{Check: "scratch", Reason: results.ReasonSlow, Since: ago(20 * time.Minute), Degraded: true},
		},
		Clues:   []report.Clue{{Text: "All that failed have the kernel 5.14.0-427, and none that passed has."}},
		Command: "hpcanary probe login --nodes 'login[1-2],a-name-that-makes-this-line-too-long-for-the-screen'",
	}
}

func degradedDossier() report.Dossier {
	return report.Dossier{
		Incident: degradedIncident(),
		Failed:   []string{"192.0.2.2"},
		Error:    "192.0.2.2: connection refused",
		Command:  "hpcanary probe login",
	}
}

func windowOf(id string, from time.Time, length, notice time.Duration) report.Window {
	period := results.Period{From: from, To: from.Add(length)}
	window := health.Window{ID: id, Period: period, Declared: from.Add(-notice), By: "ana"}
	return report.Window{Window: window, Late: notice < 0, Counted: notice >= day}
}

func windowInForce() report.Window {
	window := windowOf("m3", ago(time.Hour), 3*time.Hour, -10*time.Minute)
	window.Checks = []string{"portal.web"}
	window.Why = "a new certificate"
	return window
}

func windows() []report.Window {
	overran := windowOf("m1", ago(6*day), 4*time.Hour, 7*day)
	overran.Why = "new firmware"
	overran.Overrun = millis(20 * time.Minute)
	endedEarly := windowOf("m2", ago(2*day), 2*time.Hour, 0)
	endedEarly.Ended = endedEarly.From.Add(time.Hour)
	planned := windowOf("m4", now.Add(7*day), 8*time.Hour, 8*day)
	calledOff := windowOf("m5", now.Add(9*day), time.Hour, 10*day)
	calledOff.Ended = ago(time.Hour)
	return []report.Window{overran, endedEarly, windowInForce(), planned, calledOff}
}

func ratiosOf(up, down, scheduled, unknown report.Millis) report.Ratios {
	ratio := func(part, whole report.Millis) health.Ratio {
		return health.Ratio{Part: int64(part), Whole: int64(whole)}
	}
	all := up + down + scheduled + unknown
	return report.Ratios{
		Availability:      ratio(up, all-unknown),
		AvailabilityWorst: ratio(up, all),
		AvailabilityBest:  ratio(up+unknown, all),
		Reliability:       ratio(up, up+down),
		ReliabilityWorst:  ratio(up, all-scheduled),
		ReliabilityBest:   ratio(up+unknown, all-scheduled),
		Coverage:          ratio(all-unknown, all),
	}
}

// weekLine has four hours of maintenance, and the two outages of the incidents. The first is excused, and the second disputed.
func weekLine() report.Line {
	excused := millis(90 * time.Minute)
	disputed := millis(25 * time.Minute)
	line := report.Line{Down: excused + disputed, Scheduled: millis(4 * time.Hour), Unknown: millis(10 * time.Minute), Longest: excused}
	line.Up = millis(7*day) - line.Down - line.Scheduled - line.Unknown
	line.Ratios = ratiosOf(line.Up, line.Down, line.Scheduled, line.Unknown)
	line.Adjusted = report.Adjusted{Excused: excused, Disputed: disputed, Ratios: ratiosOf(line.Up, disputed, line.Scheduled, line.Unknown)}
	line.Outages = []report.Outage{
		{Outage: closedIncident().Outage, Down: excused, Reason: results.ReasonUnreachable},
		{Outage: downIncident().Outage, Down: disputed, Reason: results.ReasonTimeout},
	}
	line.MTBF = new(line.Up / 2)
	line.MTTR = new(line.Down / 2)
	return line
}

func weekReport() report.Report {
	hawk := weekLine()
	hawk.Service = "hawk"
	hawk.Target = &report.Target{AtLeast: 0.97, Certain: true}
	hawk.Adjusted.Target = &report.Target{AtLeast: 0.97, Met: true, Certain: true}

	login := weekLine()
	login.Check = "login"
	login.Degraded = millis(155 * time.Minute)
	login.Timeouts = 21
	login.Latency = []report.Latency{
		{Measure: health.WholeTime, Count: 9715, P50: 0.31, P95: 0.52, P99: 1.4, Max: 12},
		{Measure: "auth", Count: 9715, P50: 0.12, P95: 0.2, P99: 1.1, Max: 11},
	}

	batch := weekLine()
	batch.Check = "batch"
	batch.Busy = millis(9 * time.Hour)
	batch.Blocked = batch.Down
	batch.Jobs = &report.Jobs{JobCount: health.JobCount{Passed: 640, Failed: 2, Undecided: 5}, Success: health.Ratio{Part: 640, Whole: 642}}
	batch.NodeHours = &report.NodeHours{Up: 20700, Down: 270.5, Scheduled: 512, Unknown: 21.5, Ratios: ratiosOf(207000, 2705, 5120, 215)}
	batch.NodeHours.Adjusted = ratiosOf(207000, 785, 5120, 215)
	batch.Latency = []report.Latency{
		{Measure: health.WholeTime, Count: 640, P50: 14, P95: 610, P99: 1900, Max: 5400},
		{Measure: "queue", Count: 640, P50: 12, P95: 608, P99: 1898, Max: 5398},
	}

	return report.Report{
		Period:      results.Period{From: ago(7 * day), To: now},
		Vantage:     "outside",
		Version:     "1.2.3",
		Formulae:    "ARGO's formulae",
		RulesFrom:   report.FromConfig,
		Rules:       rules(),
		Services:    []report.Line{hawk},
		Checks:      []report.Line{login, batch},
		Incidents:   incidents(),
		Maintenance: windows()[:1],
		ClockSteps:  []store.ClockStep{{At: ago(3 * day), Seconds: -90}},
		Warnings:    []string{"the rules changed during the period"},
	}
}

func trialPlan() output.TrialPlan {
	terms := &trial.Terms{
		Name:        "hawk-acceptance",
		Duration:    7 * day,
		MaxDuration: 10 * day,
		MaxNodes:    64,
		Workload:    []trial.Workload{{Check: "batch", Nodes: 1}, {Check: "batch", Nodes: 64, For: time.Hour}},
	}
	return output.NewTrialPlan(terms, []string{"login", "batch"})
}

func trialRecord() store.Trial {
	first := store.Revision{
		At:           ago(8 * day),
		Terms:        "name: hawk-acceptance\nduration: 7d\n",
		TermsDigest:  strings.Repeat("a1", 32),
		ConfigDigest: strings.Repeat("b2", 32),
		Version:      "1.2.3",
		Rules:        rules(),
		Checks:       []store.FrozenCheck{{Check: "login", Tests: "ssh to hawk", Digest: "c3c3c3c3"}},
	}
	second := first
	second.At = ago(6 * day)
	second.ConfigDigest = strings.Repeat("d4", 32)
	second.Changes = []string{"the check login has changed", "the check batch is new"}
	return store.Trial{Name: "hawk-acceptance", Vantage: "outside", Revisions: []store.Revision{first, second}}
}

func clauseOf(kind trial.Kind, subject, unit string, target, figure float64) trial.Clause {
	clause := trial.Clause{Kind: kind, Subject: subject, Unit: unit, Target: target, Figure: &figure, Status: results.Pass, Possible: true}
	clause.AtMost = kind == "ceiling" || kind == "longest_outage"
	clause.Margin = new(figure - target)
	if clause.AtMost {
		clause.Margin = new(target - figure)
	}
	if *clause.Margin < 0 {
		clause.Status = results.Fail
	}
	return clause
}

func runningTrial() trial.Verdict {
	availability := clauseOf("availability", "hawk", "ratio", 0.97, 0.9812345678)
	availability.Allowance = new(5400.0)
	availability.Message = "2 outages"
	latency := clauseOf("ceiling", "login seconds", "seconds", 30, 12.3456)
	latency.Message = "9715 runs"
	rate := trial.Clause{Kind: "floor", Subject: "scratch write_rate", Unit: "bytes_per_second", Target: 1e9, Possible: true}
	rate.Status = results.Unknown
	rate.Message = "0 runs, and 10 are needed"
	return trial.Verdict{
		Status:   results.Unknown,
		Stage:    trial.Running,
		AsOf:     now,
		Progress: 0.75,
		Possible: true,
		Clock:    trial.Clock{Period: results.Period{From: ago(126 * time.Hour), To: now.Add(42 * time.Hour)}},
		Clauses:  []trial.Clause{availability, latency, rate},
		Trial:    trialRecord(),
		Figures:  weekReport(),
	}
}

func failedTrial() trial.Verdict {
	verdict := runningTrial()
	verdict.Status = results.Fail
	verdict.Stage = trial.Finished
	verdict.Clock.Began = ago(8 * day)
	verdict.Clock.Stoppages = []results.Period{{From: ago(7*day + 5*time.Hour), To: ago(7 * day)}}
	verdict.Clauses[0].Allowance = nil
	verdict.Clauses = append(verdict.Clauses,
		clauseOf("longest_outage", "hawk", "seconds", 3600, 5400),
		clauseOf("floor", "hpl gflops", "number", 1500, 1523.456789),
	)
	verdict.Jobs = []trial.ShapeCount{
		{Check: "batch", Nodes: 1, Seconds: 60, Status: results.Pass, JobCount: health.JobCount{Passed: 200}, Excused: 2},
		{Check: "batch", Nodes: 64, Seconds: 60, Status: results.Unknown, JobCount: health.JobCount{Passed: 2, Undecided: 1}},
		{Check: "batch", Nodes: 64, Seconds: 3600, Status: results.Fail, JobCount: health.JobCount{Passed: 1, Failed: 9}},
		{Check: "hpl", Nodes: 2, Status: results.Pass, JobCount: health.JobCount{Passed: 12}},
	}
	verdict.Thresholds = []string{"batch: jobs pass up to 1m, and die at 1h"}
	reasons := []results.Reason{results.ReasonNodeFail, results.ReasonLost}
	verdict.Nodes = []trial.NodeFailure{{Node: "c042", Failures: 9, Passes: 3, Reasons: reasons, Last: ago(day), Message: "it rebooted"}}
	verdict.Figures.Services = nil
	verdict.Figures.Checks = verdict.Figures.Checks[:1]
	verdict.Figures.Incidents = nil
	return verdict
}
