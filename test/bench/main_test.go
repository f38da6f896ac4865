// Package bench measures the built binary. scripts/bench runs the benchmarks named Beside, and docs/figures.md says how to run the rest.
package bench

import (
	"os"
	"testing"

	"hpcanary/test/harness"
)

func TestMain(m *testing.M) {
	// The benchmarks start this program again as the bare loop that they compare with.
	kind := os.Getenv("HPCANARY_BARE_LOOP")
	if kind != "" {
		bareLoop(kind)
	}
	harness.Main(m)
}
