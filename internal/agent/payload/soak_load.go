package payload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"

	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

func (s *soaking) loads() (parts []part) {
	cpus := min(s.CPUs, runtime.NumCPU())
	if cpus == AllCPUs {
		cpus = runtime.NumCPU()
	}
	for range cpus {
		parts = append(parts, func(ctx context.Context, done func()) error { return loadCPU(ctx, done, multiply) })
	}
	if s.Memory > 0 {
		parts = append(parts, func(ctx context.Context, done func()) error {
			return loadMemory(ctx, done, make([]uint64, (s.Memory+7)/8))
		})
	}
	return parts
}

const matrixSize = 96

type matrix [matrixSize][matrixSize]float64

func multiply(product, a, b *matrix) {
	*product = matrix{}
	for i := range a {
		for k, factor := range &a[i] {
			for j := range &b[k] {
				product[i][j] += factor * b[k][j]
			}
		}
	}
}

// loadCPU multiplies matrices of small whole numbers, which is exact in floating point, and checks
// each product in integers against a random vector (Freivalds, 1977).
func loadCPU(ctx context.Context, done func(), multiply func(product, a, b *matrix)) error {
	var a, b, product matrix
	times := func(m *matrix, vector [matrixSize]int64) (out [matrixSize]int64, whole bool) {
		whole = true
		for i := range m {
			for j, value := range &m[i] {
				out[i] = out[i] + int64(value)*vector[j]
				whole = whole && value == float64(int64(value))
			}
		}
		return out, whole
	}
	for ctx.Err() == nil {
		var vector [matrixSize]int64
		for i := range a {
			for j := range a[i] {
				a[i][j] = float64(rand.IntN(1 << 16))
				b[i][j] = float64(rand.IntN(1 << 16))
			}
			vector[i] = 1 + rand.Int64N(1<<12)
		}
		multiply(&product, &a, &b)
		inner, _ := times(&b, vector)
		want, _ := times(&a, inner)
		if got, whole := times(&product, vector); got != want || !whole {
			return fault.Fail(results.ReasonCorrupt, "compute", "a matrix product came out wrong")
		}
		done()
	}
	return nil
}

// loadMemory checks each word as it replaces it, so that all of the region is held between two passes.
func loadMemory(ctx context.Context, done func(), region []uint64) error {
	const stride, odd = 1 << 17, 0x9e3779b97f4a7c15
	for pass := uint64(1); ; pass++ {
		for i := range region {
			if i%stride == 0 && ctx.Err() != nil {
				return nil //nolint:nilerr // the end of its time is no fault
			}
			if want := (pass - 1) * odd * uint64(i+1); region[i] != want {
				return fault.Fail(results.ReasonCorrupt, "memory", fmt.Sprintf("a word of memory held %#x in place of %#x", region[i], want))
			}
			region[i] = pass * odd * uint64(i+1)
		}
		if pass > 1 {
			done()
		}
	}
}
