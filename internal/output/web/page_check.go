package web

import (
	"cmp"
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

// Ranges are those that a check's page offers.
func Ranges() []string { return []string{"1h", "6h", "24h", "7d", "30d", "90d"} }

type checkPage struct {
	frame
	badge
	Check, About, Verdict, Age, LookAt string
	Planned                            bool
	Range                              string
	Ranges                             []string
	days
	Axis     []tick
	Charts   []phaseChart
	IsCut    bool
	Targets  []resultRow
	More     int
	Troubles []resultRow
	Hours    []hourBar
	Zone     string
	// Peak is the most rounds in trouble at any hour of the day.
	Peak int
}

type phaseChart struct {
	Name, Top, Typical, Worst string
	Median, High              string
	Marks                     []mark
}

// mark is a slot that can be pointed at.
type mark struct {
	X, Width float64
	Title    string
}

type resultRow struct {
	badge
	Target, Cause, Message, Measures, When string
}

type hourBar struct {
	mark
	Label                          string
	Top, Warned, FailedTop, Failed float64
}

// WriteCheckPage takes the detail of the range that is named.
func WriteCheckPage(out io.Writer, view status.View, check *probes.Check, chosen string, detail status.Detail) error {
	const mostTargets = 200
	state := view.State(check.Name)
	page := checkPage{
		frame: frameOf(view, "../", "", check.Name), badge: badgeOf(state.Verdict.Finding), Check: check.Name, Verdict: output.Describe(state.Verdict.Finding),
		About: check.Kind + ": " + check.Subject + ", " + check.Schedule.String(), Age: ago(state.Verdict.Start, view.Now), Planned: view.Alarms[check.Name].Muted,
		LookAt: output.LookAt(check.Name, state.Verdict.Reason), Range: chosen, Ranges: Ranges(), Axis: axisOf(detail.Period), IsCut: detail.IsCut,
		Charts: chartsOf(detail), More: max(len(state.Targets)-mostTargets, 0), Zone: view.Now.Location().String(),
	}
	timeline := view.Timeline(view.TopicOf(check.Name), detail.Period)
	page.strip = stripOf(check.Name, timeline, detail.Period, evenSlots(detail.Period, 72))
	page.Share, page.Seen = shareOf(view, timeline.Tally(detail.Period))
	for _, target := range output.WorstFirst(state.Targets)[:min(len(state.Targets), mostTargets)] {
		target.Phases = output.CapMeasures(target.Phases)
		target.Values = output.CapMeasures(target.Values)
		measures := strings.Trim(output.FormatPhases(target, "\u00a0")+", "+output.FormatValues(target, "\u00a0"), ", ")
		page.Targets = append(
			page.Targets,
			resultRow{
				badgeOf(target.Finding),
				target.Target,
				output.CauseWords(target.Finding),
				target.Message,
				measures,
				units.Format(target.Seconds, units.Seconds),
			},
		)
	}
	for _, trouble := range detail.Troubles {
		when := output.FormatTime(trouble.Start, view.Now.Location(), "Mon 2 Jan 15:04:05")
		if trouble.Count > 1 {
			when += fmt.Sprintf(", %s in %s", plaintext.Plural(trouble.Count, "result"), units.FormatWholeSeconds(trouble.Last.Sub(trouble.Start)))
		}
		page.Troubles = append(page.Troubles, resultRow{badge: badgeOf(trouble.Finding), Target: trouble.Target, Cause: output.CauseWords(trouble.Finding), Message: trouble.Message, When: when})
	}
	page.Hours, page.Peak = hourBars(view.ByHour(check.Name, detail.Period))
	return render(out, "check", page)
}

func evenSlots(period results.Period, count time.Duration) (slots []results.Period) {
	for i, width := time.Duration(0), period.Length()/count; i < count; i++ {
		slots = append(slots, results.Period{From: period.From.Add(i * width), To: period.From.Add((i + 1) * width)})
	}
	return slots
}

// chartsOf gives the whole time and each phase a chart and a scale of its own, since a queue's hours would flatten a submit's milliseconds.
func chartsOf(detail status.Detail) (charts []phaseChart) {
	var all health.Timings
	for _, slot := range detail.Slots {
		all.Merge(slot.Timings)
	}
	for _, measure := range all.Measures {
		chart := chartOf(detail, measure.Name)
		chart.Typical = units.Format(measure.Percentile(0.5), units.Seconds)
		chart.Worst = units.Format(measure.Max, units.Seconds)
		if measure.Name == health.WholeTime {
			chart.Name = "in all"
			charts = slices.Insert(charts, 0, chart)
		} else {
			charts = append(charts, chart)
		}
	}
	return charts
}

// chartOf draws from zero, and leaves a gap where nothing was up.
func chartOf(detail status.Detail, name string) phaseChart {
	type point struct {
		results.Period
		median, high float64
	}
	var points []point
	highest, highestMedian := 0.0, 0.0
	for _, slot := range detail.Slots {
		if at := slices.IndexFunc(slot.Measures, func(measure health.Histogram) bool { return measure.Name == name }); at >= 0 {
			points = append(points, point{slot.Period, slot.Measures[at].Percentile(0.5), slot.Measures[at].Percentile(0.95)})
			highest = max(highest, points[len(points)-1].high)
			highestMedian = max(highestMedian, points[len(points)-1].median)
		}
	}
	top := max(min(highest, 3*highestMedian), 1e-6) // one spike must not flatten the rest
	chart := phaseChart{Name: name, Top: units.Format(top, units.Seconds)}
	var median, high strings.Builder
	for i, one := range points {
		move := "L"
		shown := one.Within(detail.Period)
		if i == 0 || one.From.After(points[i-1].To) {
			move = "M"
		}
		from := placeOf(shown.From, detail.Period)
		to := placeOf(shown.To, detail.Period)
		fmt.Fprintf(&median, "%s%.2f %.1fh0", move, (from+to)/2, 100-96*one.median/top)
		fmt.Fprintf(&high, "%s%.2f %.1fh0", move, (from+to)/2, max(100-96*one.high/top, 0))
		chart.Marks = append(chart.Marks, mark{from, max(math.Round(100*(to-from))/100, 0), fmt.Sprintf("%s: median %s, 95th percentile %s",
			output.FormatTime(one.From, detail.To.Location(), dayAndTime), units.Format(one.median, units.Seconds), units.Format(one.high, units.Seconds))})
	}
	chart.Median = median.String()
	chart.High = high.String()
	return chart
}

func hourBars(hours [24]status.Hour) (bars []hourBar, peak int) {
	most := 0.0
	for _, hour := range hours {
		most = max(most, hour.Failed+hour.Warned)
	}
	for i, hour := range hours {
		height := func(rounds float64) float64 { return math.Round(98 * rounds / cmp.Or(most, 1)) }
		bar := hourBar{
			mark:   mark{math.Round(float64(i)*1e4/24) / 100, 3.6, fmt.Sprintf("%02d:00: %.0f failed, %.0f warned", i, hour.Failed, hour.Warned)},
			Warned: height(hour.Warned), Failed: height(hour.Failed),
		}
		bar.FailedTop = 100 - bar.Failed
		bar.Top = 100 - bar.Failed - bar.Warned
		if i%3 == 0 {
			bar.Label = fmt.Sprintf("%02d", i)
		}
		bars = append(bars, bar)
	}
	return bars, int(math.Ceil(most))
}
