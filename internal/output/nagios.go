package output

import (
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strings"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// These limits are in bytes. The first line must fit the 1024 that NRPE 2 carries, and the whole the 4096 that Nagios 3 reads.
const (
	longestHeadline = 300
	longestPerfdata = 690
	longestOutput   = 4000
)

func nagiosWord(status results.Status) string {
	return []string{"OK", "WARNING", "CRITICAL", "UNKNOWN"}[PluginCode(status)]
}

// lookalikes replaces the characters that would begin performance data, an escape, an HTML tag in a console, or a section of Checkmk's.
var lookalikes = strings.NewReplacer("|", "¦", `\`, "∖", "<", "‹", ">", "›")

// pluginText makes the text one line of at most that many bytes, which Nagios and Checkmk take as nothing but text.
func pluginText(text string, bytes int) string {
	text = lookalikes.Replace(plaintext.Line(text, bytes))
	if len(text) > bytes {
		return strings.ToValidUTF8(text[:bytes-len("...")], "") + "..."
	}
	return text
}

// WriteNagios prints a plugin's output: a headline with performance data, and then as many details as fit.
func (p Plugin) WriteNagios(out io.Writer) error {
	worstFirst := slices.SortedStableFunc(slices.Values(p.States), func(a, b health.State) int { return nagiosRank(b) - nagiosRank(a) })
	headline := pluginText(p.headline(worstFirst), longestHeadline)
	text := "HPCANARY " + nagiosWord(p.Status()) + ": " + headline + p.perfdata() + "\n"
	details := p.details(worstFirst)
	for i, detail := range details {
		detail = pluginText(detail, 500)
		if len(text)+len(detail) > longestOutput {
			text += "and " + plaintext.Plural(len(details)-i, "more line") + "\n"
			break
		}
		text += detail + "\n"
	}
	_, err := io.WriteString(out, text)
	return err
}

// WriteNagiosError says why there is no verdict, since Nagios does not read standard error.
func WriteNagiosError(out io.Writer, err error) {
	fmt.Fprintln(out, "HPCANARY UNKNOWN:", pluginText(err.Error(), 900))
}

// nagiosRank is higher for a worse check. One that is merely busy is OK too, but ranks above one that passes, so that its text is shown.
func nagiosRank(state health.State) int {
	return badness(health.Urgency(state.Verdict.Finding)) + badness(state.Verdict.Status)
}

func (p Plugin) headline(worstFirst []health.State) string {
	worst := worstFirst[0]
	aboutWorst := worst.Verdict.Check + ": " + p.summaryOf(worst)
	switch {
	case p.Decision != nil:
		return p.Decision.Message
	case len(worstFirst) == 1:
		return aboutWorst
	case worst.Verdict.Status == results.Pass:
		return fmt.Sprintf("all %d checks pass", len(worstFirst))
	}
	return Summary{States: worstFirst}.StatusCounts() + "; " + aboutWorst
}

// details has a line for each check, or for each target and for the values if there is only one check.
func (p Plugin) details(worstFirst []health.State) (lines []string) {
	if len(worstFirst) == 1 {
		return append(targetLines(worstFirst[0].Targets, 40), valueLines(worstFirst[0])...)
	}
	for _, state := range worstFirst {
		word := nagiosWord(health.Urgency(state.Verdict.Finding))
		lines = append(lines, word+" "+state.Verdict.Check+": "+p.summaryOf(state))
	}
	return lines
}

// valueLines give a check's values as a person reads them, since the performance data are in base units.
func valueLines(state health.State) (lines []string) {
	add := func(label string, result results.Result) {
		if len(result.Values) > 0 {
			lines = append(lines, label+": "+FormatValues(result, " "))
		}
	}
	low, high, _ := MeasureExtremes(state.Targets)
	high.Units = low.Units
	add("values", state.Verdict)
	add("lowest", low)
	add("highest", high)
	return lines
}

var perfdataUnits = map[units.Dimension]string{units.Seconds: "s", units.Bytes: "B", units.BytesPerSecond: "B/s"}

// perfdata is the end of the first line. Graphs may be stored by position, so a metric that is missing keeps its place,
// and the list is cut where it no longer fits.
func (p Plugin) perfdata() (text string) {
	hasValue := false
	for _, one := range p.nagiosMetrics() {
		value := "U"
		if !one.isMissing {
			value = FormatDecimal(one.value) + perfdataUnits[one.dimension] + one.bounds()
		}
		item := " " + shortLabel(one.name) + "=" + value
		if len(text)+len(item) > longestPerfdata {
			break
		}
		text += item
		hasValue = hasValue || !one.isMissing
	}
	if !hasValue {
		return ""
	}
	return " |" + text
}

// nagiosMetrics are all the metrics of a single check. Of several checks, they are the time that each took, under the check's name.
func (p Plugin) nagiosMetrics() (metrics []metric) {
	if len(p.States) == 1 {
		return inPlaces(metricsOf(p.States[0]), p.placesOf(p.States[0]))
	}
	for _, state := range p.States {
		timeTaken := inPlaces(metricsOf(state), []string{health.WholeTime})[0]
		timeTaken.name = ASCIIWord(state.Verdict.Check)
		metrics = append(metrics, timeTaken)
	}
	return metrics
}

// placesOf names all the metrics that the check is known to be able to have.
func (p Plugin) placesOf(state health.State) []string {
	names := []string{health.WholeTime, targetsUp}
	if p.Plan == nil {
		return names
	}
	check := p.Plan.Check(state.Verdict.Check)
	phases, jobValues, values := check.Declared()
	names = slices.Concat(names, phases, jobValues)
	areOfTargets := check.JudgedOn == "" && (check.InJob || len(state.Targets) > 0)
	if !areOfTargets {
		return append(names, values...)
	}
	for _, name := range values {
		names = append(names, "min_"+name, "max_"+name)
	}
	return names
}

// inPlaces gives a metric for each of the names, and then those that have no place.
func inPlaces(measured metricList, names []string) (metrics []metric) {
	for _, name := range names {
		name = metricName(name)
		hasName := func(one metric) bool { return one.name == name }
		at := slices.IndexFunc(measured, hasName)
		switch {
		case at >= 0:
			metrics = append(metrics, measured[at])
			measured = slices.Delete(measured, at, at+1)
		case !slices.ContainsFunc(metrics, hasName):
			metrics = append(metrics, metric{name: name, isMissing: true})
		}
	}
	return append(metrics, measured...)
}

// shortLabel keeps labels distinct in the 19 characters that RRD stores.
func shortLabel(name string) string {
	const stored = 19
	if len(name) <= stored {
		return name
	}
	checksum := crc32.ChecksumIEEE([]byte(name)) & 0xffff
	return fmt.Sprintf("%s_%04x", name[:stored-len("_ffff")], checksum)
}
