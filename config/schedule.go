package config

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
)

// Schedule is an interval or a cron expression, never both.
type Schedule struct {
	Every time.Duration
	// Cron has five fields, after a prefix that names the time zone.
	Cron string

	parsed cron.Schedule
	// onceIn is the zone of an expression that names times of day, which come once even if the clocks go back. Otherwise it is nil.
	onceIn *time.Location
}

// NextCron returns the first time after t that Cron names.
func (s Schedule) NextCron(t time.Time) time.Time {
	next := s.parsed.Next(t)
	for s.onceIn != nil && comesAgain(next.In(s.onceIn)) {
		next = s.parsed.Next(next)
	}
	return next
}

// comesAgain reports whether the clocks have shown this time before, and have been set back since.
func comesAgain(t time.Time) bool {
	changed, _ := t.ZoneBounds()
	_, offsetBefore := changed.Add(-time.Second).In(t.Location()).Zone()
	_, offset := t.Zone()
	return !changed.IsZero() && t.Sub(changed) < time.Duration(offsetBefore-offset)*time.Second
}

// Interval returns the time between the next two runs after t.
func (s Schedule) Interval(t time.Time) time.Duration {
	if s.Cron == "" {
		return s.Every
	}
	next := s.NextCron(t)
	return s.NextCron(next).Sub(next)
}

// TypicalInterval returns the Interval after a fixed date, so that the answer is the same on every day.
func (s Schedule) TypicalInterval() time.Duration {
	return s.Interval(time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC))
}

func (s Schedule) String() string {
	if _, expression, isCron := strings.Cut(s.Cron, " "); isCron {
		return "cron " + expression
	}
	return "every " + units.FormatDuration(s.Every)
}

func readSchedule(section *yamlfile.Section, zone *time.Location) Schedule {
	every := yamlfile.Value(section, "every", parseInterval, 0)
	parseInZone := func(text string) (Schedule, error) { return parseCron(text, zone) }
	byCron := yamlfile.Value(section, "cron", parseInZone, Schedule{})
	if !section.Has("cron") {
		return Schedule{Every: every}
	}
	if section.Has("every") {
		section.Reject("cron", "every is set too; keep one of the two")
	}
	return byCron
}

func parseInterval(text string) (time.Duration, error) {
	every, err := units.ParseDuration(text)
	if err == nil && every < time.Second {
		return 0, fmt.Errorf("%q is too often; the shortest interval is 1s", text)
	}
	return every, err
}

var (
	sundayAlone = regexp.MustCompile(`(^|,)7(,|$)`)
	upToSunday  = regexp.MustCompile(`-7(,|$)`)
)

// withSundayAsZero rewrites the weekday field, because the cron library knows Sunday only as 0 and crontab also takes 7.
func withSundayAsZero(weekdays string) string {
	weekdays = sundayAlone.ReplaceAllString(weekdays, "${1}0${2}")
	return upToSunday.ReplaceAllString(weekdays, "-6,0${1}")
}

func parseCron(text string, zone *time.Location) (Schedule, error) {
	fields := strings.Fields(strings.ToLower(text))
	switch {
	case strings.Contains(text, "TZ="):
		return Schedule{}, fmt.Errorf("%q names a time zone; set timezone at the top of the file instead", text)
	case fields[0] == "@every":
		return Schedule{}, fmt.Errorf("%q is an interval; write it under every", text)
	case len(fields) == 5:
		fields[4] = withSundayAsZero(fields[4])
	}
	expression := "CRON_TZ=" + zone.String() + " " + strings.Join(fields, " ")
	parsed, err := cron.ParseStandard(expression)
	if err != nil {
		const fix = `write minute, hour, day, month and weekday, as in "7 * * * *"`
		return Schedule{}, fmt.Errorf("%q is not a cron expression (%w); %s", text, err, fix)
	}
	if parsed.Next(time.Now()).IsZero() {
		return Schedule{}, fmt.Errorf("%q names a day that never comes; check the day and the month", text)
	}
	schedule := Schedule{Cron: expression, parsed: parsed}
	isPeriodic := fields[0] == "@hourly" || (len(fields) == 5 && (fields[0][0] == '*' || fields[1][0] == '*'))
	if !isPeriodic {
		schedule.onceIn = zone
	}
	return schedule, nil
}
