package web

import (
	"io"

	"hpcanary/internal/output"
	"hpcanary/internal/trial"
)

type trialView struct {
	trial.Verdict
	Word, Progress                                     string
	Cautions                                           []string
	ClauseTable, NodeTable, Revisions, Checks, Windows output.Table
	Grids                                              []output.Table
	View                                               reportView
}

// WriteTrialHTML writes one file that loads nothing, and runs no script.
func WriteTrialHTML(out io.Writer, verdict trial.Verdict) error {
	view := trialView{
		Verdict: verdict, Word: output.TrialHeadline(verdict), Progress: output.DescribeProgress(verdict), Cautions: output.TrialCautions(verdict),
		ClauseTable: output.ClauseTable(verdict), NodeTable: output.NodeFailureTable(verdict, 200), Revisions: output.RevisionTable(verdict), Grids: output.WorkloadTables(verdict),
		Windows: output.WindowTable(verdict.Figures), Checks: output.NewTable("What was tested", output.WordColumns("Tests"), output.FigureColumns("Settings")),
	}
	for _, check := range verdict.Trial.Current().Checks {
		view.Checks.AddRow(check.Check, check.Tests, check.Digest)
	}
	if verdict.Figures.Length() > 0 {
		view.View = viewOf(verdict.Figures)
	}
	if verdict.Figures.Rules.AreFirstEdition() {
		return render(out, "trial_release1", view)
	}
	return render(out, "trial", view)
}
