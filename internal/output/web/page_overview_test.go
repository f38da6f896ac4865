package web

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hpcanary/canary"
	"hpcanary/internal/status"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

// planOfManyChecks has one job, and ports for the rest. None of them is run.
func planOfManyChecks(t *testing.T, checks int) *probes.Plan {
	var config strings.Builder
	config.WriteString("state_dir: state\nclusters: {hawk: {batch: local}}\nchecks:\n  batch: {kind: job}\n")
	for i := range checks - 1 {
		fmt.Fprintf(&config, "  port-%04d: {kind: tcp, targets: ['127.0.0.1:%d'], incident: {after: 1}}\n", i, 1000+i)
	}
	path := filepath.Join(t.TempDir(), "hpcanary.yaml")
	if err := os.WriteFile(path, []byte(config.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	plan, err := probes.Read(path)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func TestTheOverviewOf2000ChecksStaysUnder500KB(t *testing.T) {
	plan := planOfManyChecks(t, 2000)
	state, err := store.Open(plan.Config.StateDir, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer state.Close()
	now := time.Now()
	add := func(check string, outcome results.Status, age, length time.Duration) {
		verdict := results.Result{Check: check, Vantage: plan.Config.Vantage, Origin: results.Scheduled}
		verdict.Finding = results.Finding{Status: outcome, Reason: results.ReasonSlow, Message: strings.Repeat(`"`, 1000)}
		verdict.Start = now.Add(-age)
		verdict.ValidUntil = verdict.Start.Add(length)
		state.Add(verdict)
		state.SetLatestRound([]results.Result{verdict})
	}
	expectSmall := func(outcome results.Status, age time.Duration, nodes int, words ...string) {
		t.Helper()
		for _, check := range plan.Checks {
			add(check.Name, outcome, age, time.Hour)
		}
		canary.UpdateCoverage(state, "batch", func(coverage *canary.Coverage) {
			for i := range nodes {
				coverage.Visits[fmt.Sprint("node", 2*i)] = canary.NodeVisit{Tested: now.Unix(), Status: outcome, Reason: results.ReasonHung}
			}
		})
		flushErr := state.Flush()
		view, err := status.FromStore(plan, state, plan.CheckNames())
		var page strings.Builder
		writeErr := writeOverview(&page, view, checkFilter{}, nil, nil)
		if flushErr != nil || err != nil || writeErr != nil {
			t.Fatal(flushErr, err, writeErr)
		}
		t.Logf("%s, with %d nodes: %d bytes", outcome, nodes, page.Len())
		if page.Len() >= 500_000 {
			t.Error("that is too many")
		}
		for _, word := range words {
			if !strings.Contains(page.String(), word) {
				t.Errorf("it lacks %q", word)
			}
		}
	}
	// The first checks had every kind of time on every day, which makes the longest rows.
	for _, check := range plan.Checks[:8] {
		for step := 4 * daysShown; step > 1; step-- {
			add(check.Name, results.Statuses()[step%4], time.Duration(step)*6*time.Hour, 6*time.Hour)
		}
	}
	expectSmall(results.Pass, 3*time.Minute, 1000, "2000 pass;", " of 2000.", "<figure>")
	expectSmall(results.Fail, 2*time.Minute, 1000, "2000 fail;", "more, which are no worse", "<figure>")
	expectSmall(results.Fail, time.Minute, 10_000, "10000 in all", "too many to draw")
}
