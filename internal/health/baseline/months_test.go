package baseline

import (
	"math"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

const day = 24 * time.Hour

var (
	bandwidth = Measure{Name: "bandwidth", Dimension: units.BytesPerSecond, HigherIsBetter: true, PeerFactor: 1.5}
	newYear   = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
)

// noisySeries is a rate without any fault. docs/figures.md describes it.
type noisySeries struct {
	random *rand.Rand
	every  time.Duration
	// All of these are logarithms, but for the share of glitches.
	noise, swing, weekend, glitches float64
	peakHour, wander                float64
	now                             time.Time
	baseline                        Baseline
}

func newNoisySeries(seed uint64) *noisySeries {
	random := rand.New(rand.NewPCG(seed, 19))
	intervals := []time.Duration{30 * time.Second, time.Minute, 5 * time.Minute, 15 * time.Minute, time.Hour}
	return &noisySeries{
		random:   random,
		every:    intervals[seed%uint64(len(intervals))],
		noise:    0.02 + 0.18*random.Float64(),
		swing:    0.4 * random.Float64(),
		weekend:  0.15 * random.Float64(),
		glitches: 0.01 * random.Float64(),
		peakHour: 24 * random.Float64(),
		now:      newYear.Add(time.Duration(random.Int64N(int64(7 * day)))),
		baseline: Baseline{Rules: Rules{Measures: []Measure{bandwidth}, Zone: time.UTC}},
	}
}

// next learns from one more sample, which a fault has cut to that share. It returns the result as it was marked.
func (n *noisySeries) next(share float64) results.Result {
	n.now = n.now.Add(n.every)
	normal := n.random.NormFloat64
	kept := math.Exp(-n.every.Hours() / 3)
	n.wander = kept*n.wander + 0.04*math.Sqrt(1-kept*kept)*normal()
	hour := float64(n.now.Unix()%86400) / 3600
	lag := n.wander + n.swing*math.Cos(2*math.Pi*(hour-n.peakHour)/24)
	lag += n.noise * normal() / math.Sqrt((math.Pow(normal(), 2)+math.Pow(normal(), 2)+math.Pow(normal(), 2))/3) // Student's t
	if weekday := n.now.Weekday(); weekday == time.Saturday || weekday == time.Sunday {
		lag -= n.weekend
	}
	if n.random.Float64() < n.glitches {
		lag += math.Log(5 + 25*n.random.Float64())
	}
	result := results.Result{Target: "a", Start: n.now, Finding: results.Finding{Status: results.Pass}}
	result.Values.Set(bandwidth.Name, 10e9*share*math.Exp(-lag))
	n.baseline.Learn(&result)
	n.baseline.Mark(&result, false)
	return result
}

// run counts how often the series becomes degraded in that time. It also says when it first did, and after how many rounds.
func (n *noisySeries) run(span time.Duration, shareAt func(time.Duration) float64) (alerts int, delay time.Duration, rounds int) {
	began := n.now
	wasSlow := false
	for n.now.Sub(began) < span {
		isSlow := n.next(shareAt(n.now.Sub(began))).Status == results.Warn
		if alerts == 0 {
			delay = n.now.Sub(began)
			rounds++
		}
		if isSlow && !wasSlow {
			alerts++
		}
		wasSlow = isSlow
	}
	return alerts, delay, rounds
}

func constant(share float64) func(time.Duration) float64 {
	return func(time.Duration) float64 { return share }
}

func seeds() uint64 {
	if os.Getenv("HPCANARY_SLOW") != "" {
		return 1000
	}
	return 25
}

// Each series starts with no history, so that the first days count too.
func TestB3NoisyMonthsWithoutAFaultAreQuiet(t *testing.T) {
	var first, second int
	for seed := range seeds() {
		series := newNoisySeries(seed)
		inFirst, _, _ := series.run(30*day, constant(1))
		inSecond, _, _ := series.run(30*day, constant(1))
		first += inFirst
		second += inSecond
	}
	t.Logf("false alerts in %d series: %d in their first month, and %d in their second", seeds(), first, second)
	if 100*max(first, second) > int(seeds()) {
		t.Error("that is more than one in 100 months")
	}
}

func TestB1B2StepsAndDecayAreToldOnceAndNeverBecomeTheBaseline(t *testing.T) {
	for _, fault := range []struct {
		name    string
		shareAt func(time.Duration) float64
		span    time.Duration
		longest time.Duration
	}{
		{"a step to a tenth", constant(0.1), 10 * day, 12 * time.Hour},
		{"a step to a half", constant(0.5), 14 * day, 14 * day},
		{"a decay of 2% a day", func(age time.Duration) float64 { return math.Pow(0.98, age.Hours()/24) }, 45 * day, 34 * day},
	} {
		var hours, allRounds []float64
		repeats := 0
		for seed := range seeds() {
			series := newNoisySeries(seed)
			series.run(14*day+time.Duration(series.random.Int64N(int64(day))), constant(1))
			alerts, delay, rounds := series.run(fault.span, fault.shareAt)
			stands := series.next(fault.shareAt(fault.span)).Status == results.Warn
			if alerts == 0 || delay > fault.longest || !stands {
				t.Errorf("%s, seed %d: %d alerts, the first after %v; it stands at the end: %v", fault.name, seed, alerts, delay, stands)
			}
			repeats += max(alerts-1, 0)
			hours = append(hours, delay.Hours())
			allRounds = append(allRounds, float64(rounds))
		}
		t.Logf("%s: the median, 95th percentile and most are %.1f hours, or %v rounds; %d were told again",
			fault.name, results.Percentiles(hours, 0.5, 0.95, 1), results.Percentiles(allRounds, 0.5, 0.95, 1), repeats)
		if 20*repeats > int(seeds()) {
			t.Errorf("%s flaps", fault.name)
		}
	}
}
