package store

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/results"
)

// Account is a check's scheduled results from one vantage, in the form that figures are made from.
type Account struct {
	// Runs, which are InOrder, and Jobs are of all time.
	Runs []health.Run
	Jobs []health.JobSummary
	// Timings and Trend are of the period that was asked for. Where results have been pruned, an hour counts if it begins in it.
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

// Account reads a check's account from the summaries of its days. It makes those that are missing from the raw results.
func (s *Store) Account(check, vantage string, period results.Period) (account Account, err error) {
	key := scheduledStream(check, vantage)
	var made []dayRow
	var steps []ClockStep
	// It reads one snapshot, so that pruning cannot move a day from one table to the other in between.
	err = s.reading(func(tx *sql.Tx) error {
		id, err := findStream(tx, key)
		if err != nil {
			return err
		}
		prunedErr := account.addPrunedDays(tx, id, period)
		stepsErr := readRecords(tx, overlayStep, &steps)
		if err := errors.Join(prunedErr, stepsErr); err != nil {
			return err
		}
		made, err = account.addRawDays(tx, id, key, period)
		return err
	})
	if err != nil {
		return account, fmt.Errorf("cannot read the history of %s: %w", check, err)
	}
	_ = s.keepSummaries(made) // they only save time, and a reader may not be allowed to write
	account.Runs = health.InOrder(account.Runs, repeatedTime(steps, vantage)...)
	return account, nil
}

// repeatedTime lists the periods that a vantage's clock went through twice, because it was set back.
func repeatedTime(steps []ClockStep, vantage string) (repeated []results.Period) {
	for _, step := range steps {
		if step.Vantage == vantage && step.Seconds < 0 {
			length := time.Duration(-step.Seconds) * time.Second
			repeated = append(repeated, results.Period{From: step.At, To: step.At.Add(length)})
		}
	}
	return repeated
}

func (a *Account) addRunsAndJobs(summary health.Summary) {
	a.Runs = append(a.Runs, summary.Runs...)
	a.Jobs = append(a.Jobs, summary.Jobs...)
}

func (a *Account) addTimings(on day, timings health.Timings) {
	a.Timings.Merge(timings)
	for _, measure := range timings.Measures {
		if measure.Name == health.WholeTime {
			times := DayTimes{Day: on.start(), P50: measure.Percentile(0.5), P95: measure.Percentile(0.95), Timings: timings}
			a.Trend = append(a.Trend, times)
		}
	}
}

// addPrunedDays adds the summaries that have taken the place of raw results.
func (a *Account) addPrunedDays(tx *sql.Tx, id int64, period results.Period) error {
	// A summary's hours are read only if the period may cut it. Otherwise its total will do. 3600000 ms is an hour.
	const query = `SELECT summary,
		CASE WHEN last_ms >= ?2 AND first_ms < ?3 + 3600000 AND (first_ms < ?2 + 3600000 OR last_ms >= ?3) THEN hours END
		FROM pruned WHERE stream = ?1 ORDER BY first_ms`
	rows, err := tx.Query(query, id, period.From.UnixMilli(), period.To.UnixMilli())
	if err != nil {
		return err
	}
	isOutside := func(hour health.HourSummary) bool { return !period.Holds(hour.Start) }
	return eachRow(rows, func() error {
		var data, hours sql.RawBytes
		if err := rows.Scan(&data, &hours); err != nil {
			return err
		}
		summary, total, err := decodeSummary(data, hours)
		if err != nil {
			return err
		}
		a.addRunsAndJobs(summary)
		if hours != nil {
			summary.Hours = slices.DeleteFunc(summary.Hours, isOutside)
			a.addTimings(dayOf(summary.First), summary.Timings())
		} else if period.Holds(summary.First) {
			a.addTimings(dayOf(summary.First), total)
		}
		return nil
	})
}

// addRawDays adds the days that still have their raw results. It returns the summaries that it had to make.
func (a *Account) addRawDays(tx *sql.Tx, id int64, key stream, period results.Period) (made []dayRow, err error) {
	days, err := readDays(tx, id)
	if err != nil {
		return nil, err
	}
	for _, row := range days {
		summary, timings, err := decodeSummary(row.summary, nil)
		if err != nil { // the day has no summary, or a damaged one
			summary, err = summarise(tx, id, key, row.day.period())
			timings = summary.Timings()
			if err == nil {
				row.summary = encodeSummary(summary)
				made = append(made, row)
			}
		}
		if isWorseThanDamage(err) {
			return nil, err
		}
		a.addRunsAndJobs(summary)

		part := row.day.period().Within(period)
		if part.Length() == 0 {
			continue
		}
		if !part.Holds(summary.First) || !part.Holds(summary.Last) { // the period cuts the day, so only a part of its timings counts
			summary, err = summarise(tx, id, key, part)
			timings = summary.Timings()
		}
		if isWorseThanDamage(err) {
			return nil, err
		}
		a.addTimings(row.day, timings)
		if err != nil {
			a.Damaged = append(a.Damaged, row.day.start())
		}
	}
	return made, nil
}

// isWorseThanDamage reports whether an error ends the reading. A damaged chunk does not: its time counts as unknown.
func isWorseThanDamage(err error) bool { return err != nil && !errors.Is(err, errDamaged) }
