package store

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"hash/crc32"
	"math"
	"strconv"

	"hpcanary/results"
)

// A chunk is a format byte, a length, the shape, the digits and a CRC-32. The shape
// is all that repeats from one result to the next, and deflates to almost nothing.
// The digits of the measurements are noise, and are kept apart from it.
const (
	formatPlain    = 3
	formatDeflated = 4
	// Schema 1 wrote these two, whose results and runs have no units and no troubles.
	firstFormatPlain    = 1
	firstFormatDeflated = 2
	// rawBits in place of an exponent marks a number that has no decimal form.
	rawBits = 1 << 12
)

type encoder struct {
	shape, digits []byte
	strings       map[string]uint64
	clock         int64
}

func newEncoder() *encoder { return &encoder{strings: map[string]uint64{}} }

// deflaters keeps one, which is a megabyte to make. A sync.Pool would lose it between commits.
var deflaters = make(chan *flate.Writer, 1)

// encodeChunk keeps everything but the stream's own fields, without loss.
func encodeChunk(chunk []results.Result) []byte {
	const usualShape, usualDigits = 40, 8
	e := &encoder{strings: make(map[string]uint64, len(chunk)), shape: make([]byte, 0, usualShape*len(chunk)), digits: make([]byte, 0, usualDigits*len(chunk))}
	e.count(len(chunk))
	var validUntil int64
	for _, result := range chunk {
		e.text(result.Target)
		e.finding(result.Finding)
		e.moment(result.Start)
		step := e.scale(result.ValidUntil.UnixNano() - validUntil)
		e.shape = binary.AppendVarint(e.shape, step)
		validUntil = result.ValidUntil.UnixNano()
		e.number(result.Seconds)
		e.measures(result.Phases)
		e.measures(result.Values)
		e.count(len(result.Notes))
		for _, note := range result.Notes {
			e.text(note.Name)
			e.text(note.Value)
		}
		e.count(len(result.Units))
		for _, unit := range result.Units {
			e.text(unit.Name)
			e.text(string(unit.Value))
		}
		e.troubles(result.Troubles)
	}
	return e.seal()
}

func (e *encoder) finding(finding results.Finding) {
	for _, text := range [...]string{string(finding.Status), string(finding.Reason), finding.Phase, finding.Message} {
		e.text(text)
	}
}

func (e *encoder) troubles(troubles []results.Trouble) {
	e.count(len(troubles))
	for _, trouble := range troubles {
		e.finding(trouble.Finding)
		e.text(string(trouble.Cause.Part))
		e.text(trouble.Cause.Of)
		e.text(string(trouble.Sighting))
		if trouble.LastGood.IsZero() {
			e.count(0)
		} else {
			e.count(1)
			e.moment(trouble.LastGood)
		}
		for _, names := range [][]string{trouble.Targets, trouble.SubmitHosts} {
			e.count(len(names))
			for _, name := range names {
				e.text(name)
			}
		}
	}
}

func (e *encoder) seal() []byte {
	const worthDeflating = 1024
	format := byte(formatPlain)
	if len(e.shape) > worthDeflating {
		format = formatDeflated
		e.shape = deflate(e.shape)
	}
	data := append(append(binary.AppendUvarint([]byte{format}, uint64(len(e.shape))), e.shape...), e.digits...)
	return binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

// deflate writes to memory, so nothing in it can fail.
func deflate(data []byte) []byte {
	var out bytes.Buffer
	var writer *flate.Writer
	select {
	case writer = <-deflaters:
		writer.Reset(&out)
	default:
		writer, _ = flate.NewWriter(&out, flate.DefaultCompression)
	}
	_, _ = writer.Write(data)
	_ = writer.Close()
	select {
	case deflaters <- writer:
	default:
	}
	return out.Bytes()
}

func (e *encoder) count(n int) { e.shape = binary.AppendUvarint(e.shape, uint64(n)) }

// text writes 0 and the string the first time, and its number after that.
func (e *encoder) text(text string) {
	number, known := e.strings[text]
	e.shape = binary.AppendUvarint(e.shape, number)
	if !known {
		e.strings[text] = uint64(len(e.strings) + 1)
		e.count(len(text))
		e.shape = append(e.shape, text...)
	}
}

// scale writes how many thousands divide the nanoseconds, and returns the rest.
func (e *encoder) scale(nanoseconds int64) int64 {
	thousands := 0
	for ; thousands < 2 && nanoseconds%1000 == 0; thousands++ {
		nanoseconds /= 1000
	}
	e.count(thousands)
	return nanoseconds
}

func (e *encoder) measures(measures results.Measures) {
	e.count(len(measures))
	for _, measure := range measures {
		e.text(measure.Name)
		e.number(measure.Value)
	}
}

// number writes the shortest decimal form, so that four digits take two bytes.
func (e *encoder) number(value float64) {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		e.shape = binary.AppendVarint(e.shape, rawBits)
		e.digits = binary.AppendUvarint(e.digits, math.Float64bits(value))
		return
	}
	var buffer [32]byte
	mantissa, power, _ := bytes.Cut(strconv.AppendFloat(buffer[:0], math.Abs(value), 'e', -1, 64), []byte("e"))
	exponent, _ := strconv.ParseInt(string(power), 10, 64)
	var digits uint64
	for i, digit := range mantissa {
		if digit != '.' {
			digits = digits*10 + uint64(digit-'0')
		}
		if i > 1 {
			exponent--
		}
	}
	// Padding to four digits gives like measurements the same exponent.
	for ; digits > 0 && digits < 1000 && exponent < 0 && exponent > -6; exponent-- {
		digits *= 10
	}
	exponent *= 2
	if math.Signbit(value) {
		exponent++
	}
	e.shape, e.digits = binary.AppendVarint(e.shape, exponent), binary.AppendUvarint(e.digits, digits)
}
