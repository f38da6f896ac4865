package test

import (
	"encoding/json"
	"regexp"
	"strings"
	"time"

	"hpcanary/results"
	"hpcanary/test/catalogue/record"
)

// caused is a fault of docs/faults.md, from the moment at which it was caused.
// What it records counts for scripts/catalogue only if the whole test passes.
type caused struct {
	lab   *lab
	at    time.Time
	entry record.Record
}

// cause starts a row's clock. Beside a running daemon it must come before the fault, so that no time is too short.
func (l *lab) cause(row string) caused {
	l.t.Helper()
	if !regexp.MustCompile(row + `(\D|$)`).MatchString(l.t.Name()) {
		l.t.Fatalf("scripts/catalogue finds this test only if %s is in its name", row)
	}
	return caused{l, time.Now(), record.Record{Row: row}}
}

// as names one of a row's cases.
func (c caused) as(name string) caused {
	c.entry.Case = name
	return c
}

// using owns up to what is not real.
func (c caused) using(standIn string) caused {
	c.entry.StandIn = standIn
	return c
}

// gave records a result that was just read, and requires its message to match each pattern.
func (c caused) gave(result results.Result, patterns ...string) results.Result {
	c.lab.t.Helper()
	c.entry.Verdict = strings.TrimSpace(string(result.Status) + " " + string(result.Reason))
	c.entry.Target = result.Target
	c.entry.Phase = result.Phase
	command := "probe" + c.lab.settings(result.Check, "timeout|max_wait")
	if result.Origin == results.Scheduled {
		command = "run" + c.lab.settings(result.Check, "every|timeout|max_wait")
	}
	c.printed(command, result.Message, patterns...)
	return result
}

// printed records the parts of a command's output that match the patterns, and requires them all.
func (c caused) printed(command, output string, patterns ...string) {
	c.lab.t.Helper()
	c.entry.Took = time.Since(c.at)
	c.entry.Command = command
	var quotes []string
	for _, pattern := range patterns {
		quote := regexp.MustCompile(pattern).FindString(oneLine(output))
		if quote == "" {
			c.lab.t.Fatalf("want %q in: %s", pattern, output)
		}
		quotes = append(quotes, quote)
	}
	c.entry.Quote = strings.Join(quotes, " ... ")
	text, err := json.Marshal(c.entry)
	if err != nil {
		c.lab.t.Fatal(err)
	}
	c.lab.t.Attr(record.Attribute, string(text))
}

// settings lists the keys of a check whose names match, each after a comma.
func (l *lab) settings(check, names string) (keys string) {
	line := regexp.MustCompile(`(?m)^  ` + regexp.QuoteMeta(check) + `: \{.*`).FindString(l.read("hpcanary.yaml"))
	for _, key := range regexp.MustCompile(`\b(`+names+`): (\w+)`).FindAllStringSubmatch(line, -1) {
		keys += ", " + key[1] + " " + key[2]
	}
	return keys
}
