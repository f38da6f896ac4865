// Package lab tests the built binary against real OpenSSH, DNS, Slurm, Grid Engine and ARC. Each test has a lab of its own.
// A test's name holds the ids of the rows of docs/faults.md that it causes, such as L1.
package lab

import (
	"testing"

	"hpcanary/test/harness"
)

func TestMain(m *testing.M) {
	harness.Main(m)
}
