package fault

import (
	"fmt"
	"log/slog"
	"runtime/debug"
)

// Catch reports a panic as the prober's own fault, so that it ends one task and not the process.
// Each goroutine that probes or feeds an output must defer Catch directly, or recover would not work.
func Catch(log *slog.Logger, report func(*Error)) {
	cause := recover()
	if cause == nil {
		return
	}
	log.Error("a task crashed; please report this", "panic", cause, "stack", string(debug.Stack()))
	crash := fmt.Errorf("hpcanary crashed at this: %v", cause)
	report(From(crash))
}
