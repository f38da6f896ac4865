package harness

import (
	"encoding/json"
	"regexp"
	"strings"
	"time"

	"hpcanary/results"
	"hpcanary/test/catalogue/record"
)

// Fault is a fault of docs/faults.md, from the moment at which it was caused.
// What it records counts for scripts/catalogue only if the whole test passes.
type Fault struct {
	lab   *Lab
	at    time.Time
	entry record.Record
}

// BeginFault starts a row's clock. Beside a running daemon it must come before the fault, so that no time is too short.
func (l *Lab) BeginFault(row string) Fault {
	l.T.Helper()
	if !regexp.MustCompile(row + `(\D|$)`).MatchString(l.T.Name()) {
		l.T.Fatalf("scripts/catalogue finds this test only if %s is in its name", row)
	}
	return Fault{l, time.Now(), record.Record{Row: row}}
}

// Case names one of a row's cases.
func (c Fault) Case(name string) Fault {
	c.entry.Case = name
	return c
}

// WithStandIn owns up to what is not real.
func (c Fault) WithStandIn(standIn string) Fault {
	c.entry.StandIn = standIn
	return c
}

// Record records a result that was just read, and requires its message to match each pattern.
func (c Fault) Record(result results.Result, patterns ...string) results.Result {
	c.lab.T.Helper()
	c.entry.Verdict = strings.TrimSpace(string(result.Status) + " " + string(result.Reason))
	c.entry.Target = result.Target
	c.entry.Phase = result.Phase
	command := "probe" + c.lab.settings(result.Check, "timeout|max_wait")
	if result.Origin == results.Scheduled {
		command = "run" + c.lab.settings(result.Check, "every|timeout|max_wait")
	}
	c.RecordOutput(command, result.Message, patterns...)
	return result
}

// RecordOutput records the parts of a command's output that match the patterns, and requires them all.
func (c Fault) RecordOutput(command, output string, patterns ...string) {
	c.lab.T.Helper()
	c.entry.Took = time.Since(c.at)
	c.entry.Command = command
	var quotes []string
	for _, pattern := range patterns {
		quote := regexp.MustCompile(pattern).FindString(OneLine(output))
		if quote == "" {
			c.lab.T.Fatalf("want %q in: %s", pattern, output)
		}
		quotes = append(quotes, quote)
	}
	c.entry.Quote = strings.Join(quotes, " ... ")
	text, err := json.Marshal(c.entry)
	if err != nil {
		c.lab.T.Fatal(err)
	}
	c.lab.T.Attr(record.Attribute, string(text))
}

// settings lists the keys of a check whose names match, each after a comma.
func (l *Lab) settings(check, names string) (keys string) {
	line := regexp.MustCompile(`(?m)^  ` + regexp.QuoteMeta(check) + `: \{.*`).FindString(l.Read("hpcanary.yaml"))
	for _, key := range regexp.MustCompile(`\b(`+names+`): (\w+)`).FindAllStringSubmatch(line, -1) {
		keys += ", " + key[1] + " " + key[2]
	}
	return keys
}
