package units

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// Measured rounds a timing or a rate to four significant digits. No probe
// measures more finely, and the noise beyond them would double the store.
func Measured(value float64) float64 { return Significant(value, 4) }

// Elapsed turns a measured length of time into seconds, rounded as by Measured.
func Elapsed(d time.Duration) float64 { return Measured(d.Round(time.Microsecond).Seconds()) }

// Significant rounds to so many significant digits.
func Significant(value float64, digits int) float64 {
	text := strconv.FormatFloat(value, 'e', digits-1, 64)
	rounded, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return value // rounding up would overflow
	}
	return rounded
}

// Format prints a value in base units for a person, to three significant digits.
func Format(value float64, dimension Dimension) string {
	if value < 0 {
		return "-" + Format(-value, dimension)
	}
	switch dimension {
	case Seconds:
		return formatSeconds(value)
	case Bytes:
		mebibytes := value / (1 << 20)
		isWholeMebibytes := mebibytes >= 1 && mebibytes == math.Trunc(mebibytes)
		if isWholeMebibytes && mebibytes < 1024 {
			return decimal(mebibytes) + "MiB" // such a size was surely written that way
		}
		return withPrefix(value, "B")
	case BytesPerSecond:
		return withPrefix(value, "B/s")
	case OpsPerSecond:
		return withPrefix(value, "op/s")
	case Ratio:
		// Rounding down keeps 99.97% from showing as 100%.
		perMille := math.Floor(Significant(value*1000, 12))
		return decimal(perMille/10) + "%"
	default:
		return formatCount(value)
	}
}

// FormatDuration prints a length of time for a person.
func FormatDuration(d time.Duration) string { return Format(d.Seconds(), Seconds) }

// FormatWholeSeconds is FormatDuration for an age or a wait, whose fraction of a second is noise.
func FormatWholeSeconds(d time.Duration) string { return FormatDuration(d.Round(time.Second)) }

func decimal(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }

func formatCount(value float64) string {
	if value >= 1000 {
		return decimal(math.Round(value))
	}
	return decimal(Significant(value, 3))
}

func formatSeconds(seconds float64) string {
	rounded := Significant(seconds, 3)
	whole := int64(math.Round(seconds))
	switch {
	case rounded == 0:
		return "0s"
	case rounded < 1e-3:
		return decimal(Significant(rounded*1e6, 3)) + "us"
	case rounded < 1:
		return decimal(Significant(rounded*1e3, 3)) + "ms"
	case rounded < 60:
		return decimal(rounded) + "s"
	case whole < 3600:
		return twoParts(whole/60, "m", whole%60, "s")
	case whole < 2*day:
		return twoParts(whole/3600, "h", whole%3600/60, "m")
	}
	return twoParts(whole/day, "d", whole%day/3600, "h")
}

// twoParts writes a time such as 9h02m, or 9h if the minor part is zero.
func twoParts(major int64, majorUnit string, minor int64, minorUnit string) string {
	if minor == 0 {
		return fmt.Sprintf("%d%s", major, majorUnit)
	}
	return fmt.Sprintf("%d%s%02d%s", major, majorUnit, minor, minorUnit)
}

func withPrefix(value float64, unit string) string {
	value = Significant(value, 3)
	prefixes := []string{"", "k", "M", "G", "T", "P"}
	for len(prefixes) > 1 && value >= 1000 {
		value /= 1000
		prefixes = prefixes[1:]
	}
	return decimal(Significant(value, 3)) + prefixes[0] + unit
}

// IsRate is true of what is measured for each second, of which more is better.
func IsRate(dimension Dimension) bool {
	return dimension == BytesPerSecond || dimension == OpsPerSecond
}

// FormatOffset says how far a moment's clock is from UTC, as in UTC-5 or UTC+5:30.
func FormatOffset(moment time.Time) string {
	_, seconds := moment.Zone()
	if seconds == 0 {
		return "UTC"
	}
	offset := moment.Format("-07:00")
	offset = strings.TrimSuffix(offset, ":00")
	return "UTC" + offset[:1] + strings.TrimPrefix(offset[1:], "0")
}
