package metrics

import (
	"strconv"
	"strings"
	"time"

	"github.com/golang/snappy"
	"google.golang.org/protobuf/encoding/protowire"

	"hpcanary/internal/output/deliver"
)

// A server goes on showing a pushed series for minutes after its last sample, unless it is told that the series has ended.
// Only Prometheus's remote write protocol can say so.

// staleMarker is the value that ends a series.
const staleMarker = 0x7ff0000000000002

// seriesSet holds series as Prometheus's text format writes them: a name, and its labels in braces.
type seriesSet map[string]bool

func seriesIn(text string) seriesSet {
	set := seriesSet{}
	for line := range strings.Lines(text) {
		end := strings.LastIndexByte(line, ' ')
		if end > 0 && line[0] != '#' {
			set[strings.Clone(line[:end])] = true
		}
	}
	return set
}

// endMarkers is the body that ends the series which were in the earlier set and are not in the later. It is nil if there are none.
func endMarkers(earlier, later seriesSet, at time.Time) []byte {
	sample := protowire.AppendTag(nil, 1, protowire.Fixed64Type)
	sample = protowire.AppendFixed64(sample, staleMarker)
	sample = protowire.AppendTag(sample, 2, protowire.VarintType)
	sample = protowire.AppendVarint(sample, uint64(at.UnixMilli())) //nolint:gosec // that is how protobuf writes an int64

	var all []byte
	for series := range earlier {
		if !later[series] {
			timeSeries := appendField(encodeLabels(series), 2, sample)
			all = appendField(all, 1, timeSeries)
		}
	}
	if all == nil {
		return nil
	}
	return snappy.Encode(nil, all)
}

func writeRequest(body []byte) deliver.Request {
	return deliver.Request{
		Route:           "/api/v1/write",
		InPlaceOf:       importRoute,
		ContentType:     "application/x-protobuf",
		ContentEncoding: "snappy",
		Body:            body,
	}
}

func encodeLabels(series string) []byte {
	name, labels, _ := strings.Cut(series, "{")
	encoded := appendLabel(nil, "__name__", name)
	for {
		label, rest, _ := strings.Cut(labels, "=")
		quoted, err := strconv.QuotedPrefix(rest)
		if err != nil {
			return encoded
		}
		value, _ := strconv.Unquote(quoted) // QuotedPrefix has checked it
		encoded = appendLabel(encoded, strings.Trim(label, ", "), value)
		labels = rest[len(quoted):]
	}
}

func appendLabel(timeSeries []byte, name, value string) []byte {
	label := appendField(nil, 1, []byte(name))
	label = appendField(label, 2, []byte(value))
	return appendField(timeSeries, 1, label)
}

func appendField(message []byte, number protowire.Number, content []byte) []byte {
	message = protowire.AppendTag(message, number, protowire.BytesType)
	return protowire.AppendBytes(message, content)
}
