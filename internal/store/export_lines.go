package store

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"slices"

	"hpcanary/internal/health"
	"hpcanary/internal/health/userjobs"
	"hpcanary/internal/lib/ledger"
	"hpcanary/results"
)

// lineKind says what a line of an export holds. An export is JSON Lines, and each line that is no result has its kind under "record".
type lineKind string

const (
	kindResult  lineKind = ""
	kindRules   lineKind = "rules"
	kindWindow  lineKind = "maintenance"
	kindNote    lineKind = "note"
	kindStep    lineKind = "clock_step"
	kindSummary lineKind = "summary"
	kindPage    lineKind = "ledger"
	kindJobNote lineKind = "job_note"
	kindEnd     lineKind = "end"
)

type lineTag struct {
	Record lineKind `json:"record"`
}

type (
	rulesLine struct {
		lineTag
		ImportedRules
		// HasEnd says that an end line closes the export which this line begins. Without one, the file has been cut short.
		HasEnd bool `json:"has_end,omitempty"`
	}
	windowLine struct {
		lineTag
		health.Window
	}
	noteLine struct {
		lineTag
		health.Note
	}
	stepLine struct {
		lineTag
		ClockStep
	}
	summaryLine struct {
		lineTag
		Pruned
	}
	pageLine struct {
		lineTag
		ledger.Page
	}
	jobNoteLine struct {
		lineTag
		userjobs.Note
	}
)

// WriteExport writes an export, from its rules to its end line. If no checks are named, it writes those of all.
// State is nil if nothing has been recorded.
func WriteExport(out io.Writer, state *Store, rules ImportedRules, checks []string, period results.Period) error {
	buffered := bufio.NewWriter(out)
	lines := json.NewEncoder(buffered)
	err := lines.Encode(rulesLine{lineTag: lineTag{kindRules}, ImportedRules: rules, HasEnd: true})
	isWanted := func(cluster string) bool { return len(checks) == 0 || rules.KeepLedger(cluster, checks) }
	wantsJobs := func(cluster string) bool {
		readsThem := func(name string) bool { return rules.ReadsRecords(name) && rules.Of(name).Cluster == cluster }
		return len(checks) == 0 || slices.ContainsFunc(checks, readsThem)
	}
	if err == nil && state != nil {
		err = state.Export(checks, period, Visitor{
			Overlay: func(overlay Overlay) error {
				notesErr := writeJobNotes(lines, overlay, wantsJobs, period)
				return errors.Join(writeOverlay(lines, overlay, rules.Vantage, checks, period), notesErr)
			},
			IsWanted: isWanted,
			Page: func(page ledger.Page) error {
				if !wantsJobs(page.Cluster) {
					page.Head = ledger.Head{Hour: page.Hour}
					page.Reading = ledger.Reading{}
				}
				return lines.Encode(pageLine{lineTag{kindPage}, page})
			},
			Pruned: func(pruned Pruned) error { return lines.Encode(summaryLine{lineTag{kindSummary}, pruned}) },
			Result: func(result results.Result) error { return lines.Encode(result) },
		})
	}
	if _, isSalvaged := errors.AsType[Losses](err); err == nil || isSalvaged {
		err = errors.Join(err, lines.Encode(lineTag{kindEnd}))
	}
	return errors.Join(err, buffered.Flush())
}

// writeOverlay writes the part of the overlay that bears on the checks and the period. It gives this prober's own windows
// its vantage. It keeps every note from before the period's end, since the incident may have gone on after the note was written.
func writeOverlay(lines *json.Encoder, overlay Overlay, vantage string, checks []string, period results.Period) (err error) {
	for _, other := range overlay.Rules {
		if other.Vantage != vantage {
			err = errors.Join(err, lines.Encode(rulesLine{lineTag: lineTag{kindRules}, ImportedRules: other}))
		}
	}
	for _, window := range overlay.Windows {
		window.Vantage = cmp.Or(window.Vantage, vantage)
		isOfChecks := len(checks) == 0 || slices.ContainsFunc(checks, window.Covers)
		if isOfChecks && window.Within(period).Length() > 0 {
			err = errors.Join(err, lines.Encode(windowLine{lineTag{kindWindow}, window}))
		}
	}
	for _, note := range overlay.Notes {
		isOfChecks := len(checks) == 0 || slices.Contains(checks, note.Check)
		if isOfChecks && note.From.Before(period.To) {
			err = errors.Join(err, lines.Encode(noteLine{lineTag{kindNote}, note}))
		}
	}
	for _, step := range overlay.Steps {
		if period.Holds(step.At) {
			err = errors.Join(err, lines.Encode(stepLine{lineTag{kindStep}, step}))
		}
	}
	return err
}

func writeJobNotes(lines *json.Encoder, overlay Overlay, isWanted func(cluster string) bool, period results.Period) (err error) {
	for _, note := range overlay.JobNotes {
		if isWanted(note.Cluster) && period.Holds(note.End) {
			err = errors.Join(err, lines.Encode(jobNoteLine{lineTag{kindJobNote}, note}))
		}
	}
	return err
}
