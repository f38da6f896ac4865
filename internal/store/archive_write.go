package store

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"slices"

	"hpcanary/internal/health"
	"hpcanary/results"
)

// This file writes and reads results as JSON Lines. A line with a "record" key is not a result.

// The kinds of record.
const (
	kindRules   = "rules"
	kindWindow  = "maintenance"
	kindNote    = "note"
	kindStep    = "clock_step"
	kindSummary = "summary"
)

type tag struct {
	Record string `json:"record"`
}

type (
	rulesLine struct {
		tag
		Imported
	}
	windowLine struct {
		tag
		health.Window
	}
	noteLine struct {
		tag
		health.Note
	}
	stepLine struct {
		tag
		ClockStep
	}
	summaryLine struct {
		tag
		Pruned
	}
)

// WriteExport writes the rules first. Without checks it writes those of all, and state may be nil.
func WriteExport(out io.Writer, state *Store, rules Imported, checks []string, period results.Period) error {
	buffered := bufio.NewWriter(out)
	lines := json.NewEncoder(buffered)
	err := lines.Encode(rulesLine{tag{kindRules}, rules})
	if err == nil && state != nil {
		err = state.Export(checks, period, Visitor{
			Overlay: func(overlay Overlay) error { return writeOverlay(lines, overlay, rules.Vantage, checks, period) },
			Pruned:  func(pruned Pruned) error { return lines.Encode(summaryLine{tag{kindSummary}, pruned}) },
			Result:  func(result results.Result) error { return lines.Encode(result) },
		})
	}
	return errors.Join(err, buffered.Flush())
}

// writeOverlay keeps every note from before the period's end, since its incident may have gone on after it was written.
func writeOverlay(lines *json.Encoder, overlay Overlay, vantage string, checks []string, period results.Period) (err error) {
	for _, other := range overlay.Rules {
		if other.Vantage != vantage {
			err = errors.Join(err, lines.Encode(rulesLine{tag{kindRules}, other}))
		}
	}
	for _, window := range overlay.Windows {
		window.Vantage = cmp.Or(window.Vantage, vantage)
		if window.Within(period).Length() > 0 && (len(checks) == 0 || slices.ContainsFunc(checks, window.Covers)) {
			err = errors.Join(err, lines.Encode(windowLine{tag{kindWindow}, window}))
		}
	}
	for _, note := range overlay.Notes {
		if note.From.Before(period.To) && (len(checks) == 0 || slices.Contains(checks, note.Check)) {
			err = errors.Join(err, lines.Encode(noteLine{tag{kindNote}, note}))
		}
	}
	for _, step := range overlay.Steps {
		if period.Holds(step.At) {
			err = errors.Join(err, lines.Encode(stepLine{tag{kindStep}, step}))
		}
	}
	return err
}
