package metrics

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"hpcanary/internal/engine"
	"hpcanary/internal/health"
	"hpcanary/internal/status"
	"hpcanary/probes"
	"hpcanary/results"
)

// passingView returns a view of tcp checks whose targets all pass.
func passingView(t testing.TB, checks, targetsEach int) status.View {
	t.Helper()
	text := "state_dir: .\nchecks:\n"
	var states []health.State
	for i := range checks {
		name := fmt.Sprint("port", i)
		text += "  " + name + ": {kind: tcp, targets: '127.0.0.1:1'}\n"
		result := results.Result{Check: name, Start: time.Now(), ValidUntil: time.Now().Add(time.Hour), Seconds: 0.00123}
		result.Status = results.Pass
		state := health.State{Verdict: result}
		for target := range targetsEach {
			result.Target = fmt.Sprintf("node%d:22", target)
			result.Phases = results.Measures{{Name: "connect", Value: 0.00123}}
			state.Targets = append(state.Targets, result)
		}
		states = append(states, state)
	}
	path := filepath.Join(t.TempDir(), "c.yaml")
	_ = os.WriteFile(path, []byte(text), 0o600)
	plan, err := probes.Read(path)
	if err != nil {
		t.Fatal(err)
	}
	source := status.New(nil, slog.New(slog.DiscardHandler))
	source.Snapshot = func(time.Time) engine.Snapshot { return engine.Snapshot{States: states} }
	source.Apply(plan)
	return source.View()
}

func BenchmarkScrapeOf10000Targets(b *testing.B) {
	for _, checks := range []int{1, 100, 1000} {
		b.Run(fmt.Sprint("checks=", checks), func(b *testing.B) {
			view := passingView(b, checks, 10_000/checks)
			metrics := NewMetrics()
			b.ReportAllocs()
			for b.Loop() {
				metrics.Write(io.Discard, view)
			}
		})
	}
}
