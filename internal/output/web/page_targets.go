package web

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/output"
	"hpcanary/internal/report"
	"hpcanary/internal/status"
	"hpcanary/results"
)

// targetSheet is the records of some targets, on the live page or in a file.
type targetSheet struct {
	Heading, When, Rules string
	Figures              output.Table
	Histories            []output.Table
}

// targetSheetOf gives the histories of the worst.
func targetSheetOf(records report.TargetReport) targetSheet {
	sheet := targetSheet{
		Heading: "A record for each node",
		When:    output.DescribeTargetPeriod(records),
		Rules:   output.DescribeTargetRules(records),
		Figures: output.TargetTable(records.Targets),
	}
	if len(records.Targets) == 1 {
		sheet.Heading = "The record of " + output.TargetName(records.Targets[0])
		sheet.Figures.Title = "Figures"
	}
	for _, record := range records.Targets {
		if len(record.History) > 0 && len(sheet.Histories) < mostReportRows {
			sheet.Histories = append(sheet.Histories, output.TargetHistoryTable(record, records.From.Location()))
		}
	}
	return sheet
}

// WriteTargetHTML writes the records as one file that loads nothing, and runs no script.
func WriteTargetHTML(out io.Writer, records report.TargetReport) error {
	return render(out, "targets", targetSheetOf(records))
}

type targetPage struct {
	frame
	targetSheet
	Command string
}

// readTargets reads the records of a period.
func readTargets(source report.Source, period results.Period, names []string) (report.TargetReport, error) {
	history, err := source.Open(nil, period)
	if err != nil {
		return report.TargetReport{}, err
	}
	records, err := history.ByTarget(names)
	if errors.Is(err, report.ErrNoTarget) {
		err = refuse(http.StatusNotFound, err)
	}
	return records, err
}

// targetPage shows the last 90 days of one node or server.
func (s *Server) targetPage(out io.Writer, r *http.Request, view status.View) error {
	name := plaintext.Line(strings.TrimSpace(r.URL.Query().Get("name")), longestValue)
	period := results.Period{From: view.Now.Add(-90 * day), To: view.Now}
	read := func() (report.TargetReport, error) { return readTargets(view.History.Source, period, []string{name}) }
	records, err := readInTurn(r.Context(), s, func() (report.TargetReport, error) { return s.targets.get(name, read) })
	if err != nil {
		return err
	}
	page := targetPage{frame: frameOf(view, "./", "nodes", name), targetSheet: targetSheetOf(records)}
	page.RefreshSeconds = 300 // it reads all of those days' results
	page.Command = "hpcanary report --by target " + output.QuoteForShell(name) + " --from 90d --format html"
	return render(out, "target", page)
}

type targetsDocument struct {
	report.TargetReport
	paged
}

func (s *Server) targetsJSON(out io.Writer, r *http.Request, view status.View) error {
	q := queryOf(r, "cursor", "from", "limit", "month", "target", "to")
	place := q.cursor()
	limit := q.limit(100)
	period := q.reportPeriod(view.History.Source)
	if q.err != nil {
		return q.err
	}
	names := slices.DeleteFunc(q.values["target"], func(name string) bool { return name == "" })
	read := func() (report.TargetReport, error) { return readTargets(view.History.Source, period, names) }
	records, err := readInTurn(r.Context(), s, read)
	if err != nil {
		return err
	}
	document := targetsDocument{TargetReport: records}
	document.Targets, document.Next = pageOf(records.Targets, place, limit)
	return output.WriteJSON(out, document)
}
