package main

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"hpcanary/test/catalogue/record"
)

const heading = "| Row | Fault | Verdict | Time | Seen by | Evidence |\n|---|---|---|--:|---|---|\n"

func table(outcomes []outcome) string {
	var text strings.Builder
	for _, outcome := range outcomes {
		text.WriteString(outcome.lines())
	}
	return heading + text.String()
}

// lines returns a line of the table for each record. Only the first names the fault.
func (o outcome) lines() string {
	if o.gap != "" {
		return line(o.id, o.fault, "**GAP** "+o.gap, "", "", "")
	}
	var text strings.Builder
	for i, rec := range o.records {
		fault := "... " + rec.Case
		evidence := "real servers"
		if i == 0 {
			fault = strings.TrimSuffix(o.fault+": "+rec.Case, ": ")
		}
		if rec.StandIn != "" {
			evidence = "**" + rec.StandIn + "**"
		}
		text.WriteString(line(o.id, fault, verdict(rec), seconds(rec.Took), rec.Command, evidence))
	}
	return text.String()
}

var markdownCell = strings.NewReplacer("|", `\|`, "<", `\<`, "\n", " ")

func line(cells ...string) string {
	for i, cell := range cells {
		cells[i] = markdownCell.Replace(cell)
	}
	return "| " + strings.Join(cells, " | ") + " |\n"
}

func verdict(rec record.Record) (text string) {
	if rec.Verdict != "" {
		text = "`" + rec.Verdict + "`"
	}
	if rec.Phase != "" {
		text += " in `" + rec.Phase + "`"
	}
	if rec.Target != "" {
		text += " on `" + rec.Target + "`"
	}
	if rec.Quote != "" {
		text += `: "` + rec.Quote + `"`
	}
	return strings.TrimPrefix(text, ": ")
}

func seconds(took time.Duration) string {
	if took < 10*time.Second {
		return fmt.Sprintf("%.1f s", max(took.Seconds(), 0.1))
	}
	return fmt.Sprintf("%.0f s", took.Seconds())
}

var tableInPage = regexp.MustCompile(regexp.QuoteMeta(heading) + `(?:\|.*\n)*`)

// linesOf returns a row's lines in a table.
func linesOf(id, table string) string {
	lineOfRow := regexp.MustCompile(`(?m)^\| ` + id + ` \|.*\n`)
	return strings.Join(lineOfRow.FindAllString(table, -1), "")
}

// refresh rewrites the table of a page. A row that was not run, or has a gap, keeps its lines.
func refresh(path string, outcomes []outcome) error {
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	old := string(tableInPage.Find(page))
	if old == "" {
		return fmt.Errorf("%s has no table to refresh; it must begin with:\n%s", path, heading)
	}
	fresh := heading
	for _, row := range rows {
		lines := linesOf(row.id, old)
		for _, outcome := range outcomes {
			if outcome.row == row && outcome.gap == "" {
				lines = outcome.lines()
			}
		}
		fresh += lines
	}
	refreshed := strings.Replace(string(page), old, fresh, 1)
	return os.WriteFile(path, []byte(refreshed), 0o644)
}
