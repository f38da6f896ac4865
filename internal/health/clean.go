package health

import (
	"fmt"
	"math"
	"slices"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

// LongestName bounds the name of a check or a target.
const LongestName = 200

const (
	longestMessage = 1000
	// longestHostList leaves room for a job on every node of the largest machines.
	longestHostList = 200_000
	mostGPUs        = 128
)

// Clean makes a result from a cluster or an import safe to store and show. It changes none of the slices that it is given.
func Clean(result results.Result) results.Result {
	result.Target = cleanName(result.Target)
	result.Finding = cleanFinding(result.Finding)
	result.Phases = cleanMeasures(result.Phases)
	result.Values = cleanMeasures(result.Values)
	result.Notes = slices.Clone(result.Notes)
	for i, note := range result.Notes {
		result.Notes[i].Name = cleanName(note.Name)
		result.Notes[i].Value = cleanMessage(note.Value)
		if note.Name == results.NoteNodes || note.Name == results.NoteSet {
			result.Notes[i].Value = plaintext.Line(note.Value, longestHostList)
		}
	}
	result.GPUs = slices.Clone(result.GPUs[:min(len(result.GPUs), mostGPUs)])
	for i, gpu := range result.GPUs {
		result.GPUs[i] = cleanGPU(gpu)
	}
	if result.Cover != nil {
		result.Cover = cleanCover(*result.Cover)
	}
	result.Troubles = slices.Clone(result.Troubles)
	for i, trouble := range result.Troubles {
		result.Troubles[i] = cleanTrouble(trouble)
	}
	return result
}

func cleanFinding(finding results.Finding) results.Finding {
	if !finding.Status.Valid() {
		message := fmt.Sprintf("a result came with the status %q", finding.Status)
		finding = fault.Unknown(results.ReasonAgent, "", message).Finding
	}
	finding.Reason = results.Reason(cleanName(string(finding.Reason)))
	finding.Phase = cleanName(finding.Phase)
	finding.Message = cleanMessage(finding.Message)
	return finding
}

// cleanMeasures drops the measures that JSON cannot hold, or whose names are not clean.
func cleanMeasures(measures results.Measures) results.Measures {
	isUnfit := func(measure results.Entry[float64]) bool {
		return math.IsNaN(measure.Value) || math.IsInf(measure.Value, 0) || measure.Name != cleanName(measure.Name)
	}
	if !slices.ContainsFunc(measures, isUnfit) {
		return measures
	}
	return slices.DeleteFunc(slices.Clone(measures), isUnfit)
}

func cleanGPU(gpu results.GPU) results.GPU {
	gpu.Bus = cleanName(gpu.Bus)
	gpu.UUID = cleanName(gpu.UUID)
	gpu.Model = cleanName(gpu.Model)
	gpu.Values = cleanMeasures(gpu.Values)
	if !gpu.Status.Valid() {
		gpu.Status = results.Unknown
	}
	return gpu
}

func cleanCover(cover results.Cover) *results.Cover {
	const longestList = 20_000
	cover.Paused = cleanMessage(cover.Paused)
	cover.Unproven = slices.Clone(cover.Unproven)
	for i, unproven := range cover.Unproven {
		cover.Unproven[i].Why = results.WhyUnproven(cleanName(string(unproven.Why)))
		cover.Unproven[i].Nodes = plaintext.Line(unproven.Nodes, longestList)
	}
	return &cover
}

func cleanTrouble(trouble results.Trouble) results.Trouble {
	trouble.Finding = cleanFinding(trouble.Finding)
	trouble.Cause.Part = results.Part(cleanName(string(trouble.Cause.Part)))
	trouble.Cause.Of = cleanMessage(trouble.Cause.Of)
	trouble.Targets = cleanNames(trouble.Targets)
	trouble.SubmitHosts = cleanNames(trouble.SubmitHosts)
	return trouble
}

func cleanNames(names []string) (clean []string) {
	for _, name := range names {
		clean = append(clean, cleanName(name))
	}
	return clean
}

func cleanName(name string) string { return plaintext.Line(name, LongestName) }

func cleanMessage(message string) string { return plaintext.Line(message, longestMessage) }
