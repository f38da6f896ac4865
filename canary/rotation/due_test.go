package rotation

import (
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"hpcanary/canary"
	"hpcanary/canary/sweep"
	"hpcanary/config"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// idleMachine is a rotation of a storage check over n1 to n9, which all passed an hour ago.
func idleMachine(t *testing.T) (*Rotation, *rotatingCheck) {
	t.Helper()
	log := slog.New(slog.DiscardHandler)
	state, err := store.Open(t.TempDir(), log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = state.Close() })
	settings := &config.Cluster{Name: "c", Batch: "slurm", SweepWidth: 128}
	check := Check{Check: sweep.Check{Name: "scratch", Task: &payload.Task{Storage: &payload.Storage{}}}, Cover: 24 * time.Hour}
	r := New([]Check{check}, settings, canary.NewRunner(settings, nil, state, store.Daemon, new(atomic.Int64), log), state, nil, log)
	r.sighting.At = time.Now()
	r.checks[0].coverage.Visits = canary.Visits{}
	for i := 1; i <= 9; i++ {
		name := fmt.Sprint("n", i)
		r.nodes[name] = &node{Node: batch.Node{Name: name, State: batch.NodeIdle}, lane: idleLane}
		r.checks[0].coverage.Visits[name] = passed(time.Hour)
	}
	return r, r.checks[0]
}

func passed(ago time.Duration) canary.NodeVisit {
	return canary.NodeVisit{Tested: time.Now().Add(-ago).Unix(), Status: results.Pass}
}

func expectPass(t *testing.T, r *Rotation, want ...string) {
	t.Helper()
	var got []string
	if next := r.nextPass(); next != nil {
		for _, chosen := range next.nodes {
			got = append(got, chosen.Name)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestNodesThatCameBackGoFirstThenSuspectsThenTheLongestUnseen(t *testing.T) {
	r, check := idleMachine(t)
	expectPass(t, r)
	check.coverage.Visits["n1"] = passed(17 * time.Hour)
	check.coverage.Visits["n2"] = passed(30 * time.Hour)
	check.coverage.Visits["n3"] = passed(4 * time.Hour)
	r.nodes["n3"].failed = time.Now().Add(-5 * time.Hour)
	check.faulty = hostlist.Set("n4")
	r.nodes["n5"].cameBack = time.Now()
	check.coverage.Visits["n6"] = passed(2 * time.Hour)
	r.nodes["n6"].worked = time.Now()
	expectPass(t, r, "n5", "n3", "n4", "n2", "n1")
	r.pace.nodeSeconds = 1
	expectPass(t, r, "n5", "n3", "n4", "n2", "n1", "n6")
	r.sighting.Bounds.RotationNodes = 2
	expectPass(t, r, "n5", "n3")
}

func TestANodeThatIsMissedAgainAndAgainHoldsUpNoOther(t *testing.T) {
	r, check := idleMachine(t)
	clear(check.coverage.Visits)
	for name, known := range r.nodes {
		if name > "n2" {
			known.misses = 3
			known.tried = time.Now().Add(-time.Minute)
		}
	}
	expectPass(t, r, "n1", "n2")
	r.nodes["n1"].inPass = true
	r.nodes["n2"].lane = noLane
	expectPass(t, r)
	r.nodes["n3"].tried = time.Now().Add(-time.Hour)
	r.nodes["n4"].tried = time.Now().Add(-time.Hour)
	r.nodes["n4"].wasRefused = true
	expectPass(t, r, "n3")
}

func TestAReturnToServiceAndAWakingAreSeen(t *testing.T) {
	r, _ := idleMachine(t)
	idle := batch.Node{State: batch.NodeIdle, Set: &batch.NodeSet{}}
	r.nodes["n2"].State = batch.NodeSleeping
	for name, wasOut := range map[string]bool{"n1": true, "n2": false, "n3": false} {
		idle.Name = name
		r.noteState(r.nodes[name], idle, wasOut)
	}
	expectPass(t, r, "n1", "n2")
}

func TestThePaceLearnsFromRefusalsAndMisses(t *testing.T) {
	learned := newPace(128, false)
	refused := passJob{Finding: results.Finding{Reason: results.ReasonRejected}, nodes: 128}
	learned.learn(&pass{nodes: make([]*node, 128), jobs: []passJob{refused, {nodes: 32, started: true}}}, time.Minute)
	if learned.width != 32 || learned.hasNodeTime() {
		t.Errorf("got %+v", learned)
	}
	missed := &pass{lane: besideLane, jobs: []passJob{{Finding: results.Finding{Reason: results.ReasonBusy}}}}
	for range 6 {
		learned.learn(missed, time.Minute)
	}
	if now := time.Now(); learned.lanes[besideLane].isOpen(now) || !learned.lanes[idleLane].isOpen(now) {
		t.Errorf("got %+v", learned.lanes)
	}
	if width := newPace(128, true).width; width != canary.MostHung {
		t.Errorf("a first job on GPUs has %d nodes", width)
	}
}
