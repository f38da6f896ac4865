package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/test/catalogue/record"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestEveryRowHasATestAndIsInTheManual(t *testing.T) {
	tests, err := findTests("../lab")
	if err != nil {
		t.Fatal(err)
	}
	files, _ := filepath.Glob("../lab/*_test.go")
	var sources string
	for _, file := range files {
		sources += read(t, file)
	}
	published := tableInPage.FindString(read(t, "../../"+manual))
	runsInCI := func(name string) bool { return strings.HasPrefix(name, "TestLab") }
	for _, row := range rows {
		if !slices.ContainsFunc(tests[row.id], runsInCI) {
			t.Errorf("no lab test that CI runs has %s in its name", row.id)
		}
		if !strings.Contains(sources, `"`+row.id+`"`) {
			t.Errorf("no lab test records %s", row.id)
		}
		if !strings.HasPrefix(linesOf(row.id, published), "| "+row.id+" | "+row.fault) {
			t.Errorf("%s lacks a row; run: scripts/catalogue --write %s", manual, row.id)
		}
		delete(tests, row.id)
	}
	for id, names := range tests {
		t.Errorf("%s, in %v, is not a row", id, names)
	}
}

var refused = record.Record{
	Row:     "L1",
	Verdict: "fail refused",
	Target:  "a",
	Phase:   "connect",
	Quote:   "x|<y",
	Took:    1234 * time.Millisecond,
	Command: "probe",
}

func TestOnlyARowWhoseTestsAllPassedAndRecordedIsNoGap(t *testing.T) {
	value, _ := json.Marshal(refused)
	recorded := event{Action: "attr", Test: "TestLabL1/sub", Key: record.Attribute, Value: string(value)}
	ended := func(test, how string) event { return event{Action: how, Test: test} }
	expect := func(id, want string, events ...event) {
		t.Helper()
		var stream, progress strings.Builder
		for _, next := range events {
			_ = json.NewEncoder(&stream).Encode(next)
		}
		seen, err := follow(strings.NewReader(stream.String()), &progress)
		got := seen.judge(row{id: id, fault: "down"}, []string{"TestLabL1"}).lines()
		if err != nil || !strings.Contains(got, want) {
			t.Errorf("want %s in %s, %v", want, got, err)
		}
	}
	passed := []event{recorded, ended("TestLabL1/sub", "pass"), ended("TestLabL1", "pass")}
	expect("L1", "| L1 | down | `fail refused` in `connect` on `a`: \"x\\|\\<y\" | 1.2 s | probe | real servers |\n", passed...)
	expect("L2", "**GAP** no test recorded", passed...)
	expect("L1", "**GAP** TestLabL1: fail", recorded, ended("TestLabL1/sub", "pass"), ended("TestLabL1", "fail"))
	expect("L1", "**GAP** TestLabL1/other: skip", append(passed, ended("TestLabL1/other", "skip"))...)
	expect("L1", "**GAP** TestLabL1: no result", recorded)
}

func TestARefreshKeepsTheRestOfThePage(t *testing.T) {
	path := filepath.Join(t.TempDir(), "page.md")
	page := func(first string) string {
		return "before\n\n" + heading + first + "| L2 | kept |\n| L10 | kept |\n\nafter\n"
	}
	before := page("| L1 | old |\n| L1 | older |\n")
	err := os.WriteFile(path, []byte(before), 0o644)
	if err != nil {
		t.Fatal(err)
	}
	fresh := outcome{row: rows[0], records: []record.Record{refused}}
	gap := outcome{row: rows[1], gap: "it failed"}
	err = refresh(path, []outcome{fresh, gap})
	if err != nil || read(t, path) != page(fresh.lines()) {
		t.Errorf("got %v and\n%s", err, read(t, path))
	}
}
