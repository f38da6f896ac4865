package units

import (
	"math"
	"testing"
	"time"
)

func FuzzQuantitiesAndMoments(f *testing.F) {
	for _, seed := range []string{
		"1h30m", "99,5 %", "10 Gbit/s", "1GiB", "00:05:00",
		"2027-03-09 14:00 +01:00", "9 Mar 2027", "+2h", "@1800000000",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, dimension := range []Dimension{Count, Seconds, Bytes, BytesPerSecond, Ratio} {
			value, err := Parse(text, dimension)
			if err == nil && (math.IsNaN(value) || math.IsInf(value, 0) || Format(value, dimension) == "") {
				t.Errorf("it is %v", value)
			}
		}
		if length, err := ParseDuration(text); err == nil && length <= 0 {
			t.Errorf("it lasts %s", length)
		}
		_, _ = ParseMoment(text, time.Unix(1_800_000_000, 0))
	})
}
