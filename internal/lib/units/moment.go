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
	// dateAndClock has four groups: the date, the time of day, a zone's offset, and a name for UTC. Only the date must be there.
	dateAndClock = regexp.MustCompile(`^(.+?)(?:(?:t|,? +)(\d\d?:\d\d(?::\d\d(?:\.\d+)?)?) *([+-]\d\d:?\d\d)?)? *(z|utc|gmt)?$`)
	yearLast     = regexp.MustCompile(`^\d\d?[/.-]\d\d?[/.-](\d\d|\d{4})$`)
	capitalM     = regexp.MustCompile(`\d\s*M($|\PL)`)
	dateLayouts  = []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "20060102",
		"2 Jan 2006", "2 January 2006", "2-Jan-2006", "Jan 2 2006", "January 2 2006",
	}
)

// ParseMoment reads a date, a date with a time, "now", or a length of time. A length counts back
// from now or, after a plus, forwards. A moment that names no zone is in the zone of now.
func ParseMoment(text string, now time.Time) (time.Time, error) {
	if capitalM.MatchString(text) {
		return time.Time{}, fmt.Errorf("%q %w; write it as in 5m or 30d, or give a date", text, errMonths)
	}
	words := strings.ToLower(strings.Join(strings.Fields(text), " "))
	if moment, isRelative := parseRelative(words, now); isRelative {
		return moment, nil
	}
	notATime := fmt.Errorf("%q is not a time; write 2027-03-09, \"2027-03-09 14:00\", or 7d for seven days ago", text)
	match := dateAndClock.FindStringSubmatch(words)
	if match == nil {
		return time.Time{}, notATime
	}
	dateText := match[1]
	clockText := match[2]
	offsetText := match[3]
	namesZone := offsetText != "" || match[4] != ""
	if yearLast.MatchString(dateText) {
		return time.Time{}, fmt.Errorf("in %q either the day or the month could come first; start with the year, as in 2027-03-09", text)
	}
	date, isDate := parseDate(dateText, now)
	clock, isClock := parseAny(clockText, "", "15:04", "15:04:05")
	zone, isZone := parseAny(offsetText, "", "-07:00", "-0700")
	if !isDate || !isClock || !isZone {
		return time.Time{}, notATime
	}
	in := func(zone *time.Location) time.Time {
		return time.Date(date.Year(), date.Month(), date.Day(), clock.Hour(), clock.Minute(), clock.Second(), clock.Nanosecond(), zone)
	}
	if namesZone {
		_, offset := zone.Zone()
		return in(time.FixedZone("", offset)), nil
	}
	moment := in(now.Location())
	written := in(time.UTC).Format(time.DateTime)
	if clockText != "" && isSkippedOrRepeated(moment, written) {
		return moment, fmt.Errorf("the clocks of %s skip or repeat %q; add its offset, as in 2027-10-31T01:30+01:00", now.Location(), text)
	}
	return moment, nil
}

// isSkippedOrRepeated reports whether a change of the clocks makes them show the written time never, or twice.
func isSkippedOrRepeated(moment time.Time, written string) bool {
	showsIt := func(at time.Time) bool { return at.Format(time.DateTime) == written }
	return !showsIt(moment) || showsIt(moment.Add(time.Hour)) || showsIt(moment.Add(-time.Hour))
}

// parseRelative reads "now", @SECONDS since 1970, and a length of time from now.
func parseRelative(words string, now time.Time) (time.Time, bool) {
	if words == "now" {
		return now, true
	}
	if digits, isUnixTime := strings.CutPrefix(words, "@"); isUnixTime {
		seconds, err := strconv.ParseInt(digits, 10, 40)
		return time.Unix(seconds, 0), err == nil
	}
	if strings.Contains(words, ":") { // 14:00:00 is a time of day here, and not a length
		return now, false
	}
	for _, prefix := range []string{"+", "in "} {
		if rest, isAhead := strings.CutPrefix(words, prefix); isAhead {
			length, err := ParseDuration(rest)
			return now.Add(length), err == nil
		}
	}
	words = strings.TrimPrefix(words, "-")
	words = strings.TrimSuffix(words, " ago")
	length, err := ParseDuration(words)
	return now.Add(-length), err == nil
}

func parseDate(text string, now time.Time) (time.Time, bool) {
	if i := slices.Index([]string{"yesterday", "today", "tomorrow"}, text); i >= 0 {
		daysAhead := i - 1
		return time.Date(now.Year(), now.Month(), now.Day()+daysAhead, 0, 0, 0, 0, time.UTC), true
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
	capitalised := startOfWord.ReplaceAllStringFunc(strings.ToLower(name), strings.ToUpper)
	for _, spelling := range []string{name, strings.ToUpper(name), capitalised} {
		if spelling == "Local" { // it differs from host to host, so another could not compute the same months
			break
		}
		zone, err = time.LoadLocation(spelling)
		if err == nil {
			return zone, nil
		}
	}
	return nil, fmt.Errorf("%q is not a time zone; write it as in Europe/London or UTC", name)
}
