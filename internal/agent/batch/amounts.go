package batch

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var leadingDigits = regexp.MustCompile(`^\d{1,15}`)

// leadingNumber reads the 2 of "2-4" or "2+", and gives 0 if there is none.
func leadingNumber(text string) int {
	number, _ := strconv.Atoi(leadingDigits.FindString(text))
	return number
}

// mebibytes reads a size such as 800M or 1.5G, and gives 0 for anything else. A bare number is in mebibytes.
func mebibytes(text string) int {
	digits := strings.TrimRight(text, "KMGT")
	number, _ := strconv.ParseFloat(digits, 64)
	isPlausible := number > 0 && number < 1e12 // NaN is not
	if !isPlausible {
		return 0
	}
	switch text[len(digits):] {
	case "K":
		number /= 1 << 10
	case "G":
		number *= 1 << 10
	case "T":
		number *= 1 << 20
	}
	return int(number)
}

// formatClock writes HH:MM:SS, rounded up.
func formatClock(duration time.Duration) string {
	seconds := int((duration + time.Second - 1) / time.Second)
	return fmt.Sprintf("%02d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60)
}

// readClock reads S, M:S and H:M:S, in which an empty field is 0. It gives 0 for anything else.
func readClock(text string) time.Duration {
	const bits = 24 // bounds each field and the running total, so that nothing overflows
	fields := strings.Split(text, ":")
	if len(fields) > 3 {
		return 0
	}
	var total time.Duration
	for _, field := range fields {
		number, err := strconv.ParseUint("0"+field, 10, bits)
		if err != nil || total > (1<<bits)*time.Second {
			return 0
		}
		total = total*60 + time.Duration(number)*time.Second
	}
	return total
}

func walltimeError(value string) error {
	return fmt.Errorf("%q is not a time limit that a canary can have; use walltime", value)
}
