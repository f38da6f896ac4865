package health

import (
	"fmt"
	"math"
	"math/big"
	"strings"

	"hpcanary/config"
)

// Tally holds milliseconds, or node-milliseconds, by TimeState.
type Tally [timeStateCount]int64

// Up includes the busy and the degraded time.
func (t Tally) Up() int64 { return t[TimeUp] + t[TimeBusy] + t[TimeDegraded] }

// Unknown includes the time that was not seen.
func (t Tally) Unknown() int64 { return t[TimeUnknown] + t[TimeMissing] }

// Total is the length of the whole period.
func (t Tally) Total() int64 {
	return t.Up() + t.Unknown() + t[TimeDown] + t[TimeExcused] + t[TimeScheduled]
}

// Supposing returns the tally as it would be had all unknown time been in that state.
func (t Tally) Supposing(state TimeState) Tally {
	unknown := t.Unknown()
	t[TimeUnknown] = 0
	t[TimeMissing] = 0
	t[state] += unknown
	return t
}

// Availability counts scheduled and unknown time as the rules say. By ARGO's, scheduled time lowers it and unknown time does not.
func (t Tally) Availability(rules config.Rules) Ratio {
	return t.Reliability(rules).with(t[TimeScheduled], rules.Scheduled)
}

// Reliability counts unknown time as the rules say, and always leaves scheduled time out.
func (t Tally) Reliability(rules config.Rules) Ratio {
	known := Ratio{Part: t.Up(), Whole: t.Up() + t[TimeDown]}
	return known.with(t.Unknown(), rules.Unknown)
}

// Coverage is the share of the period that is not unknown.
func (t Tally) Coverage() Ratio { return Ratio{Part: t.Total() - t.Unknown(), Whole: t.Total()} }

// Ratio is an exact fraction. It is undefined if Whole is 0.
// Whatever is printed of it is rounded down, so that a miss never reads as a pass.
type Ratio struct{ Part, Whole int64 }

// with adds some time to the ratio: as up, as down, or not at all.
func (r Ratio) with(length int64, treatment config.Treatment) Ratio {
	if treatment == config.CountAsUp {
		r.Part += length
	}
	if treatment != config.CountAsExcluded {
		r.Whole += length
	}
	return r
}

// scaled multiplies the ratio by a factor, and rounds down. The product may not fit in 64 bits.
func (r Ratio) scaled(factor int64) int64 {
	product := new(big.Int).Mul(big.NewInt(r.Part), big.NewInt(factor))
	return product.Div(product, big.NewInt(r.Whole)).Int64()
}

// Reaches reports whether the ratio is at least the target. An undefined ratio reaches none.
// The target is taken to ten decimal places, which gives back the number that a person wrote.
func (r Ratio) Reaches(target float64) bool {
	const scale = 1e10
	return r.Whole > 0 && r.scaled(scale) >= int64(math.Round(target*scale))
}

// Float is rounded down to 15 decimals. The ratio must be defined.
func (r Ratio) Float() float64 { return float64(r.scaled(1e15)) / 1e15 }

// Percent has five decimals, and no percent sign. It is "" if the ratio is undefined.
func (r Ratio) Percent() string {
	if r.Whole == 0 {
		return ""
	}
	scaled := r.scaled(1e7)
	return fmt.Sprintf("%d.%05d", scaled/1e5, scaled%1e5)
}

// String is the percentage as a person reads it, as in 99.5%.
func (r Ratio) String() string {
	if r.Whole == 0 {
		return "-"
	}
	return withoutTrailingZeros(r.Percent()) + "%"
}

// MarshalJSON writes a number from 0 to 1, rounded down to 15 decimals, or null.
func (r Ratio) MarshalJSON() ([]byte, error) {
	if r.Whole == 0 {
		return []byte("null"), nil
	}
	scaled := r.scaled(1e15)
	decimal := fmt.Sprintf("%d.%015d", scaled/1e15, scaled%1e15)
	return []byte(withoutTrailingZeros(decimal)), nil
}

// withoutTrailingZeros takes a number that has a decimal point.
func withoutTrailingZeros(decimal string) string {
	return strings.TrimSuffix(strings.TrimRight(decimal, "0"), ".")
}
