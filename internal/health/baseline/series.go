package baseline

import (
	"math"
	"slices"
	"time"
)

const (
	// samplesToLearn is how many samples a series needs before it is judged.
	samplesToLearn = 8
	recentSamples  = 12
)

// point is a sample, or the median of an hour or a day.
type point struct {
	// At is a Unix time.
	At   uint32 `json:"t"`
	Cost cost   `json:"c"`
	// WasSlow keeps it out of what is learned.
	WasSlow bool `json:"slow,omitempty"`
}

func (p point) time() time.Time { return time.Unix(int64(p.At), 0).UTC() }

func (p point) hourOfDay() int { return int(p.At / 3600 % 24) }

func costsOf(points []point) []cost {
	costs := make([]cost, len(points))
	for i, p := range points {
		costs[i] = p.Cost
	}
	return costs
}

// push keeps the last few points.
func push(points []point, next point, most int) []point {
	if len(points) == most {
		points = append(points[:0], points[1:]...)
	}
	return append(points, next)
}

func last[T any](items []T, most int) []T { return items[max(len(items)-most, 0):] }

// series is the past of one measure, on one target or one class of nodes. This file finds steps, and days.go finds slower changes.
type series struct {
	Recent []point `json:"recent"`
	tally
	// Usual is the cost at an average hour. Scatter is that of single samples.
	Usual   cost `json:"usual"`
	Scatter cost `json:"scatter"`
	// Run counts the last samples in a row that were far out, and RunBegan is the time of the first.
	Run      int       `json:"run,omitempty"`
	RunBegan uint32    `json:"run_began,omitempty"`
	Bursts   bursts    `json:"bursts,omitzero"`
	Slow     *slowdown `json:"slow,omitempty"`
	days
}

// slowdown stands from when it is found until the measure has recovered, or its level is accepted.
type slowdown struct {
	Since uint32 `json:"since"`
	Found uint32 `json:"found"`
	// Before is the cost that was expected, and Lag is how much worse it has become.
	Before cost `json:"before"`
	Lag    cost `json:"lag"`
}

// bursts are the short slowdowns that have ended by themselves. Where those keep coming, they are how the machine is used.
type bursts struct {
	Count int `json:"count"`
	// Longest is in seconds, and Last is when the last one ended.
	Longest uint32 `json:"longest"`
	Last    uint32 `json:"last"`
}

const burstsForgotten = 7 * 24 * 3600

func (b *bursts) add(began, ended uint32) {
	const longestBurst = 3 * 3600
	if ended > b.Last+burstsForgotten {
		*b = bursts{}
	}
	if length := ended - began; length <= longestBurst {
		*b = bursts{Count: b.Count + 1, Longest: max(b.Longest, length), Last: ended}
	}
}

// explain reports whether a step that has lasted so far could be one more of them. The first two are told.
func (b *bursts) explain(began, now uint32) bool {
	return b.Count >= 2 && now <= b.Last+burstsForgotten && now-began <= 2*b.Longest
}

func (s *series) isLearned() bool { return s.Samples >= samplesToLearn }

// expected allows for the daily swing.
func (s *series) expected(at point) cost {
	if s.Swing == nil {
		return s.Usual
	}
	return s.Usual + s.Swing[at.hourOfDay()]
}

// lagsOf says by how much each point is worse than expected.
func (s *series) lagsOf(points []point) []cost {
	lags := make([]cost, len(points))
	for i, p := range points {
		lags[i] = p.Cost - s.expected(p)
	}
	return lags
}

// add takes the next sample.
func (s *series) add(m Measure, sample point) {
	if len(s.Recent) > 0 && s.Recent[len(s.Recent)-1].At/3600 != sample.At/3600 {
		s.endHour(m)
	}
	s.Recent = push(s.Recent, sample, recentSamples)
	s.addSample()
	switch {
	case s.Samples <= samplesToLearn:
		s.learnFirstSamples(m)
	case s.Slow != nil:
		s.lookForRecovery(m)
	default:
		s.lookForStep(m, sample)
	}
}

func (s *series) learnFirstSamples(m Measure) {
	if !s.isLearned() {
		return
	}
	s.Usual = rounded(median(costsOf(s.Recent)))
	s.Scatter = scatterOf(costsOf(s.Recent))
	for _, lag := range s.lagsOf(s.Recent) {
		if lag > s.stepLag(m) {
			s.Outliers++
		}
	}
}

// stepLag is how far out a sample must be to count towards a step. It is wider until the daily swing is known.
func (s *series) stepLag(m Measure) cost {
	factor := 4.0
	if !s.knowsSwing() {
		factor = 5
	}
	return max(costOfFactor(factor), 4*s.Scatter, m.leastLag(s.Usual))
}

func (s *series) lookForStep(m Measure, sample point) {
	const memory = 200
	lag := sample.Cost - s.expected(sample)
	if lag < costOfFactor(4) || lag < s.stepLag(m) || !s.isSudden(m, sample) {
		if s.Run >= s.runNeeded(s.samplesAMonth()) {
			s.Bursts.add(s.RunBegan, sample.At)
		} else {
			s.Outliers += s.Run
		}
		s.Run = 0
		previous := s.Recent[len(s.Recent)-2]
		s.Scatter = follow(s.Scatter, (sample.Cost-previous.Cost)/math.Sqrt2, s.Samples, memory)
		return
	}
	if s.Run == 0 {
		s.RunBegan = sample.At
	}
	s.Run++
	if s.Run >= s.runNeeded(s.samplesAMonth()) && !s.Bursts.explain(s.RunBegan, sample.At) {
		s.open(s.RunBegan, median(s.lagsOf(last(s.Recent, s.Run))))
	}
}

// isSudden keeps a large daily swing from being taken for a step, while it is not yet known.
func (s *series) isSudden(m Measure, sample point) bool {
	before := s.Recent[:max(len(s.Recent)-s.Run-1, 0)]
	return s.knowsSwing() || len(before) == 0 || sample.Cost-median(costsOf(before)) > min(s.stepLag(m), costOfFactor(4))
}

func (s *series) samplesAMonth() float64 {
	const month = 30 * 24 * 3600
	span := float64(s.Recent[len(s.Recent)-1].At) - float64(s.Recent[0].At)
	return month / max(span/float64(len(s.Recent)-1), 10)
}

func (s *series) open(since uint32, lag cost) {
	now := s.Recent[len(s.Recent)-1]
	s.Slow = &slowdown{Since: since, Found: now.At, Before: s.expected(now), Lag: rounded(lag)}
	s.Run = 0
	for i, hour := range s.Hours {
		s.Hours[i].WasSlow = hour.WasSlow || hour.At/3600 >= since/3600
	}
}

// recoveredLag is the lag below which a slowdown is over. It lies well below that at which one is told, so that none flaps.
func (s *series) recoveredLag(m Measure) cost {
	return max(min(s.Slow.Lag/4, costOfFactor(1.8)), costOfFactor(1.1), m.leastLag(s.Usual)-math.Ln2)
}

// lookForRecovery wants so many good samples in a row that even noise with heavy tails would not give them.
// Where that is too many, it takes hours, in followSlowdown.
func (s *series) lookForRecovery(m Measure) {
	const fewest, chanceAMonth = 2, 0.001
	recovered := s.recoveredLag(m)
	deviations := float64((s.Slow.Lag - recovered - 3*s.WindowScatter) / max(s.Scatter, 0.01))
	chanceOfOne := 0.5 / (1 + math.Pow(max(deviations, 0), 3)/2)
	chance := s.samplesAMonth()
	good := 0
	for _, sample := range slices.Backward(s.Recent) {
		if sample.Cost-s.expected(sample) >= recovered {
			return
		}
		good++
		chance *= chanceOfOne
		if good >= fewest && chance < chanceAMonth {
			s.close()
			return
		}
	}
}

func (s *series) close() {
	s.WasSlowUntil = s.Recent[len(s.Recent)-1].At
	s.Bursts.add(s.Slow.Since, s.WasSlowUntil)
	s.Slow = nil
}

// level is the cost of late, as if at an average hour.
func (s *series) level() cost {
	recent := s.Recent
	for s.Slow != nil && len(recent) > 1 && recent[0].At < s.Slow.Since {
		recent = recent[1:]
	}
	return s.Usual + median(s.lagsOf(recent))
}

// accept makes the present level the usual one. The swing and the scatter stay as they were learned.
func (s *series) accept() {
	if !s.isLearned() {
		return
	}
	s.Usual = rounded(s.level())
	s.Recent = last(s.Recent, 3)
	s.Slow = nil
	s.Run = 0
	s.Hours = nil
	s.Days = nil
	s.DayBegan = 0
	s.IsSettled = false
}
