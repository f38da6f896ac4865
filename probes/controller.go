package probes

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"hpcanary/canary"
	"hpcanary/config"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/health/baseline"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/results"
)

// The phase and the values that every controller check may have, beside its dialect's gauges.
const (
	phaseResponse    = "response"
	valueCallRate    = "call_rate"
	valueTopUserRate = "top_user_rate"
)

func readController(check *config.Check) Probe {
	maxRate := yamlfile.Value(check.Section, "max_user_rate", yamlfile.Int(1, 1_000_000), 20)
	dialect, known := requireBatch(check)
	if known && !dialect.HasController {
		check.Section.Reject("", "the "+dialect.Name+" batch system has no controller to ask; remove this check")
	}
	var values []value
	for _, gauge := range dialect.Gauges {
		values = append(values, value{gauge.Name, gauge.Value})
	}
	if dialect.CountsCallers {
		values = append(values, value{valueCallRate, units.Count}, value{valueTopUserRate, units.Count})
	} else if known && check.Section.Has("max_user_rate") {
		check.Section.Reject("max_user_rate", "the "+dialect.Name+" batch system does not count its callers; "+
			"remove it, and set a limit on response")
	}
	ask := func(ctx context.Context, round Round, inquiry canary.Inquiry) Observation {
		earlier, latest, err := round.Canaries.Load(ctx, inquiry)
		if err != nil {
			return observed(results.Result{}, err)
		}
		return Observation{Result: judgeLoad(earlier, latest, float64(maxRate))}
	}
	return Probe{
		Subject:   "the batch controller",
		Tasks:     askController(check, ask),
		defaults:  defaults{every: time.Minute, timeout: 30 * time.Second},
		measures:  measures{phases: []string{phaseResponse}, values: values},
		tests:     partOf(check, results.PartController),
		watched:   []baseline.Measure{timeTaken(1)},
		OnCluster: true,
		Usage:     Usage{Calls: dialect.Costs.Load},
	}
}

// askController gives each round one task, which puts a question to the batch controller.
func askController(check *config.Check, ask func(context.Context, Round, canary.Inquiry) Observation) TaskFinder {
	return func(_ context.Context, round Round) ([]Task, error) {
		inquiry := canary.Inquiry{
			Origin:      round.Origin,
			Timeout:     check.Timeout,
			Interval:    round.Interval,
			Reservation: round.Reservation,
		}
		run := func(ctx context.Context) Observation {
			var waited time.Duration
			inquiry.OnWait = func(span time.Duration) { waited = max(waited, span) }
			seen := ask(ctx, round, inquiry)
			seen.Waited = waited
			return seen
		}
		return []Task{{SelfTimed: true, Run: run}}, nil
	}
}

// noteAge gives the time of an answer that the budget has made a round reuse.
func noteAge(at time.Time) (notes results.Notes) {
	if time.Since(at) > 15*time.Second {
		notes.Set(results.NoteAsOf, at.UTC().Format(time.RFC3339))
	}
	return notes
}

// judgeLoad warns if one user has made more than maxRate calls a second between the two samples.
func judgeLoad(earlier, latest canary.LoadSample, maxRate float64) results.Result {
	result := results.Result{
		Seconds: latest.ResponseSeconds,
		Values:  slices.Clone(latest.Gauges),
		Notes:   noteAge(latest.At),
		Finding: fault.Pass("it answered in " + units.Format(latest.ResponseSeconds, units.Seconds)),
	}
	result.Phases.Set(phaseResponse, latest.ResponseSeconds)
	if earlier.At.IsZero() {
		return result
	}
	total, callers := callRates(earlier, latest)
	result.Values.Set(valueCallRate, units.Measured(total))
	result.Values.Set(valueTopUserRate, 0)
	if len(callers) == 0 {
		return result
	}
	var heaviest []string
	for _, caller := range callers[:min(len(callers), 3)] {
		heaviest = append(heaviest, caller.Name+" "+units.Format(caller.Value, units.Count)+"/s")
	}
	top := callers[0]
	result.Values.Set(valueTopUserRate, units.Measured(top.Value))
	result.Notes.Set(results.NoteCallers, strings.Join(heaviest, ", "))
	if top.Value > maxRate {
		rate := units.Format(top.Value, units.Count)
		message := fmt.Sprintf("%s makes %s calls a second to the controller; %s", top.Name, rate, result.Message)
		result.Finding = fault.Warn(results.ReasonOverloaded, message)
	}
	return result
}

// callRates returns calls a second, in all and by user, the heaviest first. If any
// count has fallen, all were reset, and what they show now has come since.
// The batch system's own accounts are busy on any large machine, so they are
// charged only with the queries that no other user can have made.
func callRates(earlier, latest canary.LoadSample) (total float64, callers results.Measures) {
	before := countsOf(earlier.Callers)
	now := countsOf(latest.Callers)
	for user, calls := range before {
		if now[user] < calls {
			before = nil
			earlier.Queries = 0
			break
		}
	}
	seconds := latest.At.Sub(earlier.At).Seconds()
	unexplained := latest.Queries - earlier.Queries
	for _, caller := range latest.Callers {
		if !caller.System {
			unexplained -= caller.Calls - before[caller.User]
		}
	}
	for _, caller := range latest.Callers {
		calls := caller.Calls - before[caller.User]
		total += float64(calls) / seconds
		if caller.System {
			calls = min(calls, unexplained)
		}
		if calls > 0 {
			callers = append(callers, results.Entry[float64]{Name: caller.User, Value: float64(calls) / seconds})
		}
	}
	slices.SortStableFunc(callers, func(a, b results.Entry[float64]) int { return cmp.Compare(b.Value, a.Value) })
	return total, callers
}

func countsOf(callers []batch.Caller) map[string]int {
	counts := map[string]int{}
	for _, caller := range callers {
		counts[caller.User] = caller.Calls
	}
	return counts
}
