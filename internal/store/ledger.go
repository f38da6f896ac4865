package store

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"hpcanary/internal/health/userjobs"
	"hpcanary/internal/lib/ledger"
)

// Ledger is the pages of one cluster, as one prober has them. They are never pruned.
type Ledger struct {
	store            *Store
	vantage, cluster string
}

// Ledger needs no closing.
func (s *Store) Ledger(vantage, cluster string) Ledger {
	return Ledger{store: s, vantage: vantage, cluster: cluster}
}

// Update changes the page of an hour, which may be new, and commits it. It refuses a page that is not sound.
func (l Ledger) Update(hour int64, change func(*ledger.Page)) error {
	return l.store.doUnlessHung(func() error {
		return l.store.write(func(tx *sql.Tx) error { return l.update(tx, hour, change) })
	})
}

func (l Ledger) update(tx *sql.Tx, hour int64, change func(*ledger.Page)) error {
	page, err := l.readPage(tx, hour)
	if isWorseThanDamage(err) { // a damaged page is made anew
		return err
	}
	change(&page)
	if err := page.Check(); err != nil {
		return err
	}
	summary, _ := json.Marshal(page.Summary()) // it holds only numbers
	const upsert = `INSERT INTO ledger VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET summary = excluded.summary, page = excluded.page`
	_, err = tx.Exec(upsert, l.vantage, l.cluster, hour, string(summary), encodePage(page))
	return err
}

// readPage gives an empty page for one that is absent or damaged.
func (l Ledger) readPage(tx *sql.Tx, hour int64) (ledger.Page, error) {
	page := ledger.Page{Vantage: l.vantage, Cluster: l.cluster, Head: ledger.Head{Hour: hour}}
	var data []byte
	err := tx.QueryRow(`SELECT page FROM ledger WHERE vantage = ? AND cluster = ? AND hour = ?`, l.vantage, l.cluster, hour).Scan(&data)
	if errors.Is(err, sql.ErrNoRows) {
		return page, nil
	}
	if err != nil {
		return page, err
	}
	return decodePage(data, page)
}

// rowReader is a database, or a transaction.
type rowReader interface {
	QueryRow(query string, args ...any) *sql.Row
}

// hasLedger is false of a database of an older schema, which a reader may not be allowed to migrate.
func hasLedger(db rowReader) bool {
	has := true
	_ = db.QueryRow(`SELECT count(*) FROM sqlite_schema WHERE name = 'ledger'`).Scan(&has) // the next query would fail too
	return has
}

// Summaries lists those of the pages that reach into the span, oldest first.
func (l Ledger) Summaries(span ledger.Span) ([]ledger.Summary, error) {
	const query = `SELECT summary FROM ledger WHERE vantage = ? AND cluster = ? AND hour >= ? AND hour < ? ORDER BY hour`
	return unlessHung(l.store, func() (summaries []ledger.Summary, _ error) {
		err := l.store.reading(func(tx *sql.Tx) error {
			if !hasLedger(tx) {
				return nil
			}
			texts, err := readTexts(tx.Query(query, l.vantage, l.cluster, ledger.HourOf(span.From), span.To))
			for _, text := range texts {
				var summary ledger.Summary
				if json.Unmarshal([]byte(text), &summary) == nil { // a damaged page counts as unread
					summaries = append(summaries, summary)
				}
			}
			return err
		})
		return summaries, err
	})
}

// Pages visits the pages of some of those summaries, in their order.
func (l Ledger) Pages(summaries []ledger.Summary, visit func(ledger.Page)) error {
	return l.store.reading(func(tx *sql.Tx) error {
		for _, summary := range summaries {
			page, err := l.readPage(tx, summary.Hour)
			if err != nil {
				return fmt.Errorf("cannot read the users' jobs of %s at %s: %w", l.cluster, ledger.Time(summary.Hour), err)
			}
			visit(page)
		}
		return nil
	})
}

// Notes lists those on its jobs, oldest first: its own vantage's, and those of any others.
func (l Ledger) Notes(others ...string) ([]userjobs.Note, error) {
	overlay, err := l.store.Overlay()
	isOfOther := func(note userjobs.Note) bool {
		return (note.Vantage != l.vantage && !slices.Contains(others, note.Vantage)) || note.Cluster != l.cluster
	}
	return slices.DeleteFunc(slices.Clone(overlay.JobNotes), isOfOther), err
}

// exportPages visits the pages that reach into the span, of the clusters that are wanted.
func exportPages(tx *sql.Tx, span ledger.Span, isWanted func(cluster string) bool, visit func(ledger.Page) error) error {
	if !hasLedger(tx) {
		return nil
	}
	const query = `SELECT vantage, cluster, page FROM ledger WHERE hour >= ? AND hour < ? ORDER BY vantage, cluster, hour`
	rows, err := tx.Query(query, ledger.HourOf(span.From), span.To)
	if err != nil {
		return err
	}
	return eachRow(rows, func() error {
		var page ledger.Page
		var data []byte
		if err := rows.Scan(&page.Vantage, &page.Cluster, &data); err != nil || !isWanted(page.Cluster) {
			return err
		}
		page, err := decodePage(data, page)
		if err != nil {
			return err
		}
		return visit(page)
	})
}

// batchPage is a page of an import, compressed.
type batchPage struct {
	vantage, cluster string
	data             []byte
}

// importPages commits each day's worth by itself, so that a year's import does not hold up a daemon. It is safe to repeat.
func (s *Store) importPages(pages []batchPage) error {
	const together = 24
	for len(pages) > 0 {
		some := pages[:min(together, len(pages))]
		pages = pages[len(some):]
		err := s.write(func(tx *sql.Tx) (err error) {
			for _, one := range some {
				page, _ := decodePage(one.data, ledger.Page{}) // it was encoded just now
				err = errors.Join(err, s.Ledger(one.vantage, one.cluster).update(tx, page.Hour, func(own *ledger.Page) { own.Add(page) }))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
