// Package metrics turns the daemon's state into series. Metrics.Write prints them for a scrape, and Run pushes to the
// outputs that do not scrape: Checkmk, Graphite, VictoriaMetrics, the heartbeat and the public page's files.
package metrics

import (
	"io"
	"strings"
	"sync"

	"github.com/VictoriaMetrics/metrics"

	"hpcanary/internal/health"
	"hpcanary/internal/output"
	"hpcanary/internal/status"
	"hpcanary/results"
)

// buckets are in seconds, and run from a round trip on a LAN to half a day in a queue.
var buckets = []float64{0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600, 4 * 3600, 12 * 3600}

// Metrics keeps the counters and histograms between scrapes. It keeps no gauge: those are
// worked out from the present state at each scrape, so that none outlives its target.
type Metrics struct {
	results, verdicts, durations, phases *family

	mu sync.Mutex
	// counters and histograms are caches, which save building a series' name for every result.
	counters   map[seriesKey]*metrics.Counter
	histograms map[seriesKey]*metrics.PrometheusHistogram
}

// seriesKey identifies a series. The labels that its family lacks are empty.
type seriesKey struct {
	family *family
	check  string
	status results.Status
	reason results.Reason
	phase  string
}

// NewMetrics starts every count at zero.
func NewMetrics() *Metrics {
	return &Metrics{
		results:    newFamily("results_total", "counter", "Observations, by status and reason."),
		verdicts:   newFamily("verdicts_total", "counter", "Rounds, by the status and reason of their verdict."),
		durations:  newFamily("probe_duration_seconds", "histogram", "Time taken by observations that were up."),
		phases:     newFamily("phase_duration_seconds", "histogram", "Time taken by each phase of observations that were up."),
		counters:   map[seriesKey]*metrics.Counter{},
		histograms: map[seriesKey]*metrics.PrometheusHistogram{},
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

// counter must be called with mu held.
func (m *Metrics) counter(of *family, result results.Result) *metrics.Counter {
	key := seriesKey{family: of, check: result.Check, status: result.Status, reason: result.Reason}
	counter := m.counters[key]
	if counter == nil {
		name := of.seriesName("check", result.Check, "reason", string(result.Reason), "status", string(result.Status))
		counter = of.set.GetOrCreateCounter(name)
		m.counters[key] = counter
	}
	return counter
}

// histogram must be called with mu held.
func (m *Metrics) histogram(of *family, check, phase string) *metrics.PrometheusHistogram {
	key := seriesKey{family: of, check: check, phase: phase}
	histogram := m.histograms[key]
	if histogram == nil {
		labels := []string{"check", check}
		if of == m.phases {
			labels = append(labels, "phase", phase)
		}
		histogram = of.set.GetOrCreatePrometheusHistogramExt(of.seriesName(labels...), buckets)
		m.histograms[key] = histogram
	}
	return histogram
}

func (m *Metrics) families() []*family {
	return []*family{m.results, m.verdicts, m.durations, m.phases}
}

// Forget drops the counters and histograms of a check.
func (m *Metrics) Forget(check string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.counters)
	clear(m.histograms)
	for _, family := range m.families() {
		// The check is the first label of every series.
		prefix := strings.TrimSuffix(family.seriesName("check", check), "}")
		for _, name := range family.set.ListMetricNames() {
			if strings.HasPrefix(name, prefix) {
				family.set.UnregisterMetric(name)
			}
		}
	}
}

// Write prints every metric in Prometheus's text format.
func (m *Metrics) Write(out io.Writer, view status.View) {
	writeCheckGauges(out, view)
	writeOwnHealth(out, view)
	writeDeliveries(out, view.Deliveries)
	writeRuntime(out)
	writeFamilies(out, m.families()...)
}
