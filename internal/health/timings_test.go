package health

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"testing"

	"hpcanary/results"
)

func TestAPercentileIsNeverLowAndAtMostALittleHigh(t *testing.T) {
	shares := []float64{0.07, 0.5, 0.95, 0.99, 1}
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 2))
		var timings Timings
		samples := make([]float64, 1+random.IntN(200))
		for i := range samples {
			samples[i] = math.Pow(10, 10*random.Float64()-5)
			timings.Add("auth", samples[i])
		}
		for i, want := range results.Percentiles(samples, shares...) {
			if got := timings.Measures[0].Percentile(shares[i]); got < want || got > 1.045*want {
				t.Fatalf("seed %d, share %v: want %v, got %v", seed, shares[i], want, got)
			}
		}
	}
}

func TestMergedTimingsAreThoseOfAllTheTimes(t *testing.T) {
	var all, merged Timings
	for _, times := range [][]float64{{1, 2}, {0.001}, {}, {500, 2}} {
		part := Timings{Timeouts: 1}
		all.Timeouts++
		for _, seconds := range times {
			part.Add("auth", seconds)
			all.Add("auth", seconds)
		}
		merged.Merge(part)
	}
	if !reflect.DeepEqual(merged, all) || merged.Measures[0].Count() != 5 || merged.Measures[0].Max != 500 {
		t.Errorf("want %+v, got %+v", all, merged)
	}
}

func TestTimingsStayBoundedWhateverTheyAreGiven(t *testing.T) {
	var timings Timings
	for _, seconds := range []float64{0, -1, math.NaN(), 1e9} {
		timings.Add("odd", seconds)
	}
	odd := timings.Measures[0]
	if odd.Count() != 2 || len(odd.Counts) > Buckets || odd.Percentile(1) != 1e9 {
		t.Errorf("it holds %d times in %d buckets, and the longest is %v", odd.Count(), len(odd.Counts), odd.Percentile(1))
	}
	for i := range 1000 {
		timings.Add(fmt.Sprint("phase", i), 1)
	}
	if len(timings.Measures) != 32 {
		t.Errorf("it keeps %d measures", len(timings.Measures))
	}
}
