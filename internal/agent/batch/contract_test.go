package batch_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/batch/contract"
	"hpcanary/internal/agent/batch/transcript"
)

// laterSlurms have transcripts of their own.
var laterSlurms = []string{"slurm-24.05", "slurm-26.05"}

// systems are the dialects that have a controller.
func systems() contract.Systems {
	all := contract.Systems{}
	for _, name := range batch.Names() {
		dialect, _ := batch.Find(name)
		if !dialect.HasController {
			continue
		}
		all[name] = func(_ *testing.T, run transcript.RunFunc) batch.System {
			return dialect.Open(batch.Host{Run: run, Workdir: "/w", User: transcript.User})
		}
	}
	for _, release := range laterSlurms {
		all[release] = all["slurm"]
	}
	return all
}

func TestContract(t *testing.T) { contract.Test(t, systems()) }

func FuzzWhatSchedulersPrint(f *testing.F) { contract.Fuzz(f, systems()) }

// In virtual time, the recorded reservation is still to come.
func TestTheMachineOfLaterSlurms(t *testing.T) { synctest.Test(t, testTheMachineOfLaterSlurms) }

func testTheMachineOfLaterSlurms(t *testing.T) {
	for _, release := range laterSlurms {
		slurm, _ := systems()[release](t, transcript.Open(t, release, "machine").Run).(batch.Scheduler)
		machine, machineErr := slurm.Machine(t.Context())
		reservations, reservationsErr := slurm.Reservations(t.Context())
		load, loadErr := slurm.Load(t.Context())
		if err := errors.Join(machineErr, reservationsErr, loadErr); err != nil {
			t.Fatal(release, err)
		}
		var states []string
		for _, node := range machine.NodesFor("", time.Minute) {
			states = append(states, node.Name+" "+string(node.State))
		}
		if got := strings.Join(states, ", "); got != "c1 busy, c2 drained, c3 down, c4 idle" {
			t.Errorf("%s: %s", release, got)
		}
		if len(reservations) != 1 || !reservations[0].Maintenance || reservations[0].Nodes != "c[1-4]" {
			t.Errorf("%s: %+v", release, reservations)
		}
		if backlog, _ := load.Gauges.Get("backlog"); backlog != 1 || len(load.Callers) != 2 {
			t.Errorf("%s: %+v", release, load)
		}
	}
}
