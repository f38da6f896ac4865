package payload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"

	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// computeWorkloads load the CPUs and the memory.
func (s *soakRun) computeWorkloads() (workloads []workload) {
	cpus := min(s.CPUs, runtime.NumCPU())
	if cpus == AllCPUs {
		cpus = runtime.NumCPU()
	}
	for range cpus {
		workloads = append(workloads, func(ctx context.Context, passed func()) error {
			return loadCPU(ctx, passed, multiply)
		})
	}
	if s.Memory > 0 {
		workloads = append(workloads, func(ctx context.Context, passed func()) error {
			words := (s.Memory + 7) / 8
			return loadMemory(ctx, passed, make([]uint64, words))
		})
	}
	return workloads
}

const matrixSize = 96

type (
	matrix [matrixSize][matrixSize]float64
	vector [matrixSize]int64
)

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

// times multiplies in integers. It also reports whether all of the matrix's elements are whole numbers.
func (m *matrix) times(v vector) (product vector, isWhole bool) {
	isWhole = true
	for i := range m {
		for j, value := range &m[i] {
			product[i] += int64(value) * v[j]
			isWhole = isWhole && value == float64(int64(value))
		}
	}
	return product, isWhole
}

// loadCPU multiplies matrices of small whole numbers, which is exact in floating point. It checks
// each product in integers: for a random vector v, (ab)v must equal a(bv) (Freivalds, 1977).
func loadCPU(ctx context.Context, passed func(), multiply func(product, a, b *matrix)) error {
	var a, b, product matrix
	for ctx.Err() == nil {
		var v vector
		for i := range a {
			for j := range a[i] {
				a[i][j] = float64(rand.IntN(1 << 16))
				b[i][j] = float64(rand.IntN(1 << 16))
			}
			v[i] = 1 + rand.Int64N(1<<12)
		}
		multiply(&product, &a, &b)
		bv, _ := b.times(v)
		want, _ := a.times(bv)
		got, isWhole := product.times(v)
		if got != want || !isWhole {
			return fault.Fail(results.ReasonCorrupt, "compute", "a matrix product came out wrong")
		}
		passed()
	}
	return nil
}

// loadMemory sweeps the region again and again. It checks each word just before it writes the next
// value there, so the whole region has to keep its data from one sweep to the next.
func loadMemory(ctx context.Context, passed func(), region []uint64) error {
	const (
		wordsBetweenPolls = 1 << 17
		// scrambler is odd and large, so that each sweep writes another pattern of bits to each word.
		scrambler = 0x9e3779b97f4a7c15
	)
	for sweep := uint64(1); ; sweep++ {
		for i := range region {
			if i%wordsBetweenPolls == 0 && ctx.Err() != nil {
				return nil //nolint:nilerr // the end of its time is no fault
			}
			want := (sweep - 1) * scrambler * uint64(i+1)
			if region[i] != want {
				message := fmt.Sprintf("a word of memory held %#x in place of %#x", region[i], want)
				return fault.Fail(results.ReasonCorrupt, "memory", message)
			}
			region[i] = sweep * scrambler * uint64(i+1)
		}
		if sweep > 1 { // the first sweep found only zeros
			passed()
		}
	}
}
