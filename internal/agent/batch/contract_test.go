package batch_test

import (
	"testing"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/batch/contract"
	"hpcanary/internal/agent/batch/transcript"
)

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
	return all
}

func TestContract(t *testing.T) { contract.Test(t, systems()) }

func FuzzWhatSchedulersPrint(f *testing.F) { contract.Fuzz(f, systems()) }
