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

const (
	longestLine = 64 << 20
)

var errNotJSONLines = errors.New(
	"it is not a JSON object on one line; the file must be JSON Lines in UTF-8, as export writes it, and not compressed",
)

// ReadExport reads and checks a whole file, and stores none of it. Its error names the first bad lines as NAME:LINE.
// A record without a vantage gets the one that is given.
func ReadExport(in io.Reader, name, vantage string) (*Batch, error) {
	const mostProblems = 10
	batch := &Batch{}
	var problems yamlfile.Problems
	lines := bufio.NewScanner(plaintext.NewDecoder(in))
	lines.Buffer(nil, longestLine)
	number := 0
	for len(problems) < mostProblems && lines.Scan() {
		number++
		line := bytes.TrimSpace(lines.Bytes())
		if len(line) == 0 {
			continue
		}
		err := readLine(batch, line, vantage)
		if err != nil {
			problems = append(problems, yamlfile.Problem{File: name, Line: number, Message: plaintext.Line(err.Error(), 300)})
		}
		if errors.Is(err, errNotJSONLines) && number == 1 { // it is another kind of file, so every line would be bad
			break
		}
	}
	err := lines.Err()
	if errors.Is(err, bufio.ErrTooLong) {
		const tooLong = "it is over 64MiB long; write one record a line"
		problems = append(problems, yamlfile.Problem{File: name, Line: number + 1, Message: tooLong})
	} else if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", name, err)
	}
	if problems == nil && batch.unended > 0 {
		const cut = `the export ends here without its last line, {"record":"end"}, so it has been cut short; ` +
			`export or copy it again, or add that line if you have left lines out on purpose`
		problems = append(problems, yamlfile.Problem{File: name, Line: number, Message: cut})
	}
	if problems != nil {
		return nil, problems
	}
	return batch, nil
}

// exportLine is a line of any kind.
type exportLine interface {
	// addTo checks the line and adds it to a batch. It gives it the vantage if it has none.
	addTo(batch *Batch, vantage string) error
}

// resultLine has its times as text, so that an error can say which one is bad.
type resultLine struct {
	results.Result
	Start      string `json:"start"`
	ValidUntil string `json:"valid_until"`
}

func readLine(batch *Batch, text []byte, vantage string) error {
	if text[0] != '{' || text[len(text)-1] != '}' {
		return errNotJSONLines
	}
	var tag lineTag
	if bytes.Contains(text, []byte(`"record"`)) { // most lines are results, and need not be parsed twice
		if err := json.Unmarshal(text, &tag); err != nil {
			return withFix(err)
		}
	}
	switch tag.Record {
	case kindResult:
		return readAs[resultLine](batch, text, vantage)
	case kindRules:
		return readAs[rulesLine](batch, text, vantage)
	case kindWindow:
		return readAs[windowLine](batch, text, vantage)
	case kindNote:
		return readAs[noteLine](batch, text, vantage)
	case kindStep:
		return readAs[stepLine](batch, text, vantage)
	case kindSummary:
		return readAs[summaryLine](batch, text, vantage)
	case kindPage:
		return readAs[pageLine](batch, text, vantage)
	case kindJobNote:
		return readAs[jobNoteLine](batch, text, vantage)
	case kindEnd:
		batch.unended--
		return nil
	}
	return fmt.Errorf("%q is not a kind of record; use a newer hpcanary, or remove the line", tag.Record)
}

// readAs reads a line of one kind. It refuses a key that it does not know, which would otherwise be lost.
func readAs[T exportLine](batch *Batch, text []byte, vantage string) error {
	var line T
	parser := json.NewDecoder(bytes.NewReader(text))
	parser.DisallowUnknownFields()
	if err := parser.Decode(&line); err != nil {
		return withFix(err)
	}
	if parser.InputOffset() < int64(len(text)) {
		return errors.New("more follows the record; write one a line")
	}
	return line.addTo(batch, vantage)
}

// withFix rewords an error of the JSON decoder for someone who has to mend the line.
func withFix(err error) error {
	if wrong, isOfType := errors.AsType[*json.UnmarshalTypeError](err); isOfType {
		key := wrong.Field[strings.LastIndex(wrong.Field, ".")+1:]
		return fmt.Errorf("%s cannot be a %s; see a line of hpcanary export for the form", cmp.Or(key, "a value"), wrong.Value)
	}
	if wrong, isOfTime := errors.AsType[*time.ParseError](err); isOfTime {
		return fmt.Errorf("%q is not a time in RFC 3339; write it as in 2027-03-09T02:03:00Z", wrong.Value)
	}
	_, isOfSyntax := errors.AsType[*json.SyntaxError](err)
	if isOfSyntax || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("it is not valid JSON (%w); correct it, and write one record a line", err)
	}
	// Package json has no type for this error.
	if key, isUnknown := strings.CutPrefix(err.Error(), "json: unknown field "); isUnknown {
		return errors.New("the key " + key + " is not known; correct it, move it under notes, or use a newer hpcanary")
	}
	return err
}

func (l rulesLine) addTo(batch *Batch, vantage string) error {
	l.Vantage = cmp.Or(l.Vantage, vantage)
	batch.Overlay.Rules = append(batch.Overlay.Rules, l.ImportedRules)
	if l.HasEnd {
		batch.unended++
	}
	return checkRules(l.ImportedRules)
}

// addTo gives a window no vantage, so one that has none holds for all.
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

func (l pageLine) addTo(batch *Batch, vantage string) error {
	l.Vantage = cmp.Or(l.Vantage, vantage)
	batch.pages = append(batch.pages, batchPage{vantage: l.Vantage, cluster: l.Cluster, data: encodePage(l.Page)})
	return cmp.Or(checkNames(l.Vantage, l.Cluster), l.Check())
}

func (l jobNoteLine) addTo(batch *Batch, vantage string) error {
	l.Vantage = cmp.Or(l.Vantage, vantage)
	batch.Overlay.JobNotes = append(batch.Overlay.JobNotes, l.Note)
	return checkJobNote(l.Note)
}

func (l resultLine) addTo(batch *Batch, vantage string) error {
	if key := l.missingKey(); key != "" {
		return errors.New(key + " is missing; each result needs check, status, start and valid_until")
	}
	result := l.Result
	result.Vantage = cmp.Or(result.Vantage, vantage)
	result.Origin = cmp.Or(result.Origin, results.Scheduled)
	var startErr, untilErr error
	result.Start, startErr = readMoment("start", l.Start)
	result.ValidUntil, untilErr = readMoment("valid_until", l.ValidUntil)
	if err := cmp.Or(startErr, untilErr, checkResult(result)); err != nil {
		return err
	}
	batch.Add(result)
	return nil
}

// missingKey returns the first key that a result needs and the line lacks, or "".
func (l resultLine) missingKey() string {
	switch {
	case l.Check == "":
		return "check"
	case l.Status == "":
		return "status"
	case l.Start == "":
		return "start"
	case l.ValidUntil == "":
		return "valid_until"
	}
	return ""
}

// readMoment reads RFC 3339. As other tools write it, there may be a space for the T, and no colon in the zone.
func readMoment(key, text string) (time.Time, error) {
	withT := strings.Replace(text, " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700"} {
		if moment, err := time.Parse(layout, withT); err == nil {
			return moment.UTC(), nil
		}
	}
	return time.Time{}, fmt.Errorf("%s: %q is not a time with a zone; write it as in 2027-03-09T02:03:00Z", key, text)
}
