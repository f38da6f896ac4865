package harness

import (
	"slices"
	"strings"
	"testing"

	"hpcanary/internal/setup/doctor"
	"hpcanary/results"
)

// Diagnosis is the JSON that hpcanary doctor prints.
type Diagnosis struct {
	doctor.Report
	t   testing.TB
	raw Output
}

// Doctor runs hpcanary doctor. It requires a fix for each step that does not pass, and none for a step that does.
func (p *Prober) Doctor(args ...string) Diagnosis {
	p.T.Helper()
	args = append([]string{"doctor"}, args...)
	raw := p.JSON(args...).Raw
	report := Decode[doctor.Report](p.T, raw.Stdout)
	for _, step := range report.Steps {
		hasFix := step.Fix != ""
		needsFix := step.Status != results.Pass
		if hasFix != needsFix {
			p.T.Errorf("a step has a fix unless it passes: %+v", step)
		}
	}
	return Diagnosis{Report: report, t: p.T, raw: raw}
}

// ExpectAllPass requires a pass overall, and that these steps were among those taken.
func (d Diagnosis) ExpectAllPass(steps ...string) {
	d.t.Helper()
	for _, name := range steps {
		wasTaken := slices.ContainsFunc(d.Steps, func(step doctor.Step) bool { return step.Step == name })
		if d.Status != results.Pass || !wasTaken {
			d.t.Fatalf("want a pass with the step %s, got %s", name, d.raw)
		}
	}
}

// Expect requires a step of the cluster, written as "STEP STATUS", with these words in its message or its fix.
// The steps that concern the prober's own host have the cluster "".
func (d Diagnosis) Expect(cluster, want string, words ...string) {
	d.t.Helper()
	var others []doctor.Step
	for _, step := range d.Steps {
		if step.Cluster != cluster {
			continue
		}
		text := step.Message + "\nFix: " + step.Fix
		lacksAWord := slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
		if step.Step+" "+string(step.Status) == want && !lacksAWord {
			return
		}
		others = append(others, step)
	}
	d.t.Errorf("%s: want %s with %q, got %+v", cluster, want, words, others)
}
