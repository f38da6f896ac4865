package output

import (
	"math"
	"testing"
	"time"

	"hpcanary/results"
)

func TestASparklineTakesAnyNumberThatACommandPrints(t *testing.T) {
	history := &History{Check: "c", Zone: time.UTC}
	for i, value := range []float64{-math.MaxFloat64, math.MaxFloat64} {
		history.Add(results.Result{
			Finding: results.Finding{Status: results.Pass},
			Start:   time.Unix(int64(i), 0),
			Values:  results.Measures{{Name: "v", Value: value}},
		})
	}
	if got := history.sparkline(history.values["v"], 10); got != "▁█" {
		t.Errorf("got %q", got)
	}
}
