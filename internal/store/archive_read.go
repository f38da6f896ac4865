package store

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/results"
)

const longestLine = 64 << 20

// ReadExport takes a whole file, and stores none of it. Its error names the first bad lines as NAME:LINE.
// A record without a vantage gets the one that is given.
func ReadExport(in io.Reader, name, vantage string) (*Batch, error) {
	const mostProblems = 10
	batch := &Batch{}
	var problems yamlfile.Problems
	lines, number := bufio.NewScanner(in), 0
	lines.Buffer(nil, longestLine)
	for len(problems) < mostProblems && lines.Scan() {
		number++
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\xef\xbb\xbf")))
		if len(line) == 0 {
			continue
		}
		err := readLine(batch, line, vantage)
		if err != nil {
			problems = append(problems, yamlfile.Problem{File: name, Line: number, Message: plaintext.Line(err.Error(), 300)})
		}
		if errors.Is(err, errNotLines) && number == 1 {
			break
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		problems = append(problems, yamlfile.Problem{File: name, Line: number + 1, Message: "it is over 64MiB long; write one record a line"})
	} else if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", name, err)
	}
	if problems != nil {
		return nil, problems
	}
	return batch, nil
}

var errNotLines = errors.New("it is not a JSON object on one line; the file must be JSON Lines in UTF-8, as export writes it, and not compressed")

// resultLine has its times as text, so that a bad one can be named.
type resultLine struct {
	results.Result
	Start      string `json:"start"`
	ValidUntil string `json:"valid_until"`
}

// record is a line of any kind.
type record interface {
	// addTo checks it, and gives it the vantage if it has none.
	addTo(batch *Batch, vantage string) error
}

var readers = map[string]func(text []byte, batch *Batch, vantage string) error{
	"": readAs[resultLine], kindRules: readAs[rulesLine], kindWindow: readAs[windowLine], kindNote: readAs[noteLine], kindStep: readAs[stepLine], kindSummary: readAs[summaryLine],
}

func readAs[T record](text []byte, batch *Batch, vantage string) error {
	line, err := decode[T](text)
	if err != nil {
		return err
	}
	return line.addTo(batch, vantage)
}

// decode refuses a key that it does not know, which would otherwise be lost.
func decode[T record](text []byte) (line T, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&line)
	if err == nil && decoder.InputOffset() < int64(len(text)) {
		return line, errors.New("more follows the record; write one a line")
	}
	return line, withFix(err)
}

// withFix words an error of the JSON decoder for someone who has to mend the line.
func withFix(err error) error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s cannot be a %s; see a line of hpcanary export for the form", cmp.Or(wrong.Field[strings.LastIndex(wrong.Field, ".")+1:], "a value"), wrong.Value)
	}
	if wrong, ok := errors.AsType[*time.ParseError](err); ok {
		return fmt.Errorf("%q is not a time in RFC 3339; write it as in 2027-03-09T02:03:00Z", wrong.Value)
	}
	if _, ok := errors.AsType[*json.SyntaxError](err); ok || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("it is not valid JSON (%w); correct it, and write one record a line", err)
	}
	if key, unknown := strings.CutPrefix(fmt.Sprint(err), "json: unknown field "); unknown {
		return errors.New("the key " + key + " is not known; correct it, move it under notes, or use a newer hpcanary")
	}
	return err
}

func readLine(batch *Batch, text []byte, vantage string) error {
	var kind tag
	if text[0] != '{' || text[len(text)-1] != '}' {
		return errNotLines
	}
	if bytes.Contains(text, []byte(`"record"`)) {
		if err := json.Unmarshal(text, &kind); err != nil {
			return withFix(err)
		}
	}
	if read, known := readers[kind.Record]; known {
		return read(text, batch, vantage)
	}
	return fmt.Errorf("%q is not a kind of record; use a newer hpcanary, or remove the line", kind.Record)
}

func (l rulesLine) addTo(batch *Batch, vantage string) error {
	l.Vantage = cmp.Or(l.Vantage, vantage)
	batch.Overlay.Rules = append(batch.Overlay.Rules, l.Imported)
	return checkRules(l.Imported)
}

// addTo leaves a window without a vantage to hold for all.
func (l windowLine) addTo(batch *Batch, vantage string) error {
	batch.Overlay.Windows = append(batch.Overlay.Windows, l.Window)
	return cmp.Or(checkWindow(l.Window), checkNames(cmp.Or(l.Vantage, vantage)))
}

func (l noteLine) addTo(batch *Batch, vantage string) error {
	l.Vantage = cmp.Or(l.Vantage, vantage)
	batch.Overlay.Notes = append(batch.Overlay.Notes, l.Note)
	return checkNote(l.Note)
}

func (l stepLine) addTo(batch *Batch, vantage string) error {
	l.Vantage = cmp.Or(l.Vantage, vantage)
	batch.Overlay.Steps = append(batch.Overlay.Steps, l.ClockStep)
	return checkStep(l.ClockStep)
}

func (l summaryLine) addTo(batch *Batch, vantage string) error {
	l.Vantage = cmp.Or(l.Vantage, vantage)
	batch.Pruned = append(batch.Pruned, l.Pruned)
	return checkSummary(l.Pruned)
}

func (l resultLine) addTo(batch *Batch, vantage string) error {
	result := l.Result
	for _, required := range [][2]string{{"check", result.Check}, {"status", string(result.Status)}, {"start", l.Start}, {"valid_until", l.ValidUntil}} {
		if required[1] == "" {
			return errors.New(required[0] + " is missing; each result needs check, status, start and valid_until")
		}
	}
	result.Vantage, result.Origin = cmp.Or(result.Vantage, vantage), cmp.Or(result.Origin, results.Scheduled)
	var startErr, untilErr error
	result.Start, startErr = readMoment("start", l.Start)
	result.ValidUntil, untilErr = readMoment("valid_until", l.ValidUntil)
	err := cmp.Or(startErr, untilErr, checkResult(result))
	if err == nil {
		batch.Add(result)
	}
	return err
}

func readMoment(key, text string) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700"} {
		if moment, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil {
			return moment.UTC(), nil
		}
	}
	return time.Time{}, fmt.Errorf("%s: %q is not a time with a zone; write it as in 2027-03-09T02:03:00Z", key, text)
}
