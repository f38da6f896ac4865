package harness

import (
	"encoding/json"
	"regexp"
	"strings"
	"time"

	"hpcanary/results"
	"hpcanary/test/catalogue/record"
)

// Fault is a row of docs/faults.md that a lab test is causing. Through it the test tells scripts/catalogue
// what hpcanary said, and how soon. A record counts only if the whole test passes.
type Fault struct {
	lab   *Lab
	began time.Time
	entry record.Record
}

// BeginFault starts the clock of a row; it breaks nothing itself. If a daemon is running, call it before
// causing the fault, so that the recorded time cannot be too short.
func (l *Lab) BeginFault(row string) Fault {
	l.T.Helper()
	isInName := regexp.MustCompile(row + `(\D|$)`).MatchString(l.T.Name())
	if !isInName {
		l.T.Fatalf("scripts/catalogue finds this test only if %s is in its name", row)
	}
	return Fault{lab: l, began: time.Now(), entry: record.Record{Row: row}}
}

// Case names one of a row's several cases.
func (f Fault) Case(name string) Fault {
	f.entry.Case = name
	return f
}

// WithStandIn names the part of the test that is not real, for the catalogue to show.
func (f Fault) WithStandIn(standIn string) Fault {
	f.entry.StandIn = standIn
	return f
}

// Record records a result that was just read, and returns it. Its message must match each pattern.
func (f Fault) Record(result results.Result, patterns ...string) results.Result {
	f.lab.T.Helper()
	f.entry.Verdict = strings.TrimSpace(string(result.Status) + " " + string(result.Reason))
	f.entry.Target = result.Target
	f.entry.Phase = result.Phase
	command := "probe" + f.lab.settingsOf(result.Check, "timeout|max_wait")
	if result.Origin == results.Scheduled {
		command = "run" + f.lab.settingsOf(result.Check, "every|timeout|max_wait")
	}
	f.RecordOutput(command, result.Message, patterns...)
	return result
}

// RecordOutput records the parts of a command's output that match the patterns. Each pattern must match.
func (f Fault) RecordOutput(command, output string, patterns ...string) {
	t := f.lab.T
	t.Helper()
	f.entry.Took = time.Since(f.began)
	f.entry.Command = command
	var quotes []string
	for _, pattern := range patterns {
		quote := regexp.MustCompile(pattern).FindString(OneLine(output))
		if quote == "" {
			t.Fatalf("want %q in: %s", pattern, output)
		}
		quotes = append(quotes, quote)
	}
	f.entry.Quote = strings.Join(quotes, " ... ")
	text, err := json.Marshal(f.entry)
	if err != nil {
		t.Fatal(err)
	}
	t.Attr(record.Attribute, string(text))
}

// settingsOf lists the keys of a check that match a pattern, as in ", every 2s, timeout 5s".
// It reads only the first line of the check in the config.
func (l *Lab) settingsOf(check, keyPattern string) (list string) {
	checkLine := regexp.MustCompile(`(?m)^  ` + regexp.QuoteMeta(check) + `: \{.*`)
	setting := regexp.MustCompile(`\b(` + keyPattern + `): (\w+)`)
	line := checkLine.FindString(l.Read("hpcanary.yaml"))
	for _, match := range setting.FindAllStringSubmatch(line, -1) {
		list += ", " + match[1] + " " + match[2]
	}
	return list
}
