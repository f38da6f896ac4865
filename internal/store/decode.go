package store

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math"
	"strconv"
	"time"

	"hpcanary/results"
)

var errDamaged = errors.New("a stored chunk is damaged; restore the database from a backup, or choose other dates")

// decoder reads zeros once it has failed, so that its error need be looked at only once.
type decoder struct {
	shape, digits *bytes.Reader
	strings       []string
	clock         int64
	failed        bool
	isFirstFormat bool
}

func decodeChunk(data []byte, key stream) ([]results.Result, error) {
	d, err := newDecoder(data)
	if err != nil {
		return nil, err
	}
	chunk := make([]results.Result, d.count())
	var validUntil int64
	for i := range chunk {
		result := &chunk[i]
		result.Check = key.check
		result.Vantage = key.vantage
		result.Origin = key.origin
		result.Target = d.text()
		result.Finding = d.finding()
		result.Start = d.moment()
		validUntil += d.scale() * d.signed(d.shape)
		result.ValidUntil = time.Unix(0, validUntil).UTC()
		result.Seconds = d.number()
		result.Phases = d.measures()
		result.Values = d.measures()
		for range d.count() {
			result.Notes = append(result.Notes, results.Entry[string]{Name: d.text(), Value: d.text()})
		}
		result.Units = d.units()
		result.Troubles = d.troubles()
	}
	if d.failed {
		return nil, errDamaged
	}
	return chunk, nil
}

func newDecoder(data []byte) (*decoder, error) {
	const longestShape = 256 << 20
	end := len(data) - crc32.Size
	if end < 2 || crc32.ChecksumIEEE(data[:end]) != binary.LittleEndian.Uint32(data[end:]) {
		return nil, errDamaged
	}
	length, used := binary.Uvarint(data[1:end])
	if used <= 0 || length > uint64(end-1-used) {
		return nil, errDamaged
	}
	body := data[1+used : end]
	shape := body[:length]
	digits := body[length:]
	var err error
	format := data[0]
	if format == formatDeflated || format == firstFormatDeflated {
		shape, err = io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(shape)), longestShape))
	}
	if err != nil || format < firstFormatPlain || format > formatDeflated {
		return nil, errDamaged
	}
	return &decoder{shape: bytes.NewReader(shape), digits: bytes.NewReader(digits), isFirstFormat: format < formatPlain}, nil
}

func (d *decoder) unsigned(from *bytes.Reader) uint64 {
	value, err := binary.ReadUvarint(from)
	d.failed = d.failed || err != nil
	return value
}

func (d *decoder) signed(from *bytes.Reader) int64 {
	value, err := binary.ReadVarint(from)
	d.failed = d.failed || err != nil
	return value
}

// count reads a number of things, each of which takes at least a byte of the shape.
func (d *decoder) count() int {
	count := d.unsigned(d.shape)
	d.failed = d.failed || count > uint64(d.shape.Len())
	if d.failed {
		return 0
	}
	return int(count)
}

func (d *decoder) text() string {
	number := d.unsigned(d.shape)
	d.failed = d.failed || number > uint64(len(d.strings))
	if d.failed {
		return ""
	}
	if number > 0 {
		return d.strings[number-1]
	}
	text := make([]byte, d.count())
	_, _ = d.shape.Read(text) // count has checked that it is there
	d.strings = append(d.strings, string(text))
	return d.strings[len(d.strings)-1]
}

func (d *decoder) finding() results.Finding {
	return results.Finding{Status: results.Status(d.text()), Reason: results.Reason(d.text()), Phase: d.text(), Message: d.text()}
}

func (d *decoder) units() (units results.Entries[results.Unit]) {
	if d.isFirstFormat {
		return nil
	}
	for range d.count() {
		units = append(units, results.Entry[results.Unit]{Name: d.text(), Value: results.Unit(d.text())})
	}
	return units
}

func (d *decoder) troubles() (troubles []results.Trouble) {
	if d.isFirstFormat {
		return nil
	}
	for range d.count() {
		trouble := results.Trouble{Finding: d.finding()}
		trouble.Cause = results.Cause{Part: results.Part(d.text()), Of: d.text()}
		trouble.Sighting = results.Sighting(d.text())
		if d.count() > 0 {
			trouble.LastGood = d.moment()
		}
		for range d.count() {
			trouble.Targets = append(trouble.Targets, d.text())
		}
		for range d.count() {
			trouble.SubmitHosts = append(trouble.SubmitHosts, d.text())
		}
		troubles = append(troubles, trouble)
	}
	return troubles
}

func (d *decoder) scale() int64 { return [...]int64{1, 1e3, 1e6}[d.unsigned(d.shape)%3] }

func (d *decoder) measures() (measures results.Measures) {
	for range d.count() {
		measures = append(measures, results.Entry[float64]{Name: d.text(), Value: d.number()})
	}
	return measures
}

func (d *decoder) number() float64 {
	exponent := d.signed(d.shape)
	digits := d.unsigned(d.digits)
	if exponent == rawBits {
		return math.Float64frombits(digits)
	}
	var buffer [48]byte
	text := strconv.AppendInt(append(strconv.AppendUint(buffer[:0], digits, 10), 'e'), exponent>>1, 10)
	value, err := strconv.ParseFloat(string(text), 64)
	d.failed = d.failed || err != nil
	if exponent&1 == 1 {
		return -value
	}
	return value
}
