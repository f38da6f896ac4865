package store

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"hash/crc32"
	"math"
	"slices"
	"strconv"
	"time"

	"hpcanary/results"
)

// A chunk is a format byte, the length of the shape, the shape, the digits and a CRC-32.
//
// The shape is all that repeats from one result to the next, such as names, statuses and exponents, and it deflates
// to almost nothing. The digits of times and measurements are noise, and are kept apart so that they do not spoil that.
// A deflated format is the even number after its plain one.
// Each method of the encoder has one of the same name in the decoder, which must read the same things in the same order.
const (
	// Schema 1 wrote these two formats, whose results and runs have no units and no troubles.
	firstFormatPlain    = 1
	firstFormatDeflated = 2

	formatPlain    = 3
	formatDeflated = 4

	// Only a chunk that has GPUs or a cover takes these two, in which each result ends with those.
	longFormatPlain    = 5
	longFormatDeflated = 6
)

// rawBits, in the place of an exponent, marks a number that has no decimal form.
const rawBits = 1 << 12

type encoder struct {
	shape, digits []byte
	// textNumbers numbers the strings that have been written, from 1.
	textNumbers map[string]uint64
	// lastMoment and lastExpiry are in Unix nanoseconds. A time is written as the step from the one before it.
	lastMoment, lastExpiry int64
	isLong                 bool
}

func newEncoder() *encoder { return &encoder{textNumbers: map[string]uint64{}} }

// encodeChunk encodes results without loss. It leaves out the check, the vantage and the origin, which are the stream's.
func encodeChunk(all []results.Result) []byte {
	const usualShape, usualDigits = 40, 8 // bytes a result
	e := &encoder{
		textNumbers: make(map[string]uint64, len(all)),
		shape:       make([]byte, 0, usualShape*len(all)),
		digits:      make([]byte, 0, usualDigits*len(all)),
		isLong:      slices.ContainsFunc(all, func(result results.Result) bool { return len(result.GPUs) > 0 || result.Cover != nil }),
	}
	e.count(len(all))
	for i := range all {
		e.result(&all[i])
	}
	return e.finish()
}

func (e *encoder) result(result *results.Result) {
	e.text(result.Target)
	e.finding(result.Finding)
	e.moment(result.Start)
	e.expiry(result.ValidUntil)
	e.number(result.Seconds)
	e.measures(result.Phases)
	e.measures(result.Values)
	e.count(len(result.Notes))
	for _, note := range result.Notes {
		e.text(note.Name)
		e.text(note.Value)
	}
	e.units(result.Units)
	e.troubles(result.Troubles)
	if e.isLong {
		e.gpus(result.GPUs)
		e.cover(result.Cover)
	}
}

func (e *encoder) cover(cover *results.Cover) {
	if cover == nil {
		e.count(0)
		return
	}
	e.count(1)
	e.number(cover.Seconds)
	e.integer(int64(cover.Nodes))
	e.integer(int64(cover.Proven))
	e.text(cover.Paused)
	e.count(len(cover.Unproven))
	for _, unproven := range cover.Unproven {
		e.text(string(unproven.Why))
		e.integer(int64(unproven.Count))
		e.text(unproven.Nodes)
	}
}

func (e *encoder) gpus(gpus []results.GPU) {
	e.count(len(gpus))
	for _, gpu := range gpus {
		e.text(gpu.Bus)
		e.text(gpu.UUID)
		e.text(gpu.Model)
		e.text(string(gpu.Status))
		e.measures(gpu.Values)
	}
}

func (e *encoder) finding(finding results.Finding) {
	e.text(string(finding.Status))
	e.text(string(finding.Reason))
	e.text(finding.Phase)
	e.text(finding.Message)
}

func (e *encoder) measures(measures results.Measures) {
	e.count(len(measures))
	for _, measure := range measures {
		e.text(measure.Name)
		e.number(measure.Value)
	}
}

func (e *encoder) units(units results.Entries[results.Unit]) {
	e.count(len(units))
	for _, unit := range units {
		e.text(unit.Name)
		e.text(string(unit.Value))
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
		e.texts(trouble.Targets)
		e.texts(trouble.SubmitHosts)
	}
}

// count writes how many things follow.
func (e *encoder) count(n int) { e.shape = binary.AppendUvarint(e.shape, uint64(n)) }

// integer writes a whole number that is not negative.
func (e *encoder) integer(n int64) { e.shape = binary.AppendUvarint(e.shape, uint64(n)) }

// text writes 0 and the string the first time, and only its number after that.
func (e *encoder) text(text string) {
	number, isKnown := e.textNumbers[text]
	e.shape = binary.AppendUvarint(e.shape, number)
	if !isKnown {
		e.textNumbers[text] = uint64(len(e.textNumbers) + 1)
		e.count(len(text))
		e.shape = append(e.shape, text...)
	}
}

func (e *encoder) texts(texts []string) {
	e.count(len(texts))
	for _, text := range texts {
		e.text(text)
	}
}

// moment writes a time as the step from the last moment. That step is noise, so it goes with the digits.
func (e *encoder) moment(moment time.Time) {
	step := e.scale(moment.UnixNano() - e.lastMoment)
	e.digits = binary.AppendVarint(e.digits, step)
	e.lastMoment = moment.UnixNano()
}

// expiry writes a ValidUntil as the step from the last one. Such steps repeat, so it goes with the shape.
func (e *encoder) expiry(moment time.Time) {
	step := e.scale(moment.UnixNano() - e.lastExpiry)
	e.shape = binary.AppendVarint(e.shape, step)
	e.lastExpiry = moment.UnixNano()
}

// scale writes the largest unit that a step is a whole number of: 0 for ns, 1 for µs and 2 for ms. It returns the step in that unit.
func (e *encoder) scale(nanoseconds int64) (step int64) {
	step = nanoseconds
	unit := 0
	for unit < 2 && step%1000 == 0 {
		step /= 1000
		unit++
	}
	e.count(unit)
	return step
}

// number writes a number in its shortest decimal form, so that four significant digits take two bytes.
// The shape gets twice the exponent, plus one if the number is negative.
func (e *encoder) number(value float64) {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		e.shape = binary.AppendVarint(e.shape, rawBits)
		e.digits = binary.AppendUvarint(e.digits, math.Float64bits(value))
		return
	}
	digits, exponent := decimalForm(math.Abs(value))
	// Padding to four digits gives similar measurements the same exponent.
	for digits > 0 && digits < 1000 && exponent < 0 && exponent > -6 {
		digits *= 10
		exponent--
	}
	exponentAndSign := 2 * exponent
	if math.Signbit(value) {
		exponentAndSign++
	}
	e.shape = binary.AppendVarint(e.shape, exponentAndSign)
	e.digits = binary.AppendUvarint(e.digits, digits)
}

// decimalForm returns the fewest digits that, times ten to the exponent, read back as the value. It must not be negative.
func decimalForm(value float64) (digits uint64, exponent int64) {
	var buffer [32]byte
	text := strconv.AppendFloat(buffer[:0], value, 'e', -1, 64) // as in 1.234e-02
	mantissa, power, _ := bytes.Cut(text, []byte("e"))
	exponent, _ = strconv.ParseInt(string(power), 10, 64)
	for i, digit := range mantissa {
		if digit != '.' {
			digits = digits*10 + uint64(digit-'0')
		}
		if i > 1 { // it comes after the point
			exponent--
		}
	}
	return digits, exponent
}

// finish puts the chunk together.
func (e *encoder) finish() []byte {
	const worthDeflating = 1024
	format := byte(formatPlain)
	if e.isLong {
		format = longFormatPlain
	}
	if len(e.shape) > worthDeflating {
		format++
		e.shape = deflate(e.shape)
	}
	data := binary.AppendUvarint([]byte{format}, uint64(len(e.shape)))
	data = append(data, e.shape...)
	data = append(data, e.digits...)
	return binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

// spareDeflater keeps one writer for the next use, since each takes a megabyte. A sync.Pool would lose it between commits.
var spareDeflater = make(chan *flate.Writer, 1)

// deflate writes to memory, so nothing in it can fail.
func deflate(data []byte) []byte {
	var out bytes.Buffer
	var writer *flate.Writer
	select {
	case writer = <-spareDeflater:
		writer.Reset(&out)
	default:
		writer, _ = flate.NewWriter(&out, flate.DefaultCompression)
	}
	_, _ = writer.Write(data)
	_ = writer.Close()
	select {
	case spareDeflater <- writer:
	default:
	}
	return out.Bytes()
}
