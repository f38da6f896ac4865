package baseline

import (
	"maps"
	"slices"
	"time"

	"hpcanary/results"
)

// Level is how one measure stands on one target, or on one class of nodes.
type Level struct {
	Measure string       `json:"measure"`
	Unit    results.Unit `json:"unit"`
	// Of is the target or the class. It is empty for the check as a whole.
	Of string `json:"of"`
	// Usual and Limit are for the hour of the last sample. Beyond the limit, a change that lasts is told.
	// Both are zero while it is still learning.
	Usual float64 `json:"usual"`
	Limit float64 `json:"limit"`
	Now   float64 `json:"now"`
	// SlowSince is zero unless a slowdown stands.
	SlowSince time.Time `json:"slow_since,omitzero"`
	// Past has a mark for each of the last days, and then for each of the last hours or samples.
	Past []Mark `json:"-"`
}

// Mark is a measure at one time, with what was usual then and the limit.
type Mark struct {
	At                  time.Time
	Value, Usual, Limit float64
}

// Levels lists them by measure and then by name. A target that is slower than its peers has one against their level.
func (b *Baseline) Levels() (levels []Level) {
	for _, m := range slices.Concat(b.Rules.Measures, b.Rules.OfJob) {
		track := b.trackOf(m)
		for _, name := range slices.Sorted(maps.Keys(track.Series)) {
			if one := track.Series[name]; len(one.Recent) > 0 {
				levels = append(levels, one.levelOf(m, name))
			}
		}
		for _, name := range slices.Sorted(maps.Keys(track.Peers)) {
			if slow := track.Peers[name].Slow; slow != nil {
				level := Level{Measure: m.Name, Unit: m.Dimension, Of: name + ", against its peers"}
				level.SlowSince = point{At: slow.Since}.time()
				level.Usual = m.valueOf(slow.Before)
				level.Now = m.valueOf(slow.Before + slow.Lag)
				levels = append(levels, level)
			}
		}
	}
	return levels
}

func (s *series) levelOf(m Measure, name string) Level {
	level := Level{Measure: m.Name, Unit: m.Dimension, Of: name, Now: m.valueOf(median(costsOf(last(s.Recent, 3))))}
	if !s.isLearned() {
		return level
	}
	width := s.stepLag(m)
	if s.knowsSwing() {
		width = min(width, s.shiftLag(m, s.WindowScatter), s.shiftLag(m, s.DayScatter))
	}
	mark := func(p point, usual cost) {
		limit := m.valueOf(usual + width)
		level.Past = append(level.Past, Mark{At: p.time(), Value: m.valueOf(p.Cost), Usual: m.valueOf(usual), Limit: limit})
	}
	detailed := slices.Concat(s.Hours, s.Recent)
	for _, day := range s.Days {
		if day.At+12*3600 < detailed[0].At {
			mark(day, s.Usual)
		}
	}
	for i, p := range detailed {
		if i >= len(s.Hours) || p.At+3600 <= s.Recent[0].At {
			mark(p, s.expected(p))
		}
	}
	latest := level.Past[len(level.Past)-1]
	level.Usual = latest.Usual
	level.Limit = latest.Limit
	if s.Slow != nil {
		level.SlowSince = point{At: s.Slow.Since}.time()
	}
	return level
}

// UsualFor gives the usual value of a measure for what one run has found, as a median over its targets.
// IsAlike is false if that rests on jobs of another width, against which the run cannot be judged.
func (b *Baseline) UsualFor(measure string, found []results.Result) (usual float64, isAlike, isKnown bool) {
	at := slices.IndexFunc(b.Rules.Measures, func(m Measure) bool { return m.Name == measure })
	if at < 0 || len(found) == 0 {
		return 0, false, false
	}
	m := b.Rules.Measures[at]
	track := b.trackOf(m)
	var alike, others []cost
	add := func(to *[]cost, name string, times int) {
		if one := track.Series[name]; one != nil && one.isLearned() {
			*to = append(*to, slices.Repeat([]cost{one.expected(sampleAt(found[0].Start, 0))}, times)...)
		}
	}
	if b.Rules.InJob {
		byName, classOf := classify(m, found)
		for name, nodes := range byName {
			add(&alike, name, len(nodes))
			for other, class := range track.Classes {
				if class.Of == classOf[name] || class.Of == "" || classOf[name] == "" {
					add(&others, other, len(nodes))
				}
			}
		}
	} else {
		for _, result := range found {
			add(&alike, result.Target, 1)
		}
	}
	switch {
	case len(alike) > 0:
		return m.valueOf(median(alike)), true, true
	case len(others) > 0:
		return m.valueOf(median(others)), false, true
	}
	return 0, false, false
}
