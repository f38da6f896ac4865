package units

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

var (
	// dateAndClock parts a date from the time of day and the zone that may follow it.
	dateAndClock = regexp.MustCompile(`^(.+?)(?:(?:t|,? +)(\d\d?:\d\d(?::\d\d(?:\.\d+)?)?) *([+-]\d\d:?\d\d)?)? *(z|utc|gmt)?$`)
	yearLast     = regexp.MustCompile(`^\d\d?[/.-]\d\d?[/.-](\d\d|\d{4})$`)
	capitalM     = regexp.MustCompile(`\d\s*M($|\PL)`)
	dateLayouts  = []string{"2006-1-2", "2006/1/2", "2006.1.2", "20060102", "2 Jan 2006", "2 January 2006", "2-Jan-2006", "Jan 2 2006", "January 2 2006"}
)

// ParseMoment reads a date, a date with a time, "now", or a length of time
// before now or, after a plus, from now. A moment that names no zone is in the zone of now.
func ParseMoment(text string, now time.Time) (time.Time, error) {
	if capitalM.MatchString(text) {
		return time.Time{}, fmt.Errorf("%q %w; write it as in 5m or 30d, or give a date", text, errMonths)
	}
	words := strings.ToLower(strings.Join(strings.Fields(text), " "))
	if moment, isRelative := parseRelative(words, now); isRelative {
		return moment, nil
	}
	notATime := fmt.Errorf("%q is not a time; write 2027-03-09, \"2027-03-09 14:00\", or 7d for seven days ago", text)
	parts := dateAndClock.FindStringSubmatch(words)
	if parts == nil {
		return time.Time{}, notATime
	}
	if yearLast.MatchString(parts[1]) {
		return time.Time{}, fmt.Errorf("in %q either the day or the month could come first; start with the year, as in 2027-03-09", text)
	}
	date, isDate := parseDate(parts[1], now)
	clock, isClock := parseAny(parts[2], "", "15:04", "15:04:05")
	zone, isZone := parseAny(parts[3], "", "-07:00", "-0700")
	if !isDate || !isClock || !isZone {
		return time.Time{}, notATime
	}
	in := func(zone *time.Location) time.Time {
		return time.Date(date.Year(), date.Month(), date.Day(), clock.Hour(), clock.Minute(), clock.Second(), clock.Nanosecond(), zone)
	}
	if _, offset := zone.Zone(); parts[3]+parts[4] != "" {
		return in(time.FixedZone("", offset)), nil
	}
	moment := in(now.Location())
	readsSo := func(other time.Time) bool { return other.Format(time.DateTime) == in(time.UTC).Format(time.DateTime) }
	if parts[2] != "" && (!readsSo(moment) || readsSo(moment.Add(time.Hour)) || readsSo(moment.Add(-time.Hour))) {
		return moment, fmt.Errorf("the clocks of %s skip or repeat %q; add its offset, as in 2027-10-31T01:30+01:00", now.Location(), text)
	}
	return moment, nil
}

func parseRelative(words string, now time.Time) (time.Time, bool) {
	if seconds, err := strconv.ParseInt(strings.TrimPrefix(words, "@"), 10, 40); err == nil && words[0] == '@' {
		return time.Unix(seconds, 0), true
	}
	if strings.Contains(words, ":") { // 14:00:00 is no length here
		return now, false
	}
	for _, ahead := range []string{"+", "in "} {
		if rest, found := strings.CutPrefix(words, ahead); found {
			length, err := ParseDuration(rest)
			return now.Add(length), err == nil
		}
	}
	length, err := ParseDuration(strings.TrimSuffix(strings.TrimPrefix(words, "-"), " ago"))
	return now.Add(-length), err == nil || words == "now"
}

func parseDate(text string, now time.Time) (time.Time, bool) {
	if day := slices.Index([]string{"yesterday", "today", "tomorrow"}, text); day >= 0 {
		return time.Date(now.Year(), now.Month(), now.Day()+day-1, 0, 0, 0, 0, time.UTC), true
	}
	return parseAny(strings.Replace(text, ", ", " ", 1), dateLayouts...)
}

func parseAny(text string, layouts ...string) (time.Time, bool) {
	for _, layout := range layouts {
		if parsed, err := time.Parse(layout, text); err == nil {
			return parsed, true
		}
	}
	return time.Time{}, false
}

var startOfWord = regexp.MustCompile(`(^|[/_-])[a-z]`)

// LoadZone is time.LoadLocation for a name in either letter case. A name with capitals inside a word must be exact.
func LoadZone(name string) (zone *time.Location, err error) {
	for _, spelling := range []string{name, strings.ToUpper(name), startOfWord.ReplaceAllStringFunc(strings.ToLower(name), strings.ToUpper)} {
		if spelling == "Local" { // another host could not compute the same months
			break
		}
		zone, err = time.LoadLocation(spelling)
		if err == nil {
			return zone, nil
		}
	}
	return nil, fmt.Errorf("%q is not a time zone; write it as in Europe/London or UTC", name)
}
