package metrics

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"

	"github.com/VictoriaMetrics/metrics"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/output"
	"hpcanary/internal/status"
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
func (f family) series(labels ...string) string { return string(f.appendSeries(nil, labels...)) }

func (f family) appendSeries(text []byte, labels ...string) []byte {
	const longestValue = 300
	text = append(text, f.name...)
	separator := byte('{')
	for i := 0; i < len(labels); i, separator = i+2, ',' {
		text = append(append(append(text, separator), labels[i]...), `="`...)
		text = append(append(text, labelEscapes.Replace(plaintext.Line(labels[i+1], longestValue))...), '"')
	}
	if len(labels) > 0 {
		text = append(text, '}')
	}
	return text
}

// write leaves out the heading of a family without help, which has been begun already.
func (f family) write(out io.Writer, samples []byte) {
	if len(samples) > 0 && f.help != "" {
		fmt.Fprintf(out, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", f.name, f.help, f.kind)
	}
	_, _ = out.Write(samples) // a scraper that has gone needs no answer
}

// Metrics keeps only counters and histograms between scrapes. Gauges are built
// from the state at each one, so that none outlives its target.
type Metrics struct {
	mu                                   sync.Mutex
	results, verdicts, durations, phases family
	counters                             map[seriesKey]*metrics.Counter
	histograms                           map[seriesKey]*metrics.PrometheusHistogram
}

// NewMetrics starts every count at zero.
func NewMetrics() *Metrics {
	return &Metrics{
		counters: map[seriesKey]*metrics.Counter{}, histograms: map[seriesKey]*metrics.PrometheusHistogram{},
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
	if result.IsVerdict() {
		m.counter(m.verdicts, result).Inc()
	}
	if !measured {
		return
	}
	m.counter(m.results, result).Inc()
	if !result.Status.Up() || health.IsOngoing(result) {
		return
	}
	m.histogram(m.durations, result.Check, "").Update(result.Seconds)
	for _, phase := range output.CapMeasures(result.Phases) {
		m.histogram(m.phases, result.Check, phase.Name).Update(phase.Value)
	}
}

// seriesKey finds a series again without spelling out its name.
type seriesKey struct {
	family, check, detail string
	status                results.Status
}

func (m *Metrics) counter(of family, result results.Result) *metrics.Counter {
	key := seriesKey{of.name, result.Check, string(result.Reason), result.Status}
	if m.counters[key] == nil {
		m.counters[key] = of.set.GetOrCreateCounter(of.series("check", result.Check, "reason", string(result.Reason), "status", string(result.Status)))
	}
	return m.counters[key]
}

func (m *Metrics) histogram(of family, check, phase string) *metrics.PrometheusHistogram {
	key := seriesKey{family: of.name, check: check, detail: phase}
	if m.histograms[key] == nil {
		labels := []string{"check", check}
		if of == m.phases {
			labels = append(labels, "phase", phase)
		}
		m.histograms[key] = of.set.GetOrCreatePrometheusHistogramExt(of.series(labels...), buckets)
	}
	return m.histograms[key]
}

func (m *Metrics) kept() []family { return []family{m.results, m.verdicts, m.durations, m.phases} }

// Forget drops the series of a check.
func (m *Metrics) Forget(check string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.counters)
	clear(m.histograms)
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
func (m *Metrics) Write(out io.Writer, view status.View) {
	writeChecks(out, view)
	writeResults(out, view)
	writeOwnHealth(out, view)
	writeRuntime(out)
	for _, family := range m.kept() {
		var samples bytes.Buffer
		family.set.WritePrometheus(&samples)
		family.write(out, samples.Bytes())
	}
}

// momentary is a family that lasts for one scrape.
type momentary struct {
	family
	samples []byte
	// drain, if set, takes the samples as they come, so that those of many targets are never held.
	drain io.Writer
}

func gauge(name, help string) *momentary { return &momentary{family: newFamily(name, "gauge", help)} }

func (g *momentary) add(value float64, labels ...string) {
	g.samples = append(strconv.AppendFloat(append(g.appendSeries(g.samples, labels...), ' '), value, 'f', -1, 64), '\n')
	if g.drain != nil && len(g.samples) > 32<<10 {
		writeAll(g.drain, g)
	}
}

func writeAll(out io.Writer, families ...*momentary) {
	for _, family := range families {
		family.write(out, family.samples)
		family.samples = family.samples[:0]
		family.help = ""
	}
}
