package output

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/VictoriaMetrics/metrics"

	"hpcanary/internal/health"
	"hpcanary/internal/plaintext"
	"hpcanary/internal/watch"
	"hpcanary/results"
)

// buckets run from a LAN's round trip to half a day in a queue.
var buckets = []float64{0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600, 4 * 3600, 12 * 3600}

// family is a metric name with its series. The library writes no help text, and
// would repeat a type line for each Set, so each family has its own and its own heading.
type family struct {
	name, kind, help string
	set              *metrics.Set
}

func newFamily(name, kind, help string) family {
	return family{"hpcanary_" + name, kind, help, metrics.NewSet()}
}

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// series names one series, from label names and values in turn. The library escapes nothing.
func (f family) series(labels ...string) string {
	const longestValue = 300
	var pairs []string
	for i := 0; i < len(labels); i += 2 {
		pairs = append(pairs, labels[i]+`="`+labelEscapes.Replace(plaintext.Line(labels[i+1], longestValue))+`"`)
	}
	if pairs == nil {
		return f.name
	}
	return f.name + "{" + strings.Join(pairs, ",") + "}"
}

func (f family) write(out io.Writer, samples []byte) {
	if len(samples) > 0 {
		fmt.Fprintf(out, "# HELP %s %s\n# TYPE %[1]s %[3]s\n%[4]s", f.name, f.help, f.kind, samples)
	}
}

// Metrics keeps only counters and histograms between scrapes. Gauges are built
// from the state at each one, so that none outlives its target.
type Metrics struct {
	mu                                   sync.Mutex
	results, verdicts, durations, phases family
}

// NewMetrics starts every count at zero.
func NewMetrics() *Metrics {
	return &Metrics{
		results:   newFamily("results_total", "counter", "Observations, by status and reason."),
		verdicts:  newFamily("verdicts_total", "counter", "Rounds, by the status and reason of their verdict."),
		durations: newFamily("probe_duration_seconds", "histogram", "Time taken by observations that were up."),
		phases:    newFamily("phase_duration_seconds", "histogram", "Time taken by each phase of observations that were up."),
	}
}

// Observe counts a result. Measured is false for one that was only derived from others.
func (m *Metrics) Observe(result results.Result, measured bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	outcome := []string{"check", result.Check, "reason", string(result.Reason), "status", string(result.Status)}
	if result.IsVerdict() {
		m.verdicts.set.GetOrCreateCounter(m.verdicts.series(outcome...)).Inc()
	}
	if !measured {
		return
	}
	m.results.set.GetOrCreateCounter(m.results.series(outcome...)).Inc()
	if !result.Status.Up() || health.IsOngoing(result) {
		return
	}
	m.durations.set.GetOrCreatePrometheusHistogramExt(m.durations.series("check", result.Check), buckets).Update(result.Seconds)
	for _, phase := range bounded(result.Phases) {
		m.phases.set.GetOrCreatePrometheusHistogramExt(m.phases.series("check", result.Check, "phase", phase.Name), buckets).Update(phase.Value)
	}
}

func (m *Metrics) kept() []family { return []family{m.results, m.verdicts, m.durations, m.phases} }

// Forget drops the series of a check.
func (m *Metrics) Forget(check string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, family := range m.kept() {
		prefix := strings.TrimSuffix(family.series("check", check), "}")
		for _, name := range family.set.ListMetricNames() {
			if strings.HasPrefix(name, prefix) {
				family.set.UnregisterMetric(name)
			}
		}
	}
}

// Write prints Prometheus's text format.
func (m *Metrics) Write(out io.Writer, view watch.View) {
	writeChecks(out, view)
	writeResults(out, view)
	writeOwnHealth(out, view)
	for _, family := range m.kept() {
		var samples bytes.Buffer
		family.set.WritePrometheus(&samples)
		family.write(out, samples.Bytes())
	}
}

// momentary is a family that lasts for one scrape.
type momentary struct {
	family
	samples bytes.Buffer
}

func gauge(name, help string) *momentary { return &momentary{family: newFamily(name, "gauge", help)} }

func (g *momentary) add(value float64, labels ...string) {
	metrics.WriteGaugeFloat64(&g.samples, g.series(labels...), value)
}

func writeAll(out io.Writer, families ...*momentary) {
	for _, family := range families {
		family.write(out, family.samples.Bytes())
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
