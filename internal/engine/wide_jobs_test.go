package engine

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/canary"
	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

func TestAFailedJobOnManyScatteredNodesIsASetThatKeepsThemAll(t *testing.T) {
	database, err := store.Open(t.TempDir(), slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer database.Close()
	var nodes []string
	for cabinet := range 600 {
		nodes = append(nodes, fmt.Sprintf("x%dc0s0b0n0", 1000+cabinet))
	}
	var state health.State
	r := &runner{Check: &probes.Check{Check: &config.Check{Name: "wide"}}, engine: &engine{store: database}}
	r.currentState = func() health.State { return state }
	r.RunsOnceForAll = true
	r.MayPin = true
	failOn := func(job []string) results.Result {
		failed := results.Result{Target: job[0], Finding: results.Finding{Status: results.Fail}, Start: time.Now()}
		seen := probes.Observation{Parts: []results.Result{failed}}
		seen.Result.Notes.Set(results.NoteNodes, hostlist.Fold(job))
		r.spareFirstNode(&seen)
		if len(seen.Parts) != 1 || !isSet(seen.Parts[0]) || health.Clean(seen.Parts[0]).Target != seen.Parts[0].Target {
			t.Fatalf("it became %+v", seen)
		}
		return health.Clean(seen.Parts[0])
	}

	first := failOn(nodes[:400])
	if other := failOn(slices.Concat(nodes[:399], nodes[599:])); other.Target == first.Target {
		t.Errorf("two sets are both called %s", first.Target)
	}
	state.Targets = []results.Result{first}
	state.Verdict.Status = results.Warn
	state.Verdict.Troubles = []results.Trouble{{Targets: []string{first.Target}, Finding: first.Finding}}
	second := failOn(nodes[399:])
	set := new(canary.Coverage).SetOf(second)
	if second.Target != first.Target || !slices.Equal(set.Common, nodes[399:400]) || !slices.Equal(set.Uncleared, nodes[:400]) {
		t.Errorf("%s has %v in common, and %d to clear", second.Target, set.Common, len(set.Uncleared))
	}
	if !strings.HasPrefix(second.Message, "suspect x1399c0s0b0n0, ") {
		t.Errorf("it says %q", second.Message)
	}
}
