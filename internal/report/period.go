package report

import (
	"errors"
	"fmt"
	"time"

	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// When is a period as a person wrote it. Any part may be empty.
type When struct {
	Month, From, To string
	// Prefix goes before a part's name in an error. For flags it is two hyphens.
	Prefix string
}

// Period reads From and To, and takes the fallback's for an end that is not given. A moment that names no zone is in that of now.
func (w When) Period(fallback results.Period, now time.Time) (results.Period, error) {
	from, fromErr := w.readMoment("from", w.From, fallback.From, now)
	to, toErr := w.readMoment("to", w.To, fallback.To, now)
	period := inWholeMilliseconds(results.Period{From: from, To: to})
	if err := errors.Join(fromErr, toErr); err != nil {
		return period, err
	}
	if period.Length() == 0 {
		const advice = "change %[3]sfrom or %[3]sto (a bare 2h is two hours ago, and +2h is in two hours)"
		start := describeMoment(from.In(now.Location()))
		end := describeMoment(to.In(now.Location()))
		return period, fmt.Errorf("the start, %s, is not before the end, %s; "+advice, start, end, w.Prefix)
	}
	return period, nil
}

func describeMoment(moment time.Time) string {
	return moment.Format(time.DateTime) + " " + units.FormatOffset(moment)
}

func (w When) readMoment(name, text string, fallback, now time.Time) (time.Time, error) {
	if text == "" {
		return fallback, nil
	}
	moment, err := units.ParseMoment(text, now)
	if err != nil {
		return moment, fmt.Errorf("%s%s: %w", w.Prefix, name, err)
	}
	if !results.AllTime().Holds(moment) {
		return moment, fmt.Errorf("%s%s: %q is not from 1971 to 2199", w.Prefix, name, text)
	}
	return moment, nil
}

// inWholeMilliseconds cuts a period's ends to the unit in which figures are counted.
func inWholeMilliseconds(period results.Period) results.Period {
	return results.Period{From: period.From.Truncate(time.Millisecond), To: period.To.Truncate(time.Millisecond)}
}

// PeriodOf returns the period of a report, which by default is this month.
// A month that is under way ends now, since its future is not unknown time.
func (s Source) PeriodOf(when When) (results.Period, error) {
	now := s.Now.In(s.Rules.Zone())
	var month results.Period
	month.From, month.To = s.Rules.MonthOf(now)
	if when.Month != "" && (when.From != "" || when.To != "") {
		return month, fmt.Errorf("%smonth and %[1]sfrom or %[1]sto both say when; keep one of the two", when.Prefix)
	}
	switch when.Month {
	case "", "this":
	case "last":
		month.From, month.To = s.Rules.MonthOf(month.From.Add(-time.Second))
	default:
		named, err := time.Parse("2006-01", when.Month)
		if err != nil || !results.AllTime().Holds(named) {
			return month, fmt.Errorf("%smonth: %q is not a month; write it as in 2027-03, or last", when.Prefix, when.Month)
		}
		month.From, month.To = s.Rules.Month(named.Year(), named.Month())
	}
	if month.Holds(now) {
		month.To = now
	}
	return when.Period(month, now)
}
