package payload

import (
	"context"
	"testing"

	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// damagedAfter lets a load pass some checks, and then damages it or, with nil, stops it.
func damagedAfter(t *testing.T, load func(context.Context, func()) error, damage func()) error {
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
	region, slip := make([]uint64, 1000), 0.0
	cpu := func(ctx context.Context, done func()) error {
		return loadCPU(ctx, done, func(product, a, b *matrix) { multiply(product, a, b); product[5][7] += slip })
	}
	memory := func(ctx context.Context, done func()) error { clear(region); return loadMemory(ctx, done, region) }
	if cpuErr, memoryErr := damagedAfter(t, cpu, nil), damagedAfter(t, memory, nil); cpuErr != nil || memoryErr != nil {
		t.Fatal(cpuErr, memoryErr)
	}
	for _, err := range []error{damagedAfter(t, memory, func() { region[999] ^= 1 << 40 }), damagedAfter(t, cpu, func() { slip = 1 })} {
		if err == nil || fault.From(err).Reason != results.ReasonCorrupt {
			t.Errorf("got %v", err)
		}
	}
}
