package web

import (
	"bytes"
	_ "embed"
	"io"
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

// everyRecord is an export with one record of each kind.
//
//go:embed testdata/every_record.jsonl
var everyRecord string

// FuzzImport takes whatever an import admits through to each form of the report, and of its incidents.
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
		history := importedHistory(t, batch)
		figures := history.Report(nil)
		var text bytes.Buffer
		screen := output.Screen{Out: &text, Width: 80}
		output.PrintReport(screen, figures)
		mustWork(t, output.WriteJSON(io.Discard, figures))
		mustWork(t, output.WriteReportCSV(io.Discard, figures))
		mustWork(t, WriteReportHTML(io.Discard, figures))
		for _, incident := range history.Incidents {
			dossier, err := output.DossierOf(history, nil, incident)
			mustWork(t, err)
			output.PrintDossier(screen, dossier, time.UTC)
			mustWork(t, output.WriteJSON(io.Discard, dossier))
		}
		isControl := func(r rune) bool { return r < ' ' && r != '\n' }
		if bytes.ContainsFunc(text.Bytes(), isControl) {
			t.Errorf("a control character reached the terminal: %q", &text)
		}
		for _, line := range figures.Lines() {
			sum := line.Up + line.Down + line.Scheduled + line.Unknown
			least := min(line.Up, line.Down, line.Scheduled, line.Unknown)
			if sum.Duration() != figures.Length() || least < 0 {
				t.Errorf("the times do not add up: %+v", line)
			}
		}
	})
}

// importedHistory imports the batch into a new store, and opens its last three days under the rules that came with it.
func importedHistory(t *testing.T, batch *store.Batch) *report.History {
	t.Helper()
	state, err := store.Open(t.TempDir(), slog.New(slog.DiscardHandler))
	mustWork(t, err)
	t.Cleanup(func() { _ = state.Close() })
	deriver := store.NewDeriver(func(string) config.Quorum { return config.Quorum{Share: 1} })
	_, err = state.Import(batch, deriver)
	mustWork(t, err)

	now := time.Date(2027, 3, 10, 0, 0, 0, 0, time.UTC)
	source := report.Source{Store: state, Vantage: "v", Rules: config.DefaultRules(), Now: now}
	overlay, err := state.Overlay()
	mustWork(t, err)
	if imported := overlay.RulesOf("v"); imported != nil {
		source.Rules = *imported
	}
	source.Checks, err = source.EveryCheck()
	mustWork(t, err)
	history, err := source.Open(nil, results.Period{From: now.AddDate(0, 0, -3), To: now})
	mustWork(t, err)
	return history
}

func mustWork(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
