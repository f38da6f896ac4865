package units

import (
	"fmt"
	"strings"
	"time"
)

// ParseMoment reads a date, a date with a time, "now", or a length of time
// before now or, after a plus, from now. A moment that names no zone is in the zone of now.
func ParseMoment(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if strings.EqualFold(text, "now") {
		return now, nil
	}
	if ahead, err := ParseDuration(strings.TrimPrefix(text, "+")); err == nil && strings.HasPrefix(text, "+") {
		return now.Add(ahead), nil
	}
	if ago, err := ParseDuration(text); err == nil {
		return now.Add(-ago), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if moment, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
			if hasClock := strings.HasSuffix(layout, "4") || strings.HasSuffix(layout, "5"); hasClock && isUnclear(moment, layout, text) {
				return moment, fmt.Errorf("the clocks of %s skip or repeat %q; add its offset, as in 2027-10-31T01:30+01:00", now.Location(), text)
			}
			return moment, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time; write 2027-03-09, \"2027-03-09 14:00\", or 7d for seven days ago", text)
}

func isUnclear(moment time.Time, layout, text string) bool {
	written, _ := time.Parse(layout, strings.Replace(text, " ", "T", 1)) // it has just been parsed in a zone
	readsSo := func(other time.Time) bool { return other.Format(layout) == written.Format(layout) }
	return !readsSo(moment) || readsSo(moment.Add(time.Hour)) || readsSo(moment.Add(-time.Hour))
}
