package output

import (
	"fmt"
	"strings"
	"time"

	"hpcanary/canary"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// Situation is what status adds to the checks.
type Situation struct {
	// Incidents are open.
	Incidents   []health.Incident `json:"incidents,omitempty"`
	Maintenance []health.Window   `json:"maintenance,omitempty"`
	Controls    []health.Control  `json:"controls,omitempty"`
}

// Print writes nothing if all is as usual. Now carries the time zone.
func (s Situation) Print(screen Screen, now time.Time) {
	const column = 13
	var lines [][2]string
	for _, incident := range s.Incidents {
		how := string(incident.Standing)
		if incident.Severity == health.Degraded {
			how = "degraded" + OnTargets(incident.Remaining())
		}
		lines = append(lines, [2]string{"Incident", fmt.Sprintf("%s, %s for %s; see: hpcanary%sincident%[4]sshow%[4]s%[1]s",
			incident.ID, how, FormatIncidentDuration(incident, now), NoBreak)})
	}
	for _, window := range s.Maintenance {
		lines = append(lines, [2]string{"Maintenance", strings.TrimSuffix(DescribeWindowChecks(window)+" until "+FormatTime(window.Actual().To, now.Location(), MinuteLayout)+": "+window.Why, ": ")})
	}
	for _, control := range s.Controls {
		if control.Status == results.Fail {
			lines = append(lines, [2]string{"Control", control.Target + " does not answer; while none does, faults of the network are unknown"})
		}
	}
	for i, line := range lines {
		if i == 0 {
			fmt.Fprintln(screen.Out)
		}
		screen.Labelled(line[0], column, line[1])
	}
}

// printCoverage names the nodes that were never tested only in detail, since at first they are nearly all.
func printCoverage(screen Screen, summaries []canary.CoverageSummary, now time.Time, detail bool) {
	for i, summary := range summaries {
		if i == 0 {
			fmt.Fprintln(screen.Out)
		}
		text := fmt.Sprintf("%s has tested %d of %s", summary.Check, summary.Tested, plaintext.Plural(summary.Total, "node"))
		if summary.Tested > 0 {
			text += ", the oldest " + units.FormatWholeSeconds(max(now.Sub(summary.Oldest), 0)) + " ago"
		}
		if summary.Failing != "" {
			text += "; failed when last tested: " + summary.Failing
		}
		if summary.Hung != "" {
			text += "; until one passes, it tries only " + summary.Hung
		}
		if summary.Never != "" && detail {
			text += "; never tested: " + summary.Never
		}
		screen.Labelled("Coverage", len("Coverage  "), plaintext.Line(text, len(text)))
	}
}
