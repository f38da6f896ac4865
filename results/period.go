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

// AllTime is all in which anything can have been recorded.
func AllTime() Period {
	return Period{time.Date(1971, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)}
}

// Holds reports whether the moment lies in it.
func (p Period) Holds(moment time.Time) bool { return !moment.Before(p.From) && moment.Before(p.To) }

// Within is the part that lies in the other.
func (p Period) Within(other Period) Period {
	return Period{Later(p.From, other.From), Earlier(p.To, other.To)}
}

// Length is 0 for one that ends before it begins.
func (p Period) Length() time.Duration { return max(p.To.Sub(p.From), 0) }

// Union sorts periods, joins those that touch, and drops the empty.
func Union(periods []Period) (joined []Period) {
	for _, period := range slices.SortedFunc(slices.Values(periods), func(a, b Period) int { return a.From.Compare(b.From) }) {
		if last := len(joined) - 1; last >= 0 && !period.From.After(joined[last].To) {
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
