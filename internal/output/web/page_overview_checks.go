package web

import (
	"html"
	"slices"
	"strings"

	"hpcanary/internal/health"
	"hpcanary/internal/output"
	"hpcanary/internal/status"
	"hpcanary/probes"
	"hpcanary/results"
)

// checkFilter is what a visitor has asked of the overview's list of checks.
type checkFilter struct {
	// find has words, all of which a check must have. Skip is how many of those checks lie before the part that is shown.
	find string
	skip int
}

// checkRow shows a check on the overview, or a service on the public page.
type checkRow struct {
	badge
	Name, Detail, Age string
	// Since says when it began not to pass.
	Since         string
	InMaintenance bool
	availabilityChart
}

// statesMatching gives the states of the checks that have all the words, the worst first.
func statesMatching(view status.View, find string) (states []health.State) {
	words := strings.Fields(strings.ToLower(find))
	for i, check := range view.Plan.Checks {
		if len(words) == 0 || hasAll(searchedText(check, view.States[i]), words) {
			states = append(states, view.States[i])
		}
	}
	slices.SortStableFunc(states, func(a, b health.State) int { return worseFirst(a.Verdict.Finding, b.Verdict.Finding) })
	return states
}

// searchedText has what a check can be found by, in lower case.
func searchedText(check *probes.Check, state health.State) string {
	verdict := state.Verdict
	texts := []string{check.Name, check.Kind, check.Subject, classOf(verdict.Finding), string(verdict.Reason)}
	if check.Cluster != nil {
		texts = append(texts, check.Cluster.Name)
	}
	texts = append(texts, state.Suspects()...)
	for _, target := range state.Targets {
		texts = append(texts, target.Target)
	}
	return strings.ToLower(strings.Join(texts, " "))
}

func hasAll(text string, words []string) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}

// checkRowsOf makes rows for the first of the states, until they fill a page. Rows with a troubled past fill it sooner.
func checkRowsOf(view status.View, states []health.State) (rows []checkRow) {
	const mostBytes = 280_000
	bytes := 0
	for _, state := range states {
		row := checkRowOf(view, state)
		bytes += row.roughBytes()
		if bytes > mostBytes && len(rows) > 0 {
			break
		}
		rows = append(rows, row)
	}
	return rows
}

// roughBytes is about how long the row is in HTML.
func (r checkRow) roughBytes() int {
	const perRow, perBar, perPart = 700, 22, 72
	bytes := perRow + 3*len(r.Name) + 2*len(html.EscapeString(r.Detail))
	for _, bar := range r.Bars {
		bytes += perBar + len(bar.Title) + perPart*len(bar.Parts)
		if bar.HasDown {
			bytes += perPart
		}
	}
	return bytes
}

func checkRowOf(view status.View, state health.State) checkRow {
	verdict := state.Verdict
	name := verdict.Check
	timeline := view.Timeline(view.TopicOf(name), view.LastDays(daysShown))
	detail := output.StateInBrief(state)
	if output.NeedsExplanation(verdict) || health.IsOngoing(verdict) {
		detail = output.DescribeFinding(verdict.Finding)
	}
	return checkRow{
		badge:             badgeOf(verdict.Finding),
		Name:              name,
		Detail:            inBrief(detail),
		Age:               ago(verdict.Start, view.Now),
		Since:             describeTroubleSince(view, verdict),
		InMaintenance:     view.Alarms[name].Muted,
		availabilityChart: dailyChartOf(view, name, timeline),
	}
}

// describeTroubleSince is empty for a check that passes, and for one whose scheduled rounds have yet to see what the verdict says.
func describeTroubleSince(view status.View, verdict results.Result) string {
	urgency := health.Urgency(verdict.Finding)
	since := health.Since(view.History.Record.Runs[verdict.Check], urgency)
	if urgency == results.Pass || since.IsZero() {
		return ""
	}
	return describeSince(since, view.Now)
}
