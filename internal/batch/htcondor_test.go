package batch

import (
	"context"
	"testing"

	"hpcanary/internal/process"
)

func replayHTCondor(t *testing.T, run runFunc) Element {
	t.Helper()
	door := sampleDoor(t, "127.0.0.1:9619")
	door.Schedd, door.Run = "ce.lab.test", func(ctx context.Context, command process.Command) (process.Output, error) {
		return run(ctx, 1, command)
	}
	return htcondorGate.Open(door)
}
