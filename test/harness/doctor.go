package harness

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"hpcanary/internal/setup/doctor"
	"hpcanary/results"
)

type diagnosis struct {
	doctor.Report
	t   testing.TB
	raw Output
}

func (p *Prober) Doctor(args ...string) diagnosis {
	p.T.Helper()
	found := diagnosis{t: p.T, raw: p.JSON(append([]string{"doctor"}, args...)...).Raw}
	if err := json.Unmarshal([]byte(found.raw.Stdout), &found.Report); err != nil {
		p.T.Fatal(err)
	}
	for _, step := range found.Steps {
		if (step.Fix == "") != (step.Status == results.Pass) {
			p.T.Errorf("a step has a fix unless it passes: %+v", step)
		}
	}
	return found
}

func (d diagnosis) ExpectAllPass(steps ...string) {
	d.t.Helper()
	for _, name := range steps {
		if d.Status != results.Pass || !slices.ContainsFunc(d.Steps, func(step doctor.Step) bool { return step.Step == name }) {
			d.t.Fatalf("want a pass with the step %s, got %s", name, d.raw)
		}
	}
}

// Expect finds a step of the cluster's by "step status", with these words in its message or its fix.
func (d diagnosis) Expect(cluster, want string, words ...string) {
	d.t.Helper()
	own := slices.DeleteFunc(slices.Clone(d.Steps), func(step doctor.Step) bool { return step.Cluster != cluster })
	if !slices.ContainsFunc(own, func(step doctor.Step) bool {
		lacks := func(word string) bool { return !strings.Contains(step.Message+"\nFix: "+step.Fix, word) }
		return step.Step+" "+string(step.Status) == want && !slices.ContainsFunc(words, lacks)
	}) {
		d.t.Errorf("%s: want %s with %q, got %+v", cluster, want, words, own)
	}
}
