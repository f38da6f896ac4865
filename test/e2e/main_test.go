// Package e2e tests the built binary without a lab: against the demo, and against servers on loopback.
package e2e

import (
	"testing"

	"hpcanary/test/harness"
)

func TestMain(m *testing.M) {
	harness.Main(m)
}
