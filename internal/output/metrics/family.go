package metrics

import (
	"bytes"
	"fmt"
	"io"
	"strings"

	"github.com/VictoriaMetrics/metrics"

	"hpcanary/internal/lib/plaintext"
)

// namePrefix begins the name of every metric.
const namePrefix = "hpcanary_"

// family is one metric with all of its series, which the library holds and prints.
// The library cannot print help text. So each family has a Set of its own, and we print the heading before it.
type family struct {
	name       string
	metricType string
	help       string
	set        *metrics.Set
}

func newFamily(name, metricType, help string) *family {
	return &family{name: name, metricType: metricType, help: help, set: metrics.NewSet()}
}

// seriesName takes the labels' names and values in turn.
func (f *family) seriesName(labels ...string) string {
	return string(appendSeriesName(nil, f.name, labels))
}

func (f *family) setGauge(value float64, labels ...string) {
	f.set.GetOrCreateGauge(f.seriesName(labels...), nil).Set(value)
}

func (f *family) setCounter(value uint64, labels ...string) {
	f.set.GetOrCreateCounter(f.seriesName(labels...)).Set(value)
}

// writeFamilies leaves out a family that has no series.
func writeFamilies(out io.Writer, families ...*family) {
	var samples bytes.Buffer
	for _, f := range families {
		samples.Reset()
		f.set.WritePrometheus(&samples)
		if samples.Len() > 0 {
			_, _ = out.Write(appendHeading(nil, f.name, f.metricType, f.help)) // nothing can be done for a scraper that has gone
			_, _ = out.Write(samples.Bytes())
		}
	}
}

func appendHeading(text []byte, name, metricType, help string) []byte {
	text = fmt.Appendf(text, "# HELP %s%s %s\n", namePrefix, name, help)
	return fmt.Appendf(text, "# TYPE %s%s %s\n", namePrefix, name, metricType)
}

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// appendSeriesName appends hpcanary_NAME{label="value",...}, from the labels' names and values in turn.
// It cleans and escapes the values, which the library does not: one bad value would spoil the whole scrape.
func appendSeriesName(text []byte, name string, labels []string) []byte {
	const maxValueLength = 300
	text = append(text, namePrefix...)
	text = append(text, name...)
	if len(labels) == 0 {
		return text
	}
	separator := byte('{')
	for i := 0; i < len(labels); i += 2 {
		value := plaintext.Line(labels[i+1], maxValueLength)
		text = append(text, separator)
		text = append(text, labels[i]...)
		text = append(text, `="`...)
		text = append(text, labelEscapes.Replace(value)...)
		text = append(text, '"')
		separator = ','
	}
	return append(text, '}')
}
