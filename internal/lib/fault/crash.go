package fault

import (
	"fmt"
	"log/slog"
	"runtime/debug"
)

// Catch makes a panic the prober's own fault, so that it costs one task and not the process.
// It must be deferred itself, in each goroutine that probes or feeds an output.
func Catch(log *slog.Logger, report func(*Error)) {
	if cause := recover(); cause != nil {
		log.Error("a task crashed; please report this", "panic", cause, "stack", string(debug.Stack()))
		report(From(fmt.Errorf("hpcanary crashed at this: %v", cause)))
	}
}
