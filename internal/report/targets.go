package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/version"
	"hpcanary/results"
)

// TargetReport has a record for each login node, server and compute node, the worst first.
type TargetReport struct {
	results.Period
	Vantage  string         `json:"vantage"`
	Version  string         `json:"version"`
	Formulae string         `json:"formulae"`
	Targets  []TargetRecord `json:"targets"`
	Rules    config.Rules   `json:"-"`
}

// TargetKind is what a target is.
type TargetKind string

// A Server is any other target, such as a name server, a portal or a storage target.
const (
	LoginNode   TargetKind = "login"
	ComputeNode TargetKind = "compute"
	Server      TargetKind = "server"
)

// TargetRecord is one target's past. It is down while it is out of service, or fails any check.
type TargetRecord struct {
	Target  string     `json:"target"`
	Cluster string     `json:"cluster,omitempty"`
	Kind    TargetKind `json:"kind"`
	// Host is the name that a login node gives itself.
	Host         string       `json:"host,omitempty"`
	Availability health.Ratio `json:"availability"`
	Up           Millis       `json:"up_seconds"`
	Down         Millis       `json:"down_seconds"`
	Scheduled    Millis       `json:"scheduled_seconds"`
	Unknown      Millis       `json:"unknown_seconds"`
	Outages      int          `json:"outage_count"`
	// MeanRepair and LongestRepair are of the outages that were seen to end, each from its start.
	MeanRepair    *Millis `json:"mttr_seconds"`
	LongestRepair *Millis `json:"longest_repair_seconds"`
	Drains        int     `json:"drain_count"`
	// FailedChecks counts the rounds in which it failed, alone or with other nodes.
	FailedChecks  int           `json:"failed_checks"`
	JobsLost      int           `json:"jobs_lost"`
	NodeHoursLost float64       `json:"node_hours_lost"`
	History       []TargetEvent `json:"history"`
}

// EventKind is what happened to a target.
type EventKind string

// Only a drain and a failure are downtime. A shared failure is that of a pair or a set, in which the fault may be another node's.
const (
	DrainEvent   EventKind = "drain"
	FailureEvent EventKind = "failure"
	SharedEvent  EventKind = "shared_failure"
	WarningEvent EventKind = "warning"
	JobEvent     EventKind = "job_lost"
)

// TargetEvent is one entry of a target's history. Its period may reach beyond the report's.
type TargetEvent struct {
	Kind EventKind `json:"event"`
	results.Period
	// Check or Job says what it was seen in. Reason is a check's, or a state of the batch system's.
	Check   string `json:"check,omitempty"`
	Job     string `json:"job,omitempty"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// SharedBy is the pair or the set of nodes that had the fault, if the target was not alone in it.
	SharedBy string `json:"shared_by,omitempty"`
}

// ByTarget gives the records of the named targets, or of all.
func (h *History) ByTarget(names []string) (TargetReport, error) {
	zone := h.Rules.Zone()
	report := TargetReport{
		Period:   results.Period{From: h.period.From.In(zone), To: h.period.To.In(zone)},
		Vantage:  h.Vantage,
		Version:  version.String(),
		Formulae: describeFormulae(h.Rules),
		Targets:  []TargetRecord{},
		Rules:    h.Rules,
	}
	pasts, err := h.readTargets()
	if err != nil {
		return report, err
	}
	for _, past := range pasts {
		if len(names) == 0 || slices.ContainsFunc(names, past.IsNamed) {
			report.Targets = append(report.Targets, h.recordOf(past))
		}
	}
	slices.SortFunc(report.Targets, worstFirst)
	for _, name := range names {
		if !slices.ContainsFunc(report.Targets, func(record TargetRecord) bool { return record.IsNamed(name) }) {
			return report, fmt.Errorf("%w %s in this period; hpcanary report --by target lists them", ErrNoTarget, plaintext.Quote(name))
		}
	}
	return report, nil
}

// IsNamed also goes by the name that a login node gives itself.
func (r TargetRecord) IsNamed(name string) bool {
	return r.Target == name || (r.Host != "" && r.Host == name)
}

func worstFirst(a, b TargetRecord) int {
	return cmp.Or(
		cmp.Compare(b.Down, a.Down), b.JobsLost-a.JobsLost, b.FailedChecks-a.FailedChecks, len(b.History)-len(a.History),
		cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Kind, b.Kind), len(a.Target)-len(b.Target), cmp.Compare(a.Target, b.Target),
	)
}

// recordOf works out the figures. A target's scheduled time is that of the checks which have seen it.
func (h *History) recordOf(past *targetPast) TargetRecord {
	record := past.TargetRecord
	record.History = joinDrains(record.History)
	var down, scheduled []results.Period
	for _, event := range record.History {
		if event.Kind == DrainEvent {
			record.Drains++
		}
		if event.Kind == DrainEvent || event.Kind == FailureEvent {
			down = append(down, event.Period)
		}
	}
	for _, check := range past.checks {
		scheduled = append(scheduled, h.Scheduled(check)...)
	}
	runs := runsOf(results.Union(past.seen), results.Union(down))
	period := h.untilNow(h.period)
	timeline := health.NewTimeline(runs, results.Union(scheduled), period)
	tally := timeline.Tally(period)
	record.Availability = tally.Availability(h.Rules)
	record.Up = Millis(tally.Up())
	record.Down = Millis(tally[health.TimeDown])
	record.Scheduled = Millis(tally[health.TimeScheduled])
	record.Unknown = Millis(tally.Unknown())

	var repairs []Millis
	var all Millis
	for _, outage := range health.Outages(runs) {
		if timeline.Tally(results.Period{From: outage.FirstBad, To: outage.Until.Add(time.Millisecond)})[health.TimeDown] == 0 {
			continue
		}
		record.Outages++
		if !outage.FirstGood.IsZero() {
			repairs = append(repairs, Millis(outage.Until.Sub(outage.FirstBad).Milliseconds()))
			all += repairs[len(repairs)-1]
		}
	}
	if len(repairs) > 0 {
		record.MeanRepair = new(all / Millis(len(repairs)))
		record.LongestRepair = new(slices.Max(repairs))
	}
	return record
}

// runsOf lays the times in which a target was down over those in which it was seen. Both must be a Union.
func runsOf(seen, down []results.Period) (runs []health.Run) {
	add := func(period results.Period, status results.Status) {
		if period.Length() > 0 {
			finding := results.Finding{Status: status}
			runs = append(runs, health.Run{From: period.From, Last: period.From, Until: period.To, Finding: finding})
		}
	}
	for _, period := range down {
		add(period, results.Fail)
	}
	for _, rest := range seen {
		for _, gap := range down {
			if gap.Within(rest).Length() > 0 {
				add(results.Period{From: rest.From, To: gap.From}, results.Pass)
				rest.From = gap.To
			}
		}
		add(rest, results.Pass)
	}
	return health.InOrder(runs)
}

// joinDrains sorts a history, and makes one entry of the drains that touch. A drain is in each hour's page, and may have two sources.
func joinDrains(history []TargetEvent) []TargetEvent {
	slices.SortStableFunc(history, func(a, b TargetEvent) int {
		byWords := cmp.Compare(a.Check+a.Reason+a.Message, b.Check+b.Reason+b.Message)
		return cmp.Or(a.From.Compare(b.From), cmp.Compare(a.Kind, b.Kind), byWords)
	})
	joined := []TargetEvent{}
	var reasons []string
	last := -1
	for _, event := range history {
		if event.Kind != DrainEvent || last < 0 || event.From.After(joined[last].To) {
			if event.Kind == DrainEvent {
				last = len(joined)
				reasons = []string{event.Message}
			}
			joined = append(joined, event)
			continue
		}
		drain := &joined[last]
		drain.To = results.Later(drain.To, event.To)
		if event.Message != "" && !slices.Contains(reasons, event.Message) {
			reasons = append(reasons, event.Message)
			if drain.Message != "" {
				drain.Message += "; then "
			}
			drain.Message += event.Message
		}
	}
	return joined
}
