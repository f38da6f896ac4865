package health

import (
	"fmt"
	"math"
	"slices"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

const (
	longestMessage = 1000
	longestName    = 200
)

// Clean makes what came from a cluster or an import safe to store and show.
func Clean(result results.Result) results.Result {
	if !result.Status.Valid() {
		result.Finding = fault.Unknown(results.ReasonAgent, "", fmt.Sprintf("a result came with the status %q", result.Status)).Finding
	}
	result.Target, result.Phase = plaintext.Line(result.Target, longestName), plaintext.Line(result.Phase, longestName)
	result.Reason = results.Reason(plaintext.Line(string(result.Reason), longestName))
	result.Message = plaintext.Line(result.Message, longestMessage)
	result.Notes = slices.Clone(result.Notes)
	for i, note := range result.Notes {
		result.Notes[i].Name = plaintext.Line(note.Name, longestName)
		result.Notes[i].Value = plaintext.Line(note.Value, longestMessage)
	}
	result.Troubles = slices.Clone(result.Troubles)
	for i, trouble := range result.Troubles {
		result.Troubles[i] = cleanTrouble(trouble)
	}
	for _, measures := range []*results.Measures{&result.Phases, &result.Values} {
		unfit := func(measure results.Entry[float64]) bool {
			return math.IsNaN(measure.Value) || math.IsInf(measure.Value, 0) || measure.Name != plaintext.Line(measure.Name, longestName)
		}
		if slices.ContainsFunc(*measures, unfit) {
			*measures = slices.DeleteFunc(slices.Clone(*measures), unfit)
		}
	}
	return result
}

func cleanTrouble(trouble results.Trouble) results.Trouble {
	trouble.Finding = Clean(results.Result{Finding: trouble.Finding}).Finding
	trouble.Cause.Part = results.Part(plaintext.Line(string(trouble.Cause.Part), longestName))
	trouble.Cause.Of = plaintext.Line(trouble.Cause.Of, longestMessage)
	trouble.Targets = cleanNames(trouble.Targets)
	trouble.SubmitHosts = cleanNames(trouble.SubmitHosts)
	return trouble
}

func cleanNames(names []string) (clean []string) {
	for _, name := range names {
		clean = append(clean, plaintext.Line(name, longestName))
	}
	return clean
}
