package store

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"hash/crc32"
	"io"
	"math"
	"strconv"
	"time"

	"hpcanary/results"
)

// decoder reads what an encoder wrote. Once it has failed, each count is 0 and each text is empty,
// so that the caller need look at hasFailed only at the end.
type decoder struct {
	shape, digits *bytes.Reader
	// knownTexts are the strings that have been read, in order.
	knownTexts             []string
	lastMoment, lastExpiry int64
	hasFailed              bool
	format                 byte
}

// decodeChunk undoes encodeChunk, and gives each result the stream's check, vantage and origin. Its only error is errDamaged.
func decodeChunk(data []byte, key stream) ([]results.Result, error) {
	d, err := newDecoder(data)
	if err != nil {
		return nil, err
	}
	all := make([]results.Result, d.count())
	for i := range all {
		result := &all[i]
		result.Check = key.check
		result.Vantage = key.vantage
		result.Origin = key.origin
		d.result(result)
	}
	if d.hasFailed {
		return nil, errDamaged
	}
	return all, nil
}

// newDecoder checks a chunk's checksum and format, and takes it apart.
func newDecoder(data []byte) (*decoder, error) {
	const longestShape = 256 << 20
	end := len(data) - crc32.Size
	if end < 2 || crc32.ChecksumIEEE(data[:end]) != binary.LittleEndian.Uint32(data[end:]) {
		return nil, errDamaged
	}
	format := data[0]
	body := data[1:end]
	if format < firstFormatPlain || format > longFormatDeflated {
		return nil, errDamaged
	}
	shapeLength, used := binary.Uvarint(body)
	if used <= 0 || shapeLength > uint64(len(body)-used) {
		return nil, errDamaged
	}
	body = body[used:]
	shape := body[:shapeLength]
	digits := body[shapeLength:]
	if format == formatDeflated || format == firstFormatDeflated || format == longFormatDeflated {
		inflater := flate.NewReader(bytes.NewReader(shape))
		inflated, err := io.ReadAll(io.LimitReader(inflater, longestShape))
		if err != nil {
			return nil, errDamaged
		}
		shape = inflated
	}
	return &decoder{shape: bytes.NewReader(shape), digits: bytes.NewReader(digits), format: format}, nil
}

func (d *decoder) result(result *results.Result) {
	result.Target = d.text()
	result.Finding = d.finding()
	result.Start = d.moment()
	result.ValidUntil = d.expiry()
	result.Seconds = d.number()
	result.Phases = d.measures()
	result.Values = d.measures()
	for range d.count() {
		name := d.text()
		result.Notes = append(result.Notes, results.Entry[string]{Name: name, Value: d.text()})
	}
	result.Units = d.units()
	result.Troubles = d.troubles()
	if d.format >= longFormatPlain {
		result.GPUs = d.gpus()
		result.Cover = d.cover()
	}
}

func (d *decoder) cover() *results.Cover {
	if d.count() == 0 {
		return nil
	}
	cover := &results.Cover{Seconds: d.number(), Nodes: d.integer(), Proven: d.integer(), Paused: d.text()}
	cover.Unproven = make([]results.Unproven, d.count())
	for i := range cover.Unproven {
		cover.Unproven[i] = results.Unproven{Why: results.WhyUnproven(d.text()), Count: d.integer(), Nodes: d.text()}
	}
	return cover
}

// isFirstFormat means that schema 1 wrote the chunk.
func (d *decoder) isFirstFormat() bool { return d.format < formatPlain }

func (d *decoder) gpus() (gpus []results.GPU) {
	for range d.count() {
		var gpu results.GPU
		gpu.Bus = d.text()
		gpu.UUID = d.text()
		gpu.Model = d.text()
		gpu.Status = results.Status(d.text())
		gpu.Values = d.measures()
		gpus = append(gpus, gpu)
	}
	return gpus
}

func (d *decoder) finding() (finding results.Finding) {
	finding.Status = results.Status(d.text())
	finding.Reason = results.Reason(d.text())
	finding.Phase = d.text()
	finding.Message = d.text()
	return finding
}

func (d *decoder) measures() (measures results.Measures) {
	for range d.count() {
		name := d.text()
		measures = append(measures, results.Entry[float64]{Name: name, Value: d.number()})
	}
	return measures
}

func (d *decoder) units() (units results.Entries[results.Unit]) {
	if d.isFirstFormat() {
		return nil
	}
	for range d.count() {
		name := d.text()
		units = append(units, results.Entry[results.Unit]{Name: name, Value: results.Unit(d.text())})
	}
	return units
}

func (d *decoder) troubles() (troubles []results.Trouble) {
	if d.isFirstFormat() {
		return nil
	}
	for range d.count() {
		var trouble results.Trouble
		trouble.Finding = d.finding()
		trouble.Cause.Part = results.Part(d.text())
		trouble.Cause.Of = d.text()
		trouble.Sighting = results.Sighting(d.text())
		hasLastGood := d.count() > 0
		if hasLastGood {
			trouble.LastGood = d.moment()
		}
		trouble.Targets = d.texts()
		trouble.SubmitHosts = d.texts()
		troubles = append(troubles, trouble)
	}
	return troubles
}

func (d *decoder) failIf(isBad bool) { d.hasFailed = d.hasFailed || isBad }

func (d *decoder) unsigned(from *bytes.Reader) uint64 {
	value, err := binary.ReadUvarint(from)
	d.failIf(err != nil)
	return value
}

func (d *decoder) signed(from *bytes.Reader) int64 {
	value, err := binary.ReadVarint(from)
	d.failIf(err != nil)
	return value
}

// count reads how many things follow. Each takes at least a byte of the shape, which bounds what damage can make it allocate.
func (d *decoder) count() int {
	count := d.unsigned(d.shape)
	d.failIf(count > uint64(d.shape.Len()))
	if d.hasFailed {
		return 0
	}
	return int(count)
}

func (d *decoder) integer() int { return int(d.unsigned(d.shape)) }

func (d *decoder) text() string {
	number := d.unsigned(d.shape)
	d.failIf(number > uint64(len(d.knownTexts)))
	if d.hasFailed {
		return ""
	}
	if number > 0 {
		return d.knownTexts[number-1]
	}
	buffer := make([]byte, d.count())
	_, _ = d.shape.Read(buffer) // count has checked that it is there
	text := string(buffer)
	d.knownTexts = append(d.knownTexts, text)
	return text
}

func (d *decoder) texts() (texts []string) {
	for range d.count() {
		texts = append(texts, d.text())
	}
	return texts
}

func (d *decoder) moment() time.Time {
	unit := d.scale()
	d.lastMoment += unit * d.signed(d.digits)
	return time.Unix(0, d.lastMoment).UTC()
}

func (d *decoder) expiry() time.Time {
	unit := d.scale()
	d.lastExpiry += unit * d.signed(d.shape)
	return time.Unix(0, d.lastExpiry).UTC()
}

// scale returns the unit of the next step, in nanoseconds.
func (d *decoder) scale() int64 {
	nanoseconds := [...]int64{1, 1e3, 1e6}
	return nanoseconds[d.unsigned(d.shape)%3]
}

func (d *decoder) number() float64 {
	exponentAndSign := d.signed(d.shape)
	digits := d.unsigned(d.digits)
	if exponentAndSign == rawBits {
		return math.Float64frombits(digits)
	}
	var buffer [48]byte
	text := strconv.AppendUint(buffer[:0], digits, 10)
	text = append(text, 'e')
	text = strconv.AppendInt(text, exponentAndSign>>1, 10)
	value, err := strconv.ParseFloat(string(text), 64)
	d.failIf(err != nil)
	if exponentAndSign&1 == 1 {
		return -value
	}
	return value
}
