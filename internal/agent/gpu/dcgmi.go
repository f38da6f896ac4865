package gpu

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

// DeepestDCGMI is the highest level of dcgmi diag.
const DeepestDCGMI = 4

// dcgmiLimit is well above what each level takes on a node of eight GPUs.
func dcgmiLimit(level int) time.Duration {
	return []time.Duration{time.Minute, 15 * time.Minute, time.Hour, 3 * time.Hour}[min(max(level, 1), DeepestDCGMI)-1]
}

// diagOutput is the JSON of dcgmi diag. Version 3 has one of the two top keys, and version 4 the other.
type diagOutput struct {
	Third        diagnostic `json:"DCGM GPU Diagnostic"`
	Fourth       diagnostic `json:"DCGM Diagnostic"`
	RuntimeError string     `json:"runtime_error"`
}

type diagnostic struct {
	RuntimeError string `json:"runtime_error"`
	Categories   []struct {
		Tests []diagTest `json:"tests"`
	} `json:"test_categories"`
}

type diagTest struct {
	Name    string       `json:"name"`
	Results []diagResult `json:"results"`
	// Summary can fail where no GPU does.
	Summary diagResult `json:"test_summary"`
}

type diagResult struct {
	Status string `json:"status"`
	// A GPU's index is in one of these, as a number or as text.
	Entity json.RawMessage `json:"entity_id"`
	GPU    json.RawMessage `json:"gpu_id"`
	GPUs   json.RawMessage `json:"gpu_ids"`
	// Group is empty before version 4.
	Group    string       `json:"entity_group"`
	Warnings diagWarnings `json:"warnings"`
}

type diagWarning struct {
	Text     string `json:"warning"`
	ID       int    `json:"error_id"`
	Severity int    `json:"error_severity"`
}

// UnmarshalJSON also takes the bare text that old versions give.
func (w *diagWarning) UnmarshalJSON(text []byte) error {
	type withFields diagWarning
	if json.Unmarshal(text, &w.Text) == nil {
		return nil
	}
	return json.Unmarshal(text, (*withFields)(w))
}

// diagWarnings is a list, or one warning by itself.
type diagWarnings []diagWarning

func (w *diagWarnings) UnmarshalJSON(text []byte) error {
	if json.Unmarshal(text, (*[]diagWarning)(w)) == nil {
		return nil
	}
	*w = make(diagWarnings, 1)
	return json.Unmarshal(text, &(*w)[0])
}

// isOfSettings is true of a warning such as that persistence mode is off, from which no job fails.
func (w diagWarning) isOfSettings() bool {
	const configuration, persistenceOff = 5, 29
	return w.Severity == configuration || w.ID == persistenceOff
}

// runDCGMI runs only on a whole node, because dcgmi works through a daemon that is not confined to the job's GPUs.
func (r *run) runDCGMI(ctx context.Context) {
	isAskedFor := r.DCGMI > 0
	path := findProgram("dcgmi")
	switch {
	case r.ignores(partDCGMI), path == "" && !isAskedFor:
		return
	case !r.hasWholeNode():
		r.gaps = append(r.gaps, "dcgmi, since the job has only a share of the node")
		return
	}
	command := process.Command{Path: cmp.Or(path, "dcgmi"), Args: []string{"diag", "-r", strconv.Itoa(max(r.DCGMI, 1)), "-j"}}
	output, hasEnded := r.runSiteTool(ctx, siteTool{part: partDCGMI, command: command, isAskedFor: isAskedFor, limit: dcgmiLimit(r.DCGMI)})
	if hasEnded {
		r.judgeDiag(output, isAskedFor)
	}
}

func (r *run) judgeDiag(output process.Output, isAskedFor bool) {
	var read diagOutput
	err := json.NewDecoder(strings.NewReader(fromFirstLineWith(output.Stdout, "{"))).Decode(&read)
	var judged, notPassed int
	for _, category := range slices.Concat(read.Third.Categories, read.Fourth.Categories) {
		for _, test := range category.Tests {
			ran, failed := r.judgeDiagTest(test)
			judged += ran
			notPassed += failed
		}
	}
	runtimeError := cmp.Or(read.RuntimeError, read.Third.RuntimeError, read.Fourth.RuntimeError)
	switch {
	case r.hasFailed():
	case runtimeError != "":
		r.noteUnusable(partDCGMI, isAskedFor, plaintext.Quote(runtimeError))
	case err != nil || judged == 0 || (output.Code != 0 && notPassed == 0):
		r.noteUnusable(partDCGMI, isAskedFor, output.Complaint())
	}
}

// judgeDiagTest reads every result, and counts those that ran and those that did not pass.
func (r *run) judgeDiagTest(test diagTest) (ran, notPassed int) {
	for i, result := range append(test.Results, test.Summary) {
		status := results.Status(strings.ToLower(result.Status))
		isRepeatedInSummary := i == len(test.Results) && notPassed > 0
		if !status.Valid() || isRepeatedInSummary { // it was skipped
			continue
		}
		ran++
		if status == results.Pass {
			continue
		}
		notPassed++
		faults := slices.DeleteFunc(slices.Clone(result.Warnings), diagWarning.isOfSettings)
		if (len(faults) == 0 && len(result.Warnings) > 0) || test.Name == "Persistence Mode" {
			continue
		}
		what := "dcgmi's test " + test.Name + " says " + result.Status
		if len(faults) > 0 {
			what += `: "` + plaintext.Line(faults[0].Text, 250) + `"`
		}
		next := "drain the node, and follow what dcgmi says"
		if status == results.Warn {
			next = "watch that GPU"
		}
		r.note(r.cardOf(result), problem{status: status, reason: results.ReasonDriver, phase: results.PhaseDCGMI, what: what, next: next})
	}
	return ran, notPassed
}

// cardOf returns nil for a result that is not about one GPU.
func (r *run) cardOf(result diagResult) *card {
	index, err := strconv.Atoi(strings.Trim(cmp.Or(string(result.Entity), string(result.GPU), string(result.GPUs)), `"`))
	if err != nil || (result.Group != "" && result.Group != "GPU") {
		return nil
	}
	return r.cardNumbered(index)
}
