package web

import (
	"cmp"
	"fmt"
	"io"
	"math"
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
	InMaintenance                      bool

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

	Episodes []resultRow
	Hours    []hourBar
	Zone     string
	// Peak is the most rounds that failed or warned at any hour of the day.
	Peak int
}

// resultRow shows a target's latest result, or an episode of trouble.
type resultRow struct {
	badge
	Target, Cause, Message, Measures string
	// Time is how long the result took, or when the episode was.
	Time string
}

// writeCheckPage takes the check's detail over the range of time that is named.
func writeCheckPage(out io.Writer, view status.View, check *probes.Check, timeRange string, detail status.Detail) error {
	const mostTargets, bars = 200, 72
	state := view.State(check.Name)
	verdict := state.Verdict
	page := checkPage{
		frame:         frameOf(view, "../", "", check.Name),
		badge:         badgeOf(verdict.Finding),
		Check:         check.Name,
		About:         check.Kind + ": " + check.Subject + ", " + check.Schedule.String(),
		Verdict:       output.DescribeFinding(verdict.Finding),
		Age:           ago(verdict.Start, view.Now),
		LookAt:        output.WhatToLookAt(check.Name, verdict.Reason),
		InMaintenance: view.Alarms[check.Name].Muted,
		More:          max(len(state.Targets)-mostTargets, 0),
		Range:         timeRange,
		Ranges:        timeRanges,
		Charts:        phaseChartsOf(detail),
		Axis:          axisOf(detail.Period),
		IsCut:         detail.IsCut,
		Zone:          view.Now.Location().String(),
	}
	for _, target := range output.WorstFirst(state.Targets)[:min(len(state.Targets), mostTargets)] {
		page.Targets = append(page.Targets, targetRowOf(target))
	}
	timeline := view.Timeline(view.TopicOf(check.Name), detail.Period)
	page.strip = stripOf(check.Name, timeline, detail.Period, evenSlots(detail.Period, bars))
	page.Availability, page.Coverage = describeAvailability(timeline.Tally(detail.Period), view.History.Rules)
	for _, episode := range detail.Episodes {
		page.Episodes = append(page.Episodes, episodeRowOf(episode, view.Now.Location()))
	}
	page.Hours, page.Peak = hourBarsOf(view.ByHour(check.Name, detail.Period))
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

func targetRowOf(target results.Result) resultRow {
	const noBreakSpace = "\u00a0"
	target.Phases = output.CapMeasures(target.Phases)
	target.Values = output.CapMeasures(target.Values)
	measures := output.FormatPhases(target, noBreakSpace) + ", " + output.FormatValues(target, noBreakSpace)
	row := resultRowOf(target)
	row.Measures = strings.Trim(measures, ", ")
	row.Time = units.Format(target.Seconds, units.Seconds)
	return row
}

func episodeRowOf(episode health.Episode, zone *time.Location) resultRow {
	row := resultRowOf(episode.Result)
	row.Time = output.FormatTime(episode.Start, zone, "Mon 2 Jan 15:04:05")
	if episode.Count > 1 {
		length := units.FormatWholeSeconds(episode.Last.Sub(episode.Start))
		row.Time += ", " + plaintext.Plural(episode.Count, "result") + " in " + length
	}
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
	most := 0.0
	for _, hour := range hours {
		most = max(most, hour.Failed+hour.Warned)
	}
	heightOf := func(rounds float64) float64 { return math.Round(fullHeight * rounds / cmp.Or(most, 1)) }
	for i, hour := range hours {
		bar := hourBar{WarnedHeight: heightOf(hour.Warned), FailedHeight: heightOf(hour.Failed)}
		bar.X = math.Round(float64(i)*1e4/24) / 100
		bar.Width = width
		bar.Title = fmt.Sprintf("%02d:00: %.0f failed, %.0f warned", i, hour.Failed, hour.Warned)
		bar.FailedTop = 100 - bar.FailedHeight
		bar.WarnedTop = bar.FailedTop - bar.WarnedHeight
		if i%3 == 0 {
			bar.Label = fmt.Sprintf("%02d", i)
		}
		bars = append(bars, bar)
	}
	return bars, int(math.Ceil(most))
}
