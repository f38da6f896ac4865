package web

import (
	"bytes"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"hpcanary/config"
	"hpcanary/internal/output"
	"hpcanary/internal/report"
	"hpcanary/internal/store"
	"hpcanary/results"
)

const everyRecord = `{"record": "rules", "timezone": "UTC", "scheduled": "down", "unknown": "excluded", "month_day": 1, "excused": ["outside"], "targets": [{"of": "s", "at_least": 0.9}], "services": [{"service": "s", "members": ["c", "d"]}], "checks": [{"check": "d", "needs": ["c"], "interval_seconds": 60, "after": 1}]}
{"check": "c", "target": "n1", "status": "fail", "reason": "timeout", "message": "m", "start": "2027-03-09T02:00:00Z", "valid_until": "2027-03-09T03:00:00Z", "notes": {"kernel": "5.1"}}
{"check": "d", "target": "all", "status": "pass", "seconds": 1, "start": "2027-03-09T02:00:00Z", "valid_until": "2027-03-09T03:00:00Z", "phases": {"a": 1}, "values": {"total": 9, "available": 8}}
{"record": "maintenance", "id": "m", "why": "w", "from": "2027-03-09T02:00:00Z", "to": "2027-03-09T02:10:00Z", "declared": "2027-03-01T00:00:00Z"}
{"record": "note", "check": "c", "responsible": "outside", "why": "w", "from": "2027-03-09T02:00:00Z", "to": "2027-03-09T02:30:00Z", "written": "2027-03-09T04:00:00Z"}
{"record": "clock_step", "at": "2027-03-09T02:30:00Z", "seconds": -60}
{"record": "summary", "check": "d", "first": "2027-03-08T01:00:00Z", "last": "2027-03-08T02:00:00Z", "runs": [{"from": "2027-03-08T01:00:00Z", "last": "2027-03-08T02:00:00Z", "until": "2027-03-08T03:00:00Z", "count": 2, "status": "fail"}], "jobs": [{"at": "2027-03-08T01:00:00Z", "status": "pass"}], "hours": [{"start": "2027-03-08T01:00:00Z", "measures": [{"name": "seconds", "lowest": 9, "counts": [1, 2], "max": 1}]}]}`

// FuzzImport takes whatever is admitted through to each form of report.
func FuzzImport(f *testing.F) {
	if _, err := store.ReadExport(strings.NewReader(everyRecord), "in", "v"); err != nil {
		f.Fatal(err)
	}
	f.Add(everyRecord)
	f.Fuzz(func(t *testing.T, lines string) {
		batch, err := store.ReadExport(strings.NewReader(lines), "in", "v")
		if err != nil {
			return
		}
		books := booksOf(t, batch)
		var text, other bytes.Buffer
		figures := books.Report(nil)
		screen := output.Screen{Out: &text, Width: 80}
		output.PrintReport(screen, figures)
		err = errors.Join(output.WriteJSON(&other, figures), output.WriteReportCSV(&other, figures), WriteReportHTML(&other, figures))
		for _, incident := range books.Incidents {
			dossier, readErr := output.DossierOf(books, nil, incident)
			output.PrintDossier(screen, dossier, time.UTC)
			err = errors.Join(err, readErr, output.WriteJSON(&other, dossier))
		}
		if err != nil || bytes.ContainsFunc(text.Bytes(), func(r rune) bool { return r < ' ' && r != '\n' }) {
			t.Errorf("%v, from %q", err, &text)
		}
		for _, line := range figures.Lines() {
			if (line.Up+line.Down+line.Scheduled+line.Unknown).Duration() != figures.Length() || min(line.Up, line.Down, line.Scheduled, line.Unknown) < 0 {
				t.Errorf("the times do not add up: %+v", line)
			}
		}
	})
}

func booksOf(t *testing.T, batch *store.Batch) *report.History {
	t.Helper()
	state, err := store.Open(t.TempDir(), slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = state.Close() })
	_, importErr := state.Import(batch, store.NewDeriver(func(string) config.Quorum { return config.Quorum{Share: 1} }))
	source := report.Source{Store: state, Vantage: "v", Rules: config.DefaultRules(), Now: time.Date(2027, 3, 10, 0, 0, 0, 0, time.UTC)}
	overlay, overlayErr := state.Overlay()
	if imported := overlay.RulesOf("v"); imported != nil {
		source.Rules = *imported
	}
	source.Checks, err = source.EveryCheck()
	books, openErr := source.Open(nil, results.Period{From: source.Now.AddDate(0, 0, -3), To: source.Now})
	err = errors.Join(err, importErr, overlayErr, openErr)
	if err != nil {
		t.Fatal(err)
	}
	return books
}
