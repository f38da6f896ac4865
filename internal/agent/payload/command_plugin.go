package payload

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// The exit statuses of a Nagios plugin.
const (
	exitWarning  = 1
	exitCritical = 2
	exitUnknown  = 3
)

// A plugin names its state in capitals, near the start of its first line.
var (
	saysWarning = regexp.MustCompile(`^(\S+\s+){0,4}\W*WARN(ING)?\b`)
	saysUnknown = regexp.MustCompile(`^(\S+\s+){0,4}\W*UNKNOWN\b`)
)

// isPlugin reports whether the exit status means what it would for a plugin. SaysState matches the name of that state.
func (c *Command) isPlugin(output process.Output, saysState *regexp.Regexp) bool {
	if c.IsPlugin != nil {
		return *c.IsPlugin
	}
	return c.OnProber || looksLikePlugin(output, saysState)
}

// looksLikePlugin needs more than a first word, since MPI and compilers also begin with WARNING and then fail.
func looksLikePlugin(output process.Output, saysState *regexp.Regexp) bool {
	const longest = 1000
	firstLine, rest, _ := strings.Cut(strings.TrimSpace(output.Stdout), "\n")
	text, perfdata, _ := strings.Cut(plaintext.Cut(firstLine, longest), "|")
	firstItem := perfdataItem.FindString(perfdata)
	hasThresholds := strings.Contains(firstItem, ";")
	hasStatusLine := saysState.MatchString(text) && (rest == "" || firstItem != "")
	return strings.TrimSpace(output.Stderr) == "" && (hasThresholds || hasStatusLine)
}

// splitPluginOutput returns the text of the first line, and the performance data.
// That follows a | on the first line, and another on any later line.
func splitPluginOutput(stdout string) (text, perfdata string) {
	firstLine, rest, _ := strings.Cut(strings.TrimSpace(stdout), "\n")
	text, perfdata, _ = strings.Cut(firstLine, "|")
	if _, more, found := strings.Cut(rest, "|"); found {
		perfdata += " " + more
	}
	return text, perfdata
}

var (
	// perfdataItem matches label=NUMBERunit;thresholds. Its groups are the label, the number and the unit.
	perfdataItem = regexp.MustCompile(`('[^']+'|[^\s'=]+)=(-?[\d.]+(?:[eE][+-]?\d+)?)([a-zA-Z%/]*)(?:;\S*)?(?:\s|$)`)
	notForName   = regexp.MustCompile(`[^\pL\d_]+`)
)

// ValueName turns a label into the name of a value, which has only letters, digits and underscores.
func ValueName(label string) string {
	const longest = 64
	name := notForName.ReplaceAllString(plaintext.Line(label, longest), "_")
	return strings.Trim(name, "_")
}

func readPerfdata(text string) (values results.Measures, valueUnits results.Entries[results.Unit]) {
	const (
		maxValues = 50 // each becomes a series of metrics
		longest   = 64 << 10
	)
	text = plaintext.Cut(text, longest)
	for _, match := range perfdataItem.FindAllStringSubmatch(text, maxValues) {
		quantity := match[2] + match[3]
		unit := units.DimensionOf(quantity)
		number, err := units.Parse(quantity, unit)
		if err != nil { // a counter, or a unit of the plugin's own
			unit = units.Count
			number, err = strconv.ParseFloat(match[2], 64)
		}
		if err != nil {
			continue
		}
		name := cmp.Or(ValueName(match[1]), "root") // check_disk has the label "/"
		values.Set(name, number)
		valueUnits.Set(name, unit)
	}
	return values, valueUnits
}
