package health

import (
	"fmt"
	"math"
	"math/big"
	"strings"

	"hpcanary/config"
)

// Tally is milliseconds, or node-milliseconds, by state.
type Tally [timeStates]int64

// Up includes the busy and the degraded time.
func (t Tally) Up() int64 { return t[TimeUp] + t[TimeBusy] + t[TimeDegraded] }

// Unknown includes the time that was not seen.
func (t Tally) Unknown() int64 { return t[TimeUnknown] + t[TimeMissing] }

// Total is the period.
func (t Tally) Total() int64 {
	return t.Up() + t.Unknown() + t[TimeDown] + t[TimeExcused] + t[TimeScheduled]
}

// Supposing takes all unknown time to have been that.
func (t Tally) Supposing(state TimeState) Tally {
	unknown := t.Unknown()
	t[TimeUnknown], t[TimeMissing] = 0, 0
	t[state] += unknown
	return t
}

// Availability follows the rules. By ARGO's, scheduled time lowers it and unknown time does not.
func (t Tally) Availability(by config.Rules) Ratio {
	return Ratio{t.Up(), t.Up() + t[TimeDown]}.with(t[TimeScheduled], by.Scheduled).with(t.Unknown(), by.Unknown)
}

// Reliability always leaves scheduled time out.
func (t Tally) Reliability(by config.Rules) Ratio {
	return Ratio{t.Up(), t.Up() + t[TimeDown]}.with(t.Unknown(), by.Unknown)
}

// Coverage is the share of the period that is accounted for.
func (t Tally) Coverage() Ratio { return Ratio{t.Total() - t.Unknown(), t.Total()} }

// Ratio is exact. It is undefined if Whole is 0.
type Ratio struct{ Part, Whole int64 }

func (r Ratio) with(time int64, treatment config.Treatment) Ratio {
	if treatment == config.CountAsUp {
		r.Part += time
	}
	if treatment != config.CountAsExcluded {
		r.Whole += time
	}
	return r
}

// scaled rounds down.
func (r Ratio) scaled(by int64) int64 {
	product := new(big.Int).Mul(big.NewInt(r.Part), big.NewInt(by))
	return product.Div(product, big.NewInt(r.Whole)).Int64()
}

// Reaches takes the target to ten decimal places, which is as it was written. An undefined ratio reaches none.
func (r Ratio) Reaches(target float64) bool {
	const places = 1e10
	return r.Whole > 0 && r.scaled(places) >= int64(math.Round(target*places))
}

// Float is rounded down to 15 decimals. The ratio must be defined.
func (r Ratio) Float() float64 { return float64(r.scaled(1e15)) / 1e15 }

// Percent has five decimals and is rounded down, so that no miss reads as a pass. It is "" if undefined.
func (r Ratio) Percent() string {
	if r.Whole == 0 {
		return ""
	}
	scaled := r.scaled(1e7)
	return fmt.Sprintf("%d.%05d", scaled/1e5, scaled%1e5)
}

// String is Percent for a reader.
func (r Ratio) String() string {
	if r.Whole == 0 {
		return "-"
	}
	return strings.TrimSuffix(strings.TrimRight(r.Percent(), "0"), ".") + "%"
}

// MarshalJSON writes a number from 0 to 1, rounded down to 15 decimals, or null.
func (r Ratio) MarshalJSON() ([]byte, error) {
	if r.Whole == 0 {
		return []byte("null"), nil
	}
	scaled := r.scaled(1e15)
	return []byte(strings.TrimSuffix(strings.TrimRight(fmt.Sprintf("%d.%015d", scaled/1e15, scaled%1e15), "0"), ".")), nil
}
