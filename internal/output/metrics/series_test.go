package metrics

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"hpcanary/internal/engine"
	"hpcanary/internal/health"
	"hpcanary/internal/output"
	"hpcanary/internal/status"
	"hpcanary/probes"
	"hpcanary/results"
)

// passOnNodes returns the state after a round that passed on so many nodes. Each node's read_rate is its number.
func passOnNodes(first, count int) health.State {
	pass := results.Finding{Status: results.Pass}
	state := health.State{Verdict: results.Result{Check: "scratch", Start: time.Now(), Finding: pass}}
	for node := first; node < first+count; node++ {
		state.Targets = append(state.Targets, results.Result{
			Check:   "scratch",
			Target:  fmt.Sprint("c", node),
			Finding: pass,
			Seconds: 1e-7,
			Phases:  results.Measures{{Name: "write", Value: 1}},
			Values:  results.Measures{{Name: "read_rate", Value: float64(node)}},
		})
	}
	return state
}

func TestSeriesDoNotGrowOrChangeWithTheNodes(t *testing.T) {
	path := filepath.Join(t.TempDir(), "c.yaml")
	const text = `state_dir: .
clusters: {c: {batch: slurm}}
checks: {scratch: {kind: storage, from: compute, path: /s/c, mount: /s}}`
	_ = os.WriteFile(path, []byte(text), 0o600)
	plan, err := probes.Read(path)
	if err != nil {
		t.Fatal(err)
	}
	source := status.New(nil, slog.New(slog.DiscardHandler))
	metrics := NewMetrics()
	source.Apply(plan)
	written := func(state health.State) string {
		var text strings.Builder
		source.Snapshot = func(time.Time) engine.Snapshot { return engine.Snapshot{States: []health.State{state}} }
		for _, result := range state.Results() {
			metrics.Observe(result, true)
		}
		metrics.Write(&text, source.View())
		writeGraphite(&text, "p", source.View())
		_ = output.Plugin{States: []health.State{state}}.WriteCheckmk(&text)
		return text.String()
	}
	values := regexp.MustCompile(`(?m) \S+( \d+)?$|^0 ".*`)
	one := written(passOnNodes(9000, 1))
	all := written(passOnNodes(1, 6000))
	if values.ReplaceAllString(one, "") != values.ReplaceAllString(all, "") {
		t.Errorf("one node gave\n%s\nand 6,000 gave\n%.5000s", one, all)
	}
	for _, want := range []string{
		`hpcanary_check_targets{check="scratch",status="pass"} 6000`,
		`name="read_rate",target="min"} 1` + "\n",
		`name="read_rate",target="max"} 6000`,
		".scratch.target.max.seconds 0.0000001 ",
		"and 5980 more targets",
	} {
		if !strings.Contains(all, want) {
			t.Errorf("want %s", want)
		}
	}
}
