package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"hpcanary/test/catalogue/record"
)

var (
	labTest = regexp.MustCompile(`(?m)^func (Test(?:Slow)?Lab\w+)\(`)
	rowID   = regexp.MustCompile(`[A-Z]\d+`)
)

// findTests returns the names of a folder's lab tests, under each row id that is in the name.
func findTests(folder string) (map[string][]string, error) {
	files, err := filepath.Glob(filepath.Join(folder, "*_test.go"))
	if err != nil {
		return nil, err
	}
	tests := map[string][]string{}
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		for _, match := range labTest.FindAllStringSubmatch(string(source), -1) {
			name := match[1]
			for _, id := range rowID.FindAllString(name, -1) {
				tests[id] = append(tests[id], name)
			}
		}
	}
	return tests, nil
}

// event is a line of go test -json.
type event struct{ Action, Test, Output, Key, Value string }

// testRun is what one test or subtest did.
type testRun struct {
	// ending is pass, fail or skip, and empty for a test that never ended.
	ending  string
	output  string
	records []record.Record
}

// runs holds each test and subtest by its name.
type runs map[string]testRun

func runTests(names []string, parallel int) (runs, error) {
	runFlag := "-run=^(" + strings.Join(names, "|") + ")$"
	parallelFlag := fmt.Sprint("-parallel=", parallel)
	cmd := exec.Command("go", "test", "-json", "-count=1", "-timeout=2h", parallelFlag, runFlag, labTests)
	cmd.Stderr = os.Stderr
	events, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	err = cmd.Start()
	if err != nil {
		return nil, err
	}
	seen, err := follow(events, os.Stderr)
	_, _ = io.Copy(io.Discard, events) // after a line that cannot be read, the labs must still end
	err = errors.Join(err, cmd.Wait())
	if err != nil {
		return seen, fmt.Errorf("go test: %w", err)
	}
	return seen, nil
}

// follow reads the events of go test. It reports each test as it ends, with the output of one that did not pass.
func follow(events io.Reader, progress io.Writer) (runs, error) {
	seen := runs{}
	decoder := json.NewDecoder(events)
	for decoder.More() {
		var next event
		err := decoder.Decode(&next)
		if err != nil {
			return seen, err
		}
		test := seen[next.Test]
		test.output += next.Output
		switch next.Action {
		case "attr":
			if next.Key == record.Attribute {
				var rec record.Record
				err := json.Unmarshal([]byte(next.Value), &rec)
				if err != nil {
					return seen, fmt.Errorf("a record of %s: %w", next.Test, err)
				}
				test.records = append(test.records, rec)
			}
		case "pass":
			test.ending = next.Action
			fmt.Fprintln(progress, "ok", cmp.Or(next.Test, "in all"))
		case "fail", "skip":
			test.ending = next.Action
			fmt.Fprint(progress, test.output)
		}
		seen[next.Test] = test
	}
	return seen, nil
}

// outcome is what a run showed of a row: its records, or else the reason why it is a gap.
type outcome struct {
	row
	records []record.Record
	gap     string
}

// judge takes a row's records only if all of its tests passed, with all of their subtests.
func (r runs) judge(row row, tests []string) outcome {
	names := slices.Clone(tests)
	for name := range r {
		parent, _, isSubtest := strings.Cut(name, "/")
		if isSubtest && slices.Contains(tests, parent) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	judged := outcome{row: row}
	for _, name := range names {
		ending := r[name].ending
		if ending != "pass" {
			return outcome{row: row, gap: name + ": " + cmp.Or(ending, "no result")}
		}
		for _, rec := range r[name].records {
			if rec.Row == row.id {
				judged.records = append(judged.records, rec)
			}
		}
	}
	if len(judged.records) == 0 {
		judged.gap = "no test recorded a verdict"
	}
	return judged
}
