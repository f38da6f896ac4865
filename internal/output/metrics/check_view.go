package metrics

import (
	"hpcanary/internal/health"
	"hpcanary/internal/output"
	"hpcanary/internal/status"
	"hpcanary/probes"
	"hpcanary/results"
)

// checkView is one check's part of a status.View. It decides which results get series, for Prometheus and Graphite alike.
type checkView struct {
	*probes.Check
	state *health.State
	alarm health.Alarm
	cover *results.Cover
}

func checkViews(view status.View) []checkView {
	checks := make([]checkView, len(view.Plan.Checks))
	for i, check := range view.Plan.Checks {
		checks[i] = checkView{Check: check, state: &view.States[i], alarm: view.Alarms[check.Name]}
		if check.Cover > 0 {
			checks[i].cover = view.CoverOf(check.Name)
		}
	}
	return checks
}

func (c *checkView) hasVerdict() bool { return !c.state.Verdict.Start.IsZero() }

func (c *checkView) nagiosCode() float64 {
	urgency := health.Urgency(c.state.Verdict.Finding)
	return float64(output.PluginCode(urgency))
}

// targetsWithSeries iterates over the targets that have series of their own.
// A job's nodes never have any: there are thousands, and each round brings others.
func (c *checkView) targetsWithSeries(yield func(*results.Result) bool) {
	if c.InJob {
		return
	}
	for i := range c.state.Targets {
		if !yield(&c.state.Targets[i]) {
			return
		}
	}
}

// measuredResults iterates over the verdict and the targets, where their measurements are current.
// Two made-up targets, min and max, stand for all of a job's nodes.
func (c *checkView) measuredResults(yield func(*results.Result) bool) {
	if !c.hasVerdict() || c.state.Verdict.Reason == results.ReasonStale {
		return
	}
	if !yield(&c.state.Verdict) {
		return
	}
	for target := range c.targetsWithSeries {
		if target.Reason == results.ReasonStale {
			continue
		}
		if !yield(target) {
			return
		}
	}
	if !c.InJob {
		return
	}
	low, high, anyMeasured := output.MeasureExtremes(c.state.Targets)
	if !anyMeasured {
		return
	}
	if yield(&low) {
		yield(&high)
	}
}
