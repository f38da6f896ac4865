package report

import (
	"cmp"
	"slices"
	"strings"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// VantageLine is one prober's own figures, beside the joint ones.
type VantageLine struct {
	Vantage      string       `json:"vantage"`
	Availability health.Ratio `json:"availability"`
	Up           Millis       `json:"up_seconds"`
	Down         Millis       `json:"down_seconds"`
	Unknown      Millis       `json:"unknown_seconds"`
	// Overruled is the part of Down in which another prober passed.
	Overruled Millis `json:"disagreement_seconds"`
}

// Vantages are those whose results the source reads.
func (s Source) Vantages() []string {
	if s.Joined == nil {
		return []string{s.Vantage}
	}
	return s.Joined
}

// VantageName is what a report calls whoever has seen it.
func (s Source) VantageName() string {
	if s.Joined == nil {
		return s.Vantage
	}
	return config.AllVantages
}

// annotators are the vantages whose windows and notes count. In a trial, no other side can excuse anything.
func (s Source) annotators() []string {
	if s.RulesFrom == FromTerms {
		return []string{s.Vantage}
	}
	return s.Vantages()
}

// windowsIn gives the source's windows. Joint ones are named and ordered alike on every prober.
func (s Source) windowsIn(overlay store.Overlay) []health.Window {
	windows := overlay.WindowsOf(s.annotators()...)
	if s.Joined == nil {
		return windows
	}
	for i := range windows {
		windows[i].Vantage = cmp.Or(windows[i].Vantage, s.Vantage)
	}
	slices.SortStableFunc(windows, func(a, b health.Window) int { return cmp.Or(a.From.Compare(b.From), strings.Compare(a.ID, b.ID)) })
	return windows
}

// join makes the accounts of the joined vantages into one. That has no timings, since a peer sends no target's result.
func (h *History) join(accounts map[string]map[string]store.Account, checks []string) {
	h.byVantage = health.RunsByVantage{}
	h.alone = map[string]*History{}
	for vantage, ofChecks := range accounts {
		h.byVantage[vantage] = map[string][]health.Run{}
		for check, account := range ofChecks {
			h.byVantage[vantage][check] = account.Runs
		}
	}
	h.Joint = health.Join(h.byVantage, checks, h.Rules, h.Now)
	for _, check := range checks {
		joint := store.Account{Runs: h.Joint.Runs[check]}
		for _, vantage := range h.Joined {
			joint.Jobs = append(joint.Jobs, accounts[vantage][check].Jobs...)
			joint.Damaged = append(joint.Damaged, accounts[vantage][check].Damaged...)
		}
		slices.SortStableFunc(joint.Jobs, func(a, b health.JobSummary) int { return a.At.Compare(b.At) })
		h.accounts[check] = joint
	}
}

// RunsAt gives one of the Vantages' own runs, by check.
func (h *History) RunsAt(vantage string) map[string][]health.Run {
	if h.Joined == nil {
		return h.Record.Runs
	}
	return h.byVantage[vantage]
}

// witnessOf names a vantage that saw the incident. It prefers the source's own, which has its targets' results.
func (h *History) witnessOf(incident health.Incident) string {
	isFault := func(run health.Run) bool { return run.Status == results.Fail || run.IsDegraded() }
	for _, vantage := range slices.Concat([]string{h.Vantage}, h.Joined) {
		if slices.ContainsFunc(health.During(h.RunsAt(vantage)[incident.Check], incident.Period()), isFault) {
			return vantage
		}
	}
	return h.Vantage
}

// addVantages puts each vantage's own figures, and the time of their disagreement, on a check's line.
func (h *History) addVantages(line *Line) {
	if h.Joined == nil {
		return
	}
	lengthOf := func(vantage string) (total Millis) {
		var periods []results.Period
		for _, found := range h.Joint.Disagreements[line.Check] {
			if found.Severity == health.Down && (vantage == "" || found.Vantage == vantage) {
				periods = append(periods, found.Period)
			}
		}
		for _, period := range results.Union(periods) {
			total += Millis(period.Within(h.untilNow(h.period)).Length().Milliseconds())
		}
		return total
	}
	line.Disagreement = new(lengthOf(""))
	for _, vantage := range h.Joined {
		tally := h.tallyOf(line.Check, h.aloneAt(vantage).Runs(line.Check), h.period)
		line.Vantages = append(line.Vantages, VantageLine{
			Vantage:      vantage,
			Availability: tally.Availability(h.Rules),
			Up:           Millis(tally.Up()),
			Down:         Millis(tally[health.TimeDown]),
			Unknown:      Millis(tally.Unknown()),
			Overruled:    lengthOf(vantage),
		})
	}
}

// aloneAt is one joined vantage's history by itself, in which its own outages block its own checks.
func (h *History) aloneAt(vantage string) *History {
	if h.alone[vantage] == nil {
		source := h.Source
		source.Vantage, source.Joined = vantage, nil
		h.alone[vantage] = source.Over(h.byVantage, h.overlay)
	}
	return h.alone[vantage]
}

// jointWarnings name the vantages that have nothing to say of the period.
func (h *History) jointWarnings() (warnings []string) {
	for _, vantage := range h.Joined {
		hasRuns := func(check string) bool { return len(health.During(h.byVantage[vantage][check], h.period)) > 0 }
		if !slices.ContainsFunc(h.Checks, hasRuns) {
			warnings = append(warnings, "there is no result of this period from "+vantage)
		}
	}
	return warnings
}
