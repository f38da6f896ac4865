package agent

import (
	"context"
	"os/exec"
	"testing"
	"time"
)

func TestTheStartOfAnyProgramBringsALookWithoutPolling(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	hasStarted := false
	isRunning := func() bool {
		if hasStarted {
			return true
		}
		hasStarted = exec.CommandContext(ctx, "sh", "-c", ":").Run() == nil
		return false
	}
	if !watchPrograms().await(ctx, time.Hour, isRunning) {
		t.Error("it did not look again")
	}
}
