package baseline

import "slices"

const (
	hoursKept = 24
	daysKept  = 28
	// daysToSettle is how many days it takes before the usual level can only get better.
	daysToSettle = 7
	// shortWindow is the fewest hours over which a change is told that is less than a step.
	shortWindow = 6
)

// days is what a series keeps of its hours and days. Where a check runs less than once an hour, each sample counts as an hour.
type days struct {
	Hours []point `json:"hours,omitempty"`
	// Days have their swing taken out.
	Days []point `json:"days,omitempty"`
	// DayBegan is the time of the first hour that is in no day yet. DaysLearned counts those that have been learned from.
	DayBegan    uint32 `json:"day_began,omitempty"`
	DaysLearned int    `json:"days_learned,omitempty"`
	// IsSettled means that the usual level can only get better, so that no decay becomes it.
	IsSettled bool `json:"settled,omitempty"`
	// Swing is by how much each hour of the day, in UTC, is worse than the day as a whole.
	Swing *[24]cost `json:"swing,omitempty"`
	// WindowScatter is that of a short window's median about the day before, and DayScatter that of a day's.
	WindowScatter cost `json:"window_scatter,omitempty"`
	DayScatter    cost `json:"day_scatter,omitempty"`
	// WasSlowUntil is when the last slowdown ended.
	WasSlowUntil uint32 `json:"was_slow_until,omitempty"`
}

func (d *days) knowsSwing() bool { return d.DaysLearned >= 2 }

func withoutSlow(points []point) []point {
	return slices.DeleteFunc(slices.Clone(points), func(p point) bool { return p.WasSlow })
}

func from(points []point, at uint32) []point {
	for len(points) > 0 && points[0].At < at {
		points = points[1:]
	}
	return points
}

// endHour sums up the hour of the latest sample, and judges the last hours.
func (s *series) endHour(m Measure) {
	began := s.Recent[len(s.Recent)-1].At / 3600 * 3600
	hour := point{At: began, Cost: rounded(median(costsOf(from(s.Recent, began))))}
	hour.WasSlow = s.Slow != nil || s.WasSlowUntil >= began
	if s.DayBegan == 0 || s.DayBegan > began { // the clock may have been set back
		s.DayBegan = began
	}
	if began-s.DayBegan >= 24*3600 {
		s.endDay()
		s.DayBegan = began
	}
	s.Hours = push(s.Hours, hour, hoursKept)
	sound := withoutSlow(s.Hours)
	switch {
	case !s.isLearned():
	case s.Slow != nil:
		s.followSlowdown(m)
	case s.knowsSwing():
		s.lookForShift(m, sound)
	case len(s.Days) == 0 && len(sound) >= 3:
		s.Usual = rounded(median(costsOf(sound)))
	}
}

// shiftLag is how much worse than usual the median of a window must be, given how such medians scatter.
// It is wider in the first week, which may have begun with a quiet weekend.
func (s *series) shiftLag(m Measure, scatter cost) cost {
	factor := 1.5
	if s.DaysLearned < daysToSettle {
		factor = 1.8
	}
	deviations := 4 + 8/cost(s.DaysLearned) // the scatter itself is uncertain at first
	return max(costOfFactor(factor), deviations*scatter, m.leastLag(s.Usual))
}

func (s *series) lookForShift(m Measure, sound []point) {
	for _, window := range []struct {
		hours   int
		scatter cost
	}{{shortWindow, s.WindowScatter}, {hoursKept, s.DayScatter}} {
		if len(sound) < window.hours {
			return
		}
		lag := median(s.lagsOf(last(sound, window.hours)))
		if lag > s.shiftLag(m, window.scatter) {
			since := s.slippedAt(lag)
			s.open(since, median(s.lagsOf(from(sound, since))))
			return
		}
	}
}

// slippedAt is when a change of that size began. After a step, that is the first hour that is nearer to the new level than
// to the old. After a decay, it is the first of the days that have all been worse than usual.
func (s *series) slippedAt(lag cost) uint32 {
	since := s.Hours[len(s.Hours)-1].At
	var sum, most cost
	for _, hour := range slices.Backward(s.Hours) {
		sum += hour.Cost - s.expected(hour) - lag/2
		if sum > most {
			most = sum
			since = hour.At
		}
	}
	slipped := since
	for i, day := range slices.Backward(s.Days) {
		least := max(s.DayScatter, 0.03)
		if i == len(s.Days)-1 {
			least = lag / 3
		}
		if day.Cost-s.Usual < least || day.WasSlow {
			break
		}
		slipped = day.At
	}
	if slipped+2*24*3600 < since {
		return slipped
	}
	return since
}

// followSlowdown ends a slowdown that the last hours no longer show, or else brings its size up to date.
func (s *series) followSlowdown(m Measure) {
	hours := last(from(s.Hours, s.Slow.Found), shortWindow)
	if len(hours) < shortWindow {
		return
	}
	lag := median(s.lagsOf(hours))
	ofDay := median(s.lagsOf(from(s.Hours, s.Slow.Found)))
	isClear := s.Slow.Lag-lag > 6*s.WindowScatter || ofDay < s.recoveredLag(m)
	switch {
	case lag < s.recoveredLag(m) && isClear, s.hasCeasedToMatter():
		s.close()
	case ofDay > s.recoveredLag(m):
		s.Slow.Lag = rounded(ofDay)
	}
}

// hasCeasedToMatter is true of a slowdown that has been small for longer than a weekend.
func (s *series) hasCeasedToMatter() bool {
	const days = 3
	since := last(from(s.Days, s.Slow.Found), days)
	return len(since) == days && slices.Max(costsOf(since))-s.Usual < costOfFactor(1.2)
}

// endDay learns from the hours since the last day, unless most of them were in a slowdown.
func (s *series) endDay() {
	hours := from(s.Hours, s.DayBegan)
	if len(hours) == 0 || !s.isLearned() {
		return
	}
	sound := withoutSlow(hours)
	day := point{At: s.DayBegan, WasSlow: 2*len(sound) <= len(hours)}
	if day.WasSlow {
		sound = hours
	}
	day.Cost = rounded(s.Usual + median(s.lagsOf(sound)))
	earlier := withoutSlow(s.Days)
	s.Days = push(s.Days, day, daysKept)
	if day.WasSlow {
		return
	}
	s.DaysLearned++
	if len(earlier) > 0 {
		s.learnScatter(sound, day, earlier[len(earlier)-1])
	}
	s.learnSwing(hours, day)
	usual := rounded(median(costsOf(append(earlier, day))))
	if !s.IsSettled || usual < s.Usual {
		s.Usual = usual
	}
	s.IsSettled = s.IsSettled || len(earlier)+1 >= daysToSettle
}

// learnScatter goes by the day before, and not by the usual level, so that a decay does not widen it.
func (s *series) learnScatter(sound []point, day, before point) {
	seen := max(s.DaysLearned-1, 1)
	s.DayScatter = rounded(follow(s.DayScatter, day.Cost-before.Cost, seen, daysKept))
	windows := (len(sound) + shortWindow - 1) / shortWindow
	var sum cost
	for window := range slices.Chunk(sound, (len(sound)+windows-1)/windows) {
		sum += abs(s.Usual + median(s.lagsOf(window)) - before.Cost)
	}
	s.WindowScatter = rounded(follow(s.WindowScatter, sum/cost(windows), seen, daysKept))
}

// learnSwing also learns from slow hours, a little each day.
// So a dip that comes every day ceases to be told, and one incident changes almost nothing.
func (s *series) learnSwing(hours []point, day point) {
	const mostStep = 0.7
	if s.Swing == nil {
		s.Swing = new([24]cost)
	}
	for _, hour := range hours {
		swing := &s.Swing[hour.hourOfDay()]
		surprise := min(max(hour.Cost-day.Cost-*swing, -mostStep), mostStep)
		*swing = rounded(*swing + surprise/cost(min(s.DaysLearned, daysToSettle)))
	}
}
