package output

import (
	"fmt"
	"time"

	"hpcanary/internal/coverage"
	"hpcanary/internal/plaintext"
	"hpcanary/internal/units"
)

// printCoverage names the nodes that were never tested only in detail, since at first they are nearly all.
func printCoverage(screen Screen, summaries []coverage.Summary, now time.Time, detail bool) {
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
		screen.labelled("Coverage", len("Coverage  "), plaintext.Line(text, len(text)))
	}
}
