package status

import (
	"log/slog"
	"testing"
	"time"

	"hpcanary/internal/store"
	"hpcanary/results"
)

func TestAViewFromTheStoreReadsHistoryOnlyForAFault(t *testing.T) {
	plan := planOf(t, "port")
	state, err := store.Open(plan.Config.StateDir, slog.Default())
	if err != nil {
		t.Fatal(err)
	}
	defer state.Close()
	shown := []string{"port"}
	next := time.Now().Add(-10 * time.Minute).Truncate(time.Second)
	viewAfterFiveRounds := func(finding results.Finding) View {
		for range 5 {
			verdict := results.Result{Check: "port", Vantage: plan.Config.Vantage, Origin: results.Scheduled, Finding: finding}
			verdict.Start = next
			verdict.ValidUntil = next.Add(time.Hour)
			state.Add(verdict)
			state.SetLatestRound([]results.Result{verdict})
			next = next.Add(time.Minute)
		}
		flushErr := state.Flush()
		view, err := FromStore(plan, state, shown)
		if flushErr != nil || err != nil {
			t.Fatal(flushErr, err)
		}
		return view
	}

	view := viewAfterFiveRounds(results.Finding{Status: results.Pass})
	if view.State("port").Verdict.Status != results.Pass || len(view.History.Record.Runs) > 0 || view.HasDaemon {
		t.Errorf("while all is well, got %+v with the runs %+v", view.Snapshot, view.History.Record.Runs)
	}
	view = viewAfterFiveRounds(results.Finding{Status: results.Fail, Reason: results.ReasonRefused})
	if view.State("port").Verdict.Status != results.Fail || len(view.IncidentsBehind(shown)) != 1 {
		t.Errorf("in an outage, got %+v with the incidents %+v", view.Snapshot, view.History.Incidents)
	}
}

func TestAViewWithoutAStoreHasEveryCheckUntested(t *testing.T) {
	shown := []string{"port"}
	view, err := FromStore(planOf(t, "port"), nil, shown)
	if err != nil || view.States[0].Verdict.Reason != results.ReasonUntested || view.Coverage(shown) != nil {
		t.Errorf("got %+v, %v", view.Snapshot, err)
	}
}
