package store

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/results"
)

const (
	dayLength    = 24 * time.Hour
	secondsInDay = 86400
)

// day counts days of UTC from 1970.
type day int64

func dayOf(moment time.Time) day { return day(moment.Truncate(dayLength).Unix() / secondsInDay) }

func (d day) start() time.Time { return time.Unix(int64(d)*secondsInDay, 0).UTC() }

func (d day) period() results.Period { return results.Period{From: d.start(), To: (d + 1).start()} }

// dayRow is a day on which a stream has raw results.
type dayRow struct {
	stream int64
	day    day
	// writes counts the changes to the day. A summary is made outside any write, and is kept only if this has not changed meanwhile.
	writes int64
	// summary is encoded, and is nil until one has been made.
	summary []byte
}

// touchDay notes that a day's results have changed. It drops the day's summary, and counts the write.
func touchDay(tx *sql.Tx, id int64, touched day) error {
	const upsert = `INSERT INTO days VALUES (?, ?, 1, NULL) ON CONFLICT DO UPDATE SET writes = writes + 1, summary = NULL`
	_, err := tx.Exec(upsert, id, touched)
	return err
}

// readDays returns a stream's days, oldest first.
func readDays(tx *sql.Tx, id int64) ([]dayRow, error) {
	return queryDays(tx, `SELECT day, writes, summary FROM days WHERE stream = ? ORDER BY day`, id)
}

func readDaysWithoutSummary(tx *sql.Tx, id int64) ([]dayRow, error) {
	return queryDays(tx, `SELECT day, writes, summary FROM days WHERE stream = ? AND summary IS NULL ORDER BY day`, id)
}

func queryDays(tx *sql.Tx, query string, id int64) (days []dayRow, err error) {
	rows, err := tx.Query(query, id)
	if err != nil {
		return nil, err
	}
	err = eachRow(rows, func() error {
		row := dayRow{stream: id}
		err := rows.Scan(&row.day, &row.writes, &row.summary)
		days = append(days, row)
		return err
	})
	return days, err
}

// Summarise makes the summaries of past days that lack one, so that no report has to.
func (s *Store) Summarise(ctx context.Context) error {
	streams, err := s.allStreams()
	for id, key := range streams {
		if key.origin == results.Scheduled {
			err = errors.Join(err, s.summariseStream(ctx, id, key))
		}
	}
	return err
}

// summariseStream goes on past a day that cannot be read.
func (s *Store) summariseStream(ctx context.Context, id int64, key stream) error {
	var made []dayRow
	err := s.reading(func(tx *sql.Tx) error {
		days, err := readDaysWithoutSummary(tx, id)
		for _, row := range days {
			if row.day == dayOf(time.Now()) || ctx.Err() != nil {
				continue
			}
			summary, dayErr := summarise(tx, id, key, row.day.period())
			if dayErr != nil {
				err = errors.Join(err, dayErr)
				continue
			}
			row.summary = encodeSummary(summary)
			made = append(made, row)
		}
		return err
	})
	return errors.Join(err, s.keepSummaries(made))
}

// summarise sums up a stream's raw results in a period. It leaves out those that a pruned summary covers, which an import
// may have brought again. If a chunk is damaged, it returns the summary of the rest, with an error that wraps errDamaged.
func summarise(tx *sql.Tx, id int64, key stream, period results.Period) (health.Summary, error) {
	pruned, err := prunedIn(tx, id, period)
	if err != nil {
		return health.Summary{}, err
	}
	var summariser health.Summariser
	err = scanStream(tx, id, key, period, func(result results.Result) error {
		if !anyCovers(pruned, result.Start) {
			summariser.Add(result)
		}
		return nil
	})
	return summariser.Summary(), err
}

func anyCovers(summaries []health.Summary, start time.Time) bool {
	return slices.ContainsFunc(summaries, func(summary health.Summary) bool { return summary.Covers(start) })
}

// keepSummaries stores the summaries of days that have not changed since they were read.
// It passes over today's, which the next result would drop again.
func (s *Store) keepSummaries(made []dayRow) error {
	made = slices.DeleteFunc(made, func(row dayRow) bool { return row.day == dayOf(time.Now()) })
	if len(made) == 0 || !s.Works() {
		return nil
	}
	return s.write(func(tx *sql.Tx) error {
		const update = `UPDATE days SET summary = ? WHERE stream = ? AND day = ? AND writes = ?`
		for _, row := range made {
			if _, err := tx.Exec(update, row.summary, row.stream, row.day, row.writes); err != nil {
				return err
			}
		}
		return nil
	})
}
