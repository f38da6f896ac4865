package web

import (
	"io"

	"hpcanary/internal/output"
	"hpcanary/internal/store"
	"hpcanary/internal/trial"
	"hpcanary/results"
)

type trialPage struct {
	Trial              store.Trial
	Status             results.Status
	Headline, Progress string
	Cautions           []string
	Clauses            output.Table
	Workload           []output.Table
	FailedNodes        output.Table
	// Figures is empty until the trial's clock has run. Until then, the Windows are shown in its place.
	Figures           reportPage
	Windows           output.Table
	Revisions, Checks output.Table
}

// WriteTrialHTML writes a trial's report as one file that loads nothing, and runs no script.
//
// Verifying a bundle makes this file again and compares the bytes. So for a trial that release 1 began,
// neither the template nor any text or table that goes into it may change.
func WriteTrialHTML(out io.Writer, verdict trial.Verdict) error {
	page := trialPage{
		Trial:       verdict.Trial,
		Status:      verdict.Status,
		Headline:    output.TrialHeadline(verdict),
		Progress:    output.DescribeProgress(verdict),
		Cautions:    output.TrialCautions(verdict),
		Clauses:     output.ClauseTable(verdict),
		Workload:    output.WorkloadTables(verdict),
		FailedNodes: output.NodeFailureTable(verdict, mostReportRows),
		Windows:     output.WindowTable(verdict.Figures),
		Revisions:   output.RevisionTable(verdict),
		Checks:      output.NewTable("What was tested", output.WordColumns("Tests"), output.FigureColumns("Settings")),
	}
	for _, check := range verdict.Trial.Current().Checks {
		page.Checks.AddRow(check.Check, check.Tests, check.Digest)
	}
	if verdict.Figures.Length() > 0 {
		page.Figures = reportPageOf(verdict.Figures)
	}
	if verdict.Figures.Rules.AreFirstEdition() {
		return render(out, "trial_release1", page)
	}
	return render(out, "trial", page)
}
