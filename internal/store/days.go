package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/results"
)

const dayLength = 24 * time.Hour

// day counts days of UTC from 1970.
type day int64

func dayOf(moment time.Time) day { return day(moment.Truncate(dayLength).Unix() / 86400) }

func (d day) period() results.Period {
	return results.Period{From: time.Unix(int64(d)*86400, 0).UTC(), To: time.Unix(int64(d+1)*86400, 0).UTC()}
}

// touchDay drops a day's summary, and counts the write so that one which is being made is not kept.
func touchDay(tx *sql.Tx, id int64, touched day) error {
	_, err := tx.Exec(`INSERT INTO days VALUES (?, ?, 1, NULL) ON CONFLICT DO UPDATE SET writes = writes + 1, summary = NULL`, id, touched)
	return err
}

// Account is a check's scheduled results from one vantage, as figures need them.
type Account struct {
	// Runs, which are InOrder, and Jobs are of all time.
	Runs []health.Run
	Jobs []health.JobSummary
	// Timings are of the period that was asked for. Where results have been pruned, an hour counts if it begins in it.
	Timings health.Timings
	Trend   []DayTimes
	// Damaged are the days in that period of which some results could not be read.
	Damaged []time.Time
}

// DayTimes is how long a check took on a day of UTC, in seconds.
type DayTimes struct {
	Day      time.Time
	P50, P95 float64
	Timings  health.Timings
}

func (a *Account) addTimings(on day, timings health.Timings) {
	a.Timings.Merge(timings)
	for _, measure := range timings.Measures {
		if measure.Name == health.WholeTime {
			a.Trend = append(a.Trend, DayTimes{on.period().From, measure.Percentile(0.5), measure.Percentile(0.95), timings})
		}
	}
}

// Account reads summaries, and makes those that are missing from the raw results.
func (s *Store) Account(check, vantage string, period results.Period) (account Account, err error) {
	key := stream{check, vantage, results.Scheduled}
	var made []summarised
	var steps []ClockStep
	// One snapshot, so that pruning cannot move a day between the two tables unseen.
	err = s.reading(func(tx *sql.Tx) error {
		id, err := findStream(tx, key)
		if err == nil {
			err = errors.Join(account.addPruned(tx, id, period), readRecords(tx, "clock_step", &steps))
		}
		if err == nil {
			made, err = account.addDays(tx, id, key, period)
		}
		return err
	})
	if err != nil {
		return account, fmt.Errorf("cannot read the history of %s: %w", check, err)
	}
	_ = s.keepSummaries(made) // they only save time, and a reader may not be allowed to write
	var repeated []results.Period
	for _, step := range steps {
		if step.Vantage == vantage && step.Seconds < 0 {
			repeated = append(repeated, results.Period{From: step.At, To: step.At.Add(time.Duration(-step.Seconds) * time.Second)})
		}
	}
	account.Runs = health.InOrder(account.Runs, repeated...)
	return account, nil
}

// findStream gives 0, which no stream has, for one that is not there.
func findStream(tx *sql.Tx, key stream) (id int64, err error) {
	err = tx.QueryRow(`SELECT id FROM streams WHERE check_name = ? AND vantage = ? AND origin = ?`, key.check, key.vantage, key.origin).Scan(&id)
	if errors.Is(err, sql.ErrNoRows) {
		return 0, nil
	}
	return id, err
}

func (a *Account) add(summary health.Summary) {
	a.Runs, a.Jobs = append(a.Runs, summary.Runs...), append(a.Jobs, summary.Jobs...)
}

func (a *Account) addPruned(tx *sql.Tx, id int64, period results.Period) error {
	// The hours are read only of a summary that the period may cut.
	rows, err := tx.Query(`SELECT summary, CASE WHEN last_ms >= ?2 AND first_ms < ?3 + 3600000 AND (first_ms < ?2 + 3600000 OR last_ms >= ?3) THEN hours END
		FROM pruned WHERE stream = ?1 ORDER BY first_ms`, id, period.From.UnixMilli(), period.To.UnixMilli())
	if err != nil {
		return err
	}
	return eachRow(rows, func() error {
		var data, hours sql.RawBytes
		if err := rows.Scan(&data, &hours); err != nil {
			return err
		}
		summary, timings, err := decodeSummary(data, hours)
		a.add(summary)
		if hours != nil {
			summary.Hours = slices.DeleteFunc(summary.Hours, func(hour health.HourSummary) bool { return !period.Holds(hour.Start) })
			timings = summary.Timings()
		}
		if hours != nil || period.Holds(summary.First) {
			a.addTimings(dayOf(summary.First), timings)
		}
		return err
	})
}

// summarised is a day's summary, as of a number of writes.
type summarised struct {
	stream int64
	day    day
	writes int64
	data   []byte
}

func readDays(tx *sql.Tx, query string, id int64) (days []summarised, err error) {
	rows, err := tx.Query(`SELECT day, writes, summary FROM days WHERE stream = ? `+query+` ORDER BY day`, id)
	if err != nil {
		return nil, err
	}
	err = eachRow(rows, func() error {
		days = append(days, summarised{stream: id})
		last := &days[len(days)-1]
		return rows.Scan(&last.day, &last.writes, &last.data)
	})
	return days, err
}

func (a *Account) addDays(tx *sql.Tx, id int64, key stream, period results.Period) (made []summarised, err error) {
	days, err := readDays(tx, "", id)
	if err != nil {
		return nil, err
	}
	for _, kept := range days {
		whole := kept.day.period()
		part := whole.Within(period)
		summary, timings, err := decodeSummary(kept.data, nil)
		if err != nil {
			summary, err = summarise(tx, id, key, whole)
			if err == nil {
				kept.data = encodeSummary(summary)
				made = append(made, kept)
			}
			timings = summary.Timings()
		}
		a.add(summary)
		if inside := part.Holds(summary.First) && part.Holds(summary.Last); !inside && part.Length() > 0 && (err == nil || errors.Is(err, errDamaged)) {
			summary, err = summarise(tx, id, key, part)
			timings = summary.Timings()
		}
		if err != nil && !errors.Is(err, errDamaged) {
			return nil, err
		}
		if part.Length() > 0 {
			a.addTimings(kept.day, timings)
			if err != nil {
				a.Damaged = append(a.Damaged, whole.From)
			}
		}
	}
	return made, nil
}

// summarise leaves out the results that a pruned summary covers, which an import may have brought again.
func summarise(tx *sql.Tx, id int64, key stream, period results.Period) (health.Summary, error) {
	pruned, err := prunedIn(tx, id, period)
	if err != nil {
		return health.Summary{}, err
	}
	var summariser health.Summariser
	err = scanStream(tx, id, key, period, func(result results.Result) error {
		if !slices.ContainsFunc(pruned, func(summary health.Summary) bool { return summary.Covers(result.Start) }) {
			summariser.Add(result)
		}
		return nil
	})
	return summariser.Summary(), err
}

// prunedIn gives the whole summaries that reach into the period.
func prunedIn(tx *sql.Tx, id int64, period results.Period) (summaries []health.Summary, err error) {
	rows, err := tx.Query(`SELECT summary, hours FROM pruned WHERE stream = ? AND last_ms >= ? AND first_ms < ? ORDER BY first_ms`,
		id, period.From.UnixMilli(), period.To.UnixMilli())
	if err != nil {
		return nil, err
	}
	err = eachRow(rows, func() error {
		var data, hours []byte
		if err := rows.Scan(&data, &hours); err != nil {
			return err
		}
		summary, _, err := decodeSummary(data, hours)
		summaries = append(summaries, summary)
		return err
	})
	return summaries, err
}

// keepSummaries passes over today's, which the next result would undo.
func (s *Store) keepSummaries(made []summarised) error {
	made = slices.DeleteFunc(made, func(one summarised) bool { return one.day == dayOf(time.Now()) })
	if len(made) == 0 || !s.Works() {
		return nil
	}
	return s.write(func(tx *sql.Tx) (err error) {
		for _, one := range made {
			if err == nil {
				_, err = tx.Exec(`UPDATE days SET summary = ? WHERE stream = ? AND day = ? AND writes = ?`, one.data, one.stream, one.day, one.writes)
			}
		}
		return err
	})
}

// Summarise makes the summaries of past days that lack one, so that no report has to.
func (s *Store) Summarise(ctx context.Context) error {
	streams, err := s.allStreams()
	for id, key := range streams {
		var made []summarised
		failure := s.reading(func(tx *sql.Tx) error {
			days, err := readDays(tx, "AND summary IS NULL", id)
			for _, one := range days {
				if key.origin == results.Scheduled && one.day != dayOf(time.Now()) && ctx.Err() == nil {
					summary, failure := summarise(tx, id, key, one.day.period())
					err = errors.Join(err, failure)
					if failure == nil {
						one.data = encodeSummary(summary)
						made = append(made, one)
					}
				}
			}
			return err
		})
		err = errors.Join(err, failure, s.keepSummaries(made))
	}
	return err
}
