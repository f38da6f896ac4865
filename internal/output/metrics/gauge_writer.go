package metrics

import (
	"io"
	"strconv"
)

// gaugeWriter prints the gauges of checks and targets as they are worked out, and never holds more than one small buffer.
//
// These gauges grow in number with the config, and the library cannot hold or print them well. In BenchmarkScrapeOf10000Targets:
//   - A Set that is filled for each scrape takes 16 times the CPU and allocates 50 times the memory, because it validates,
//     indexes and sorts every name. Even if it holds only the checks' own gauges, 1,000 checks take 3 times the CPU.
//   - WriteGaugeFloat64 takes more than twice the CPU, and prints a timestamp with an exponent.
//
// A Set that is kept between scrapes would be wrong: its series never expire, so a target that has gone would keep its last value.
type gaugeWriter struct {
	out    io.Writer
	buffer []byte

	// The rest is about the gauge that is being written.
	name, help string
	hasHeading bool
}

// begin starts the next gauge. Nothing is printed for one that gets no series.
func (w *gaugeWriter) begin(name, help string) {
	w.name = name
	w.help = help
	w.hasHeading = false
}

// add prints one series. It takes the labels' names and values in turn.
func (w *gaugeWriter) add(value float64, labels ...string) {
	const flushAbove = 16 << 10
	if !w.hasHeading {
		w.buffer = appendHeading(w.buffer, w.name, "gauge", w.help)
		w.hasHeading = true
	}
	w.buffer = appendSeriesName(w.buffer, w.name, labels)
	w.buffer = append(w.buffer, ' ')
	w.buffer = strconv.AppendFloat(w.buffer, value, 'f', -1, 64)
	w.buffer = append(w.buffer, '\n')
	if len(w.buffer) > flushAbove {
		w.flush()
	}
}

func (w *gaugeWriter) flush() {
	_, _ = w.out.Write(w.buffer) // nothing can be done for a scraper that has gone
	w.buffer = w.buffer[:0]
}

// oneIf is a condition as the value of a gauge.
func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
