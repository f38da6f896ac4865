package web

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/output"
	"hpcanary/internal/status"
	"hpcanary/probes"
	"hpcanary/results"
)

// timeRanges are those that a check's page offers.
var timeRanges = []string{"1h", "6h", "24h", "7d", "30d", "90d"}

type checkPage struct {
	frame
	badge
	Check, About, Verdict, Age, LookAt string
	// Since says when it began not to pass.
	Since         string
	InMaintenance bool

	Targets []resultRow
	// More counts the targets that are left out.
	More int

	// Range is the one of the Ranges that the rest of the page covers.
	Range  string
	Ranges []string
	availabilityChart
	Charts []phaseChart
	Axis   []tick
	// IsCut means that the range has too many results, and the Charts show only its end.
	IsCut bool

	Cover *coverCard
	// Bands are the charts of its baseline. MoreBands counts those that are left out.
	Bands     []bandChart
	MoreBands int

	Episodes []resultRow
	// AllEpisodes counts those that are left out too.
	AllEpisodes int
	Hours       []hourBar
	Zone        string
	// Peak is the most rounds that failed or warned at any hour of the day.
	Peak int
}

// resultRow shows a target's latest result, or an episode of trouble.
type resultRow struct {
	badge
	Target, Cause, Message, Measures string
	GPUs                             []string
	// Time is how long the result took, or when the episode was. Since says when a target's trouble began.
	Time, Since string
}

// writeCheckPage takes the check's detail over the range of time that is named.
func writeCheckPage(out io.Writer, view status.View, check *probes.Check, timeRange string, detail status.Detail) error {
	const mostTargets, mostEpisodes, bars = 200, 50, 72
	state := view.State(check.Name)
	verdict := state.Verdict
	page := checkPage{
		frame:         frameOf(view, "../", "", check.Name),
		badge:         badgeOf(verdict.Finding),
		Check:         check.Name,
		About:         check.Kind + ": " + check.Subject + ", " + check.Schedule.String(),
		Verdict:       output.DescribeFinding(verdict.Finding),
		Age:           ago(verdict.Start, view.Now),
		LookAt:        output.WhatToLookAt(check.Name, verdict.Finding),
		Since:         describeTroubleSince(view, verdict),
		AllEpisodes:   len(detail.Episodes),
		InMaintenance: view.Alarms[check.Name].Muted,
		Range:         timeRange,
		Ranges:        timeRanges,
		Charts:        phaseChartsOf(detail),
		Axis:          axisOf(detail.Period),
		IsCut:         detail.IsCut,
		Zone:          view.Now.Location().String(),
	}
	targets := shortListOf(targetRowsOf(view.Now, state, detail.Episodes), mostTargets)
	page.Targets = targets.Items
	page.More = targets.More
	strip := stripOf(check.Name, detail.Timeline, detail.Period, evenSlots(detail.Period, bars))
	page.availabilityChart = availabilityChartOf(strip, detail.Timeline.Tally(detail.Period), view.History.Rules)
	for _, episode := range shortListOf(detail.Episodes, mostEpisodes).Items {
		page.Episodes = append(page.Episodes, episodeRowOf(episode, view.Now))
	}
	page.Cover = coverCardOf(view, check.Name)
	page.Bands, page.MoreBands = bandChartsOf(view.LevelsOf(check), view.Now.Location())
	page.Hours, page.Peak = hourBarsOf(detail.Hours)
	return render(out, "check", page)
}

func resultRowOf(result results.Result) resultRow {
	return resultRow{
		badge:   badgeOf(result.Finding),
		Target:  result.Target,
		Cause:   output.DescribeCause(result.Finding),
		Message: result.Message,
	}
}

// targetRowsOf puts the worst first. It includes the targets that the last round did not see, if a fault stands against them.
func targetRowsOf(now time.Time, state health.State, episodes []status.Episode) (rows []resultRow) {
	standing := map[string]status.Episode{}
	for _, episode := range episodes {
		if episode.Stands {
			standing[episode.Target] = episode
		}
	}
	targets := slices.Clone(state.Targets)
	isListed := map[string]bool{}
	for _, target := range targets {
		isListed[target.Target] = true
	}
	for _, fault := range state.Faults() {
		for _, name := range fault.Targets {
			if !isListed[name] {
				isListed[name] = true
				targets = append(targets, results.Result{Target: name, Finding: fault.Finding})
			}
		}
	}
	for _, target := range output.WorstFirst(targets) {
		row := targetRowOf(target)
		if episode, stands := standing[target.Target]; stands && episode.Status == target.Status {
			row.Since = describeSince(episode.Start, now)
		}
		rows = append(rows, row)
	}
	return rows
}

func targetRowOf(target results.Result) resultRow {
	const noBreakSpace = "\u00a0"
	target.Phases = output.CapMeasures(target.Phases)
	target.Values = output.CapMeasures(target.Values)
	measures := output.FormatPhases(target, noBreakSpace) + ", " + output.FormatValues(target, noBreakSpace)
	row := resultRowOf(target)
	row.Measures = strings.Trim(measures, ", ")
	row.GPUs = output.FormatGPUs(target, noBreakSpace)
	row.Time = units.Format(target.Seconds, units.Seconds)
	if target.Start.IsZero() {
		row.Time = "not in the last round"
	}
	return row
}

func episodeRowOf(episode status.Episode, now time.Time) resultRow {
	row := resultRowOf(episode.Result)
	if episode.Stands {
		row.Time = describeSince(episode.Start, now)
	} else {
		length := units.FormatWholeSeconds(episode.Until.Sub(episode.Start))
		row.Time = length + ", from " + describeMoment(episode.Start, now.Location())
	}
	row.Time += " · " + plaintext.Plural(episode.Count, "result")
	return row
}

// hourBar stacks the rounds that warned at one hour of the day on those that failed.
type hourBar struct {
	hoverArea
	Label                   string
	WarnedTop, WarnedHeight float64
	FailedTop, FailedHeight float64
}

// hourBarsOf also gives the number of rounds that the highest bar stands for.
func hourBarsOf(hours [24]status.Hour) (bars []hourBar, peak int) {
	const width, fullHeight = 3.6, 98
	for _, hour := range hours {
		peak = max(peak, hour.Failed+hour.Warned)
	}
	heightOf := func(rounds int) float64 { return math.Ceil(fullHeight * float64(rounds) / float64(max(peak, 1))) }
	for i, hour := range hours {
		bar := hourBar{WarnedHeight: heightOf(hour.Warned), FailedHeight: heightOf(hour.Failed)}
		bar.X = math.Round(float64(i)*1e4/24) / 100
		bar.Width = width
		bar.Title = fmt.Sprintf("%02d:00: %d failed, %d warned", i, hour.Failed, hour.Warned)
		bar.FailedTop = 100 - bar.FailedHeight
		bar.WarnedTop = bar.FailedTop - bar.WarnedHeight
		if i%3 == 0 {
			bar.Label = fmt.Sprintf("%02d", i)
		}
		bars = append(bars, bar)
	}
	return bars, peak
}
