package output

import (
	"bufio"
	"encoding/json"
	"io"

	"hpcanary/canary"
	"hpcanary/canary/sweep"
	"hpcanary/internal/health"
	"hpcanary/results"
)

// WriteJSON prints one document.
func WriteJSON[T any](out io.Writer, document T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(document)
}

// Outcome is the JSON of the commands probe and status.
type Outcome struct {
	Status results.Status `json:"status"`
	// Daemon says whether one is running. Only status has it.
	Daemon  *bool            `json:"daemon,omitempty"`
	Checks  []checkOutcome   `json:"checks"`
	Results []results.Result `json:"results"`
	// Only status has the Situation, the Probers and the Coverage.
	Situation
	Probers
	Coverage []canary.CoverageSummary `json:"coverage,omitempty"`
	// Only probe has the Decision and the Comparison.
	Decision   *sweep.Decision   `json:"decision,omitempty"`
	Comparison *sweep.Comparison `json:"comparison,omitempty"`
}

type checkOutcome struct {
	Check string `json:"check"`
	results.Finding
}

// NewOutcome lists every check. One that has never run has no results.
func NewOutcome(states []health.State) Outcome {
	outcome := Outcome{Status: health.Overall(states), Checks: []checkOutcome{}, Results: []results.Result{}}
	for _, state := range states {
		outcome.Checks = append(outcome.Checks, checkOutcome{Check: state.Verdict.Check, Finding: state.Verdict.Finding})
		if !state.Verdict.Start.IsZero() {
			outcome.Results = append(outcome.Results, state.Results()...)
		}
	}
	return outcome
}

// StreamResults prints {"results": [...]} without holding them all in memory. The function each must visit every result in turn.
func StreamResults(out io.Writer, each func(visit func(results.Result) error) error) error {
	buffered := bufio.NewWriter(out)
	_, _ = buffered.WriteString(`{"results": [`) // Flush returns any error
	separator := "\n"
	err := each(func(result results.Result) error {
		record, err := json.Marshal(result)
		_, _ = buffered.WriteString(separator + string(record))
		separator = ",\n"
		return err
	})
	if err != nil {
		return err
	}
	_, _ = buffered.WriteString("\n]}\n")
	return buffered.Flush()
}
