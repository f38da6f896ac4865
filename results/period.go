package results

import (
	"slices"
	"time"
)

// Period runs from From up to, and not including, To.
type Period struct {
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
}

// AllTime is a period that holds everything that can have been recorded.
func AllTime() Period {
	return Period{
		From: time.Date(1971, 1, 1, 0, 0, 0, 0, time.UTC),
		To:   time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC),
	}
}

// Holds reports whether the moment lies in the period.
func (p Period) Holds(moment time.Time) bool { return !moment.Before(p.From) && moment.Before(p.To) }

// Within returns the part of the period that lies in the other. Its Length is 0 if they do not overlap.
func (p Period) Within(other Period) Period {
	return Period{From: Later(p.From, other.From), To: Earlier(p.To, other.To)}
}

// Length is 0 for a period that ends before it begins.
func (p Period) Length() time.Duration { return max(p.To.Sub(p.From), 0) }

// Union sorts periods, joins those that touch, and drops the empty ones.
func Union(periods []Period) (joined []Period) {
	byStart := func(a, b Period) int { return a.From.Compare(b.From) }
	for _, period := range slices.SortedFunc(slices.Values(periods), byStart) {
		last := len(joined) - 1
		if last >= 0 && !period.From.After(joined[last].To) {
			joined[last].To = Later(joined[last].To, period.To)
		} else if period.Length() > 0 {
			joined = append(joined, period)
		}
	}
	return joined
}

// Earlier returns the earlier of two moments.
func Earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// Later returns the later of two moments.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
