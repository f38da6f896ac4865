package web

import (
	"strings"
	"time"

	"hpcanary/internal/lib/units"
)

// dayAndTime is the layout of a moment that is near enough to need no year.
const dayAndTime = "Mon 2 Jan 15:04"

// capitalise takes one of our own words, which is never empty and begins with an ASCII letter.
func capitalise(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

func ago(moment, now time.Time) string {
	if moment.IsZero() {
		return "never"
	}
	return units.FormatWholeSeconds(max(now.Sub(moment), 0)) + " ago"
}
