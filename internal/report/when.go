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
	// Prefix is what the parts' names begin with in an error: two hyphens, for flags.
	Prefix string
}

// Period keeps the fallback's ends where none is given. A moment that names no zone is in that of now.
func (w When) Period(fallback results.Period, now time.Time) (results.Period, error) {
	read := func(name, text string, fallback time.Time) (time.Time, error) {
		if text == "" {
			return fallback, nil
		}
		moment, err := units.ParseMoment(text, now)
		if err == nil && !results.AllTime().Holds(moment) {
			err = fmt.Errorf("%q is not from 1971 to 2199", text)
		}
		if err != nil {
			return moment, fmt.Errorf("%s%s: %w", w.Prefix, name, err)
		}
		return moment, nil
	}
	from, fromErr := read("from", w.From, fallback.From)
	to, toErr := read("to", w.To, fallback.To)
	period := results.Period{From: from.Truncate(time.Millisecond), To: to.Truncate(time.Millisecond)}
	if err := errors.Join(fromErr, toErr); err != nil || period.Length() > 0 {
		return period, err
	}
	const layout = "2006-01-02 15:04:05 MST"
	return period, fmt.Errorf("the start, %s, is not before the end, %s; change %sfrom or %[3]sto (a bare 2h is two hours ago, and +2h is in two hours)",
		from.In(now.Location()).Format(layout), to.In(now.Location()).Format(layout), w.Prefix)
}

// PeriodOf is the period of a report: by default this month. One that is under way ends now, since its future is not unknown time.
func (s Source) PeriodOf(when When) (month results.Period, _ error) {
	now := s.Now.In(s.Rules.Zone())
	month.From, month.To = s.Rules.MonthOf(now)
	switch named, err := time.Parse("2006-01", when.Month); {
	case when.Month != "" && when.From+when.To != "":
		return month, fmt.Errorf("%smonth and %[1]sfrom or %[1]sto both say when; keep one of the two", when.Prefix)
	case when.Month == "" || when.Month == "this":
	case when.Month == "last":
		month.From, month.To = s.Rules.MonthOf(month.From.Add(-time.Second))
	case err != nil || !results.AllTime().Holds(named):
		return month, fmt.Errorf("%smonth: %q is not a month; write it as in 2027-03, or last", when.Prefix, when.Month)
	default:
		month.From, month.To = s.Rules.Month(named.Year(), named.Month())
	}
	if month.Holds(now) {
		month.To = now
	}
	return when.Period(month, now)
}
