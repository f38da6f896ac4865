package batch

import (
	"cmp"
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

// mebibytes reads a size such as 800M or 1.5G, and gives 0 for anything else.
func mebibytes(text string) int {
	digits := strings.TrimRight(text, "KMGT")
	number, _ := strconv.ParseFloat(digits, 64)
	if !(number > 0 && number < 1e12) {
		return 0
	}
	return int(number * cmp.Or(map[string]float64{"K": 1.0 / 1024, "G": 1 << 10, "T": 1 << 20}[text[len(digits):]], 1))
}

// clock writes H:MM:SS, rounded up.
func clock(duration time.Duration) string {
	seconds := int((duration + time.Second - 1) / time.Second)
	return fmt.Sprintf("%02d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60)
}

// readClock reads S, M:S and H:M:S, in which an empty field is 0, and gives 0 for anything else.
func readClock(text string) (total time.Duration) {
	fields := strings.Split(text, ":")
	for _, field := range fields {
		number, err := strconv.ParseUint("0"+field, 10, 24)
		if err != nil || len(fields) > 3 || total > 1<<24*time.Second {
			return 0
		}
		total = total*60 + time.Duration(number)*time.Second
	}
	return total
}
