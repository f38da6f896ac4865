package payload

import (
	"context"
	"testing"

	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// damagedAfter calls damage, if there is one, after the load's third check. It stops a load that reaches its sixth.
func damagedAfter(t *testing.T, load workload, damage func()) error {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	checks := 0
	return load(ctx, func() {
		checks++
		if checks == 3 && damage != nil {
			damage()
		} else if checks == 6 {
			cancel()
		}
	})
}

func TestALoadNoticesOneWrongNumber(t *testing.T) {
	region := make([]uint64, 1000)
	offset := 0.0
	cpu := func(ctx context.Context, passed func()) error {
		return loadCPU(ctx, passed, func(product, a, b *matrix) {
			multiply(product, a, b)
			product[5][7] += offset
		})
	}
	memory := func(ctx context.Context, passed func()) error {
		clear(region)
		return loadMemory(ctx, passed, region)
	}
	cpuErr := damagedAfter(t, cpu, nil)
	memoryErr := damagedAfter(t, memory, nil)
	if cpuErr != nil || memoryErr != nil {
		t.Fatal(cpuErr, memoryErr)
	}

	memoryErr = damagedAfter(t, memory, func() { region[999] ^= 1 << 40 })
	cpuErr = damagedAfter(t, cpu, func() { offset = 1 })
	for _, err := range []error{memoryErr, cpuErr} {
		if err == nil || fault.From(err).Reason != results.ReasonCorrupt {
			t.Errorf("got %v", err)
		}
	}
}
