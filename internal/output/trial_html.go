package output

import (
	"io"

	"hpcanary/internal/trial"
)

type trialView struct {
	trial.Verdict
	Word, Progress                                     string
	Cautions                                           []string
	ClauseTable, NodeTable, Revisions, Checks, Windows table
	Grids                                              []table
	View                                               reportView
}

// WriteTrialHTML writes one file that loads nothing, and runs no script.
func WriteTrialHTML(out io.Writer, verdict trial.Verdict) error {
	view := trialView{
		Verdict: verdict, Word: verdictWord(verdict), Progress: DescribeProgress(verdict), Cautions: cautionsOf(verdict),
		ClauseTable: clauseTable(verdict), NodeTable: nodeTable(verdict, 200), Revisions: revisionTable(verdict), Grids: gridsOf(verdict),
		Windows: windowTable(verdict.Figures), Checks: table{Title: "What was tested", Heading: []string{"", "Tests", "Settings"}},
	}
	for _, check := range verdict.Trial.Current().Checks {
		view.Checks.Rows = append(view.Checks.Rows, []string{check.Check, check.Tests, check.Digest})
	}
	if verdict.Figures.Length() > 0 {
		view.View = viewOf(verdict.Figures)
	}
	return writePage(out, "trial.html", view)
}
