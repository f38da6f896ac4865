// Package units reads and prints quantities as operators write them.
package units

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"hpcanary/results"
)

// Dimension is what a number measures.
type Dimension = results.Unit

// Quantities are held in base units.
const (
	Count          = results.Count
	Seconds        = results.Seconds
	Bytes          = results.Bytes
	BytesPerSecond = results.BytesPerSecond
	OpsPerSecond   = results.OpsPerSecond
	Ratio          = results.Ratio
)

// day is in seconds.
const day = 24 * 60 * 60

var (
	// quantityTerm matches a number and its unit, which are its two groups.
	quantityTerm   = regexp.MustCompile(`^([+-]?(?:\d+(?:[.,]\d+)?|\.\d+)(?:[eE][+-]?\d+)?)\s*([^\d\s.,+-]*)\s*`)
	thousandsComma = regexp.MustCompile(`^[+-]?[1-9]\d{0,2},\d{3}$`)
	// sizeUnit has three groups: a prefix such as k, the i of a binary prefix, and the word or letter for bytes or bits.
	sizeUnit = regexp.MustCompile(`^(?i:([kmgtp])(i?))?((?i:bytes?|bits?|b))$`)
	// walltime matches [DAYS-]HOURS:MINUTES:SECONDS.
	walltime = regexp.MustCompile(`^(?:(\d{1,4})-)?(\d{1,5}):([0-5]\d):([0-5]\d)$`)
)

// Parse reads a quantity of the given dimension and returns it in base units.
// Only a time may have several terms, as in 1h30m. The sign of its first term applies to all.
func Parse(text string, dimension Dimension) (float64, error) {
	rest := strings.TrimSpace(text)
	if dimension == Seconds && strings.Contains(rest, ":") {
		return parseWalltime(rest)
	}
	total := 0.0
	for isFirst := true; isFirst || rest != ""; isFirst = false {
		match := quantityTerm.FindStringSubmatch(rest)
		isSigned := strings.HasPrefix(rest, "+") || strings.HasPrefix(rest, "-")
		isAllowedHere := isFirst || (dimension == Seconds && !isSigned)
		if match == nil || !isAllowedHere {
			return 0, fmt.Errorf("%q is not %s", text, exampleOf(dimension))
		}
		digits := match[1]
		unit := match[2]
		if thousandsComma.MatchString(digits) {
			return 0, fmt.Errorf("the comma in %q could mark decimals or thousands; use a point, or no separator", text)
		}
		number, err := strconv.ParseFloat(strings.Replace(digits, ",", ".", 1), 64)
		if err != nil {
			return 0, fmt.Errorf("%q is out of range", text)
		}
		value, err := toBaseUnits(dimension, number, unit)
		if err != nil {
			return 0, fmt.Errorf("%q %w; write %s", text, err, exampleOf(dimension))
		}
		if total < 0 {
			value = -value
		}
		total += value
		rest = rest[len(match[0]):]
	}
	if math.IsInf(total, 0) {
		return 0, fmt.Errorf("%q is out of range", text)
	}
	// Rounding makes 100 * 1e-6 equal 0.0001. Without it, a value exactly at its limit would break that limit.
	return Significant(total, 15), nil
}

// parseWalltime reads a length of time as batch systems write it.
func parseWalltime(text string) (seconds float64, err error) {
	if strings.Count(text, ":") == 1 {
		return 0, fmt.Errorf("%q could be hours and minutes, or minutes and seconds; write it as in 1h30m or 01:30:00", text)
	}
	match := walltime.FindStringSubmatch(text)
	if match == nil {
		return 0, fmt.Errorf("%q is not %s", text, exampleOf(Seconds))
	}
	for i, scale := range []float64{day, 3600, 60, 1} {
		count, _ := strconv.Atoi(match[i+1]) // days may be absent
		seconds += scale * float64(count)
	}
	return seconds, nil
}

// DimensionOf tells what a quantity measures from its unit. Anything else is a count.
func DimensionOf(text string) Dimension {
	for _, dimension := range []Dimension{Count, Seconds, Bytes, BytesPerSecond, OpsPerSecond, Ratio} {
		if _, err := Parse(text, dimension); err == nil {
			return dimension
		}
	}
	return Count
}

// ParseDuration reads a positive length of time, such as 90s, 5 min, 1h30m or 7d.
func ParseDuration(text string) (time.Duration, error) {
	const century = 36525 * day
	seconds, err := Parse(text, Seconds)
	switch {
	case err != nil:
		return 0, err
	case seconds < 1e-9:
		return 0, fmt.Errorf("%q is not more than zero", text)
	case seconds > century:
		return 0, fmt.Errorf("%q is more than a hundred years", text)
	}
	return time.Duration(math.Round(seconds * 1e9)), nil
}

func exampleOf(dimension Dimension) string {
	switch dimension {
	case Seconds:
		return "a time with its unit, such as 100us, 20s, 5m or 7d"
	case Bytes:
		return "a size with its unit, such as 512KiB or 2GB"
	case BytesPerSecond:
		return "a rate with its unit, such as 500MB/s or 10Gbit/s"
	case OpsPerSecond:
		return "a rate with its unit, such as 20Top/s"
	case Ratio:
		return "a share, such as 95%"
	default:
		return "a plain number, such as 4"
	}
}

// These errors are worded to follow the quoted text in a message.
var (
	errNoUnit      = errors.New("has no unit")
	errWrongUnit   = errors.New("has the wrong unit")
	errBitsOrBytes = errors.New("could mean bits or bytes")
	errMonths      = errors.New("could mean minutes or months")
)

func toBaseUnits(dimension Dimension, number float64, unit string) (float64, error) {
	if unit == "" {
		isFraction := dimension == Ratio && number > 0 && number < 1
		isCount := dimension == Count || dimension == results.Nodes
		if isCount || number == 0 || isFraction {
			return number, nil
		}
		return 0, errNoUnit
	}
	factor, err := baseUnitsIn(dimension, unit)
	return number * factor, err
}

func baseUnitsIn(dimension Dimension, unit string) (float64, error) {
	switch {
	case dimension == Seconds:
		return secondsIn(unit)
	case dimension == Bytes:
		return bytesIn(unit)
	case dimension == BytesPerSecond:
		return bytesPerSecondIn(unit)
	case dimension == OpsPerSecond:
		return opsPerSecondIn(unit)
	case dimension == Ratio && unit == "%":
		return 0.01, nil
	}
	return 0, errWrongUnit
}

func secondsIn(unit string) (float64, error) {
	if unit == "M" { // as systemd and Grafana write a month
		return 0, errMonths
	}
	switch strings.ToLower(unit) {
	case "ns":
		return 1e-9, nil
	case "us", "µs", "μs":
		return 1e-6, nil
	case "ms":
		return 1e-3, nil
	case "s", "sec", "secs", "second", "seconds":
		return 1, nil
	case "m", "min", "mins", "minute", "minutes":
		return 60, nil
	case "h", "hr", "hrs", "hour", "hours":
		return 3600, nil
	case "d", "day", "days":
		return day, nil
	case "w", "week", "weeks":
		return 7 * day, nil
	}
	return 0, errWrongUnit
}

func bytesIn(unit string) (float64, error) {
	match := sizeUnit.FindStringSubmatch(unit)
	if match == nil {
		return 0, errWrongUnit
	}
	prefix := strings.ToLower(match[1])
	isBinary := match[2] != ""
	base := match[3]
	step := 1000.0
	if isBinary {
		step = 1024
	}
	factor := 1.0
	if prefix != "" {
		power := strings.Index("kmgtp", prefix) + 1
		factor = math.Pow(step, float64(power))
	}
	// Gb, gb and Gib may all mean bits. Only gib is plainly a size that was typed in small letters.
	hasExactCase := match[1] != prefix && match[2] == "i"
	mayBeBits := base == "b" && (!isBinary || hasExactCase)
	switch {
	case strings.HasPrefix(strings.ToLower(base), "bit"):
		return factor / 8, nil
	case mayBeBits:
		return 0, errBitsOrBytes
	}
	return factor, nil
}

func bytesPerSecondIn(unit string) (float64, error) {
	if size, per, found := strings.Cut(unit, "/"); found {
		if seconds, err := secondsIn(per); err != nil || seconds != 1 {
			return 0, errWrongUnit
		}
		return bytesIn(size)
	}
	if prefix, found := strings.CutSuffix(unit, "bps"); found {
		return bytesIn(prefix + "bit")
	}
	if size, found := strings.CutSuffix(unit, "ps"); found {
		return bytesIn(size)
	}
	return 0, errWrongUnit
}

var opsUnit = regexp.MustCompile(`^(?i)([kmgtp]?)(?:fl)?op(?:s|s?/s)$`)

func opsPerSecondIn(unit string) (float64, error) {
	match := opsUnit.FindStringSubmatch(unit)
	if match == nil {
		return 0, errWrongUnit
	}
	return bytesIn(match[1] + "B")
}
