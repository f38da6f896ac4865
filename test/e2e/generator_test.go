package e2e

import (
	"cmp"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"time"

	"hpcanary/results"
)

// march is the start of the month that the made-up results lie in.
var march = time.Date(2025, 3, 1, 0, 0, 0, 0, time.UTC)

// during reports whether a moment lies in the span that begins at that hour of that day of March.
func during(at time.Time, day, hour int, length time.Duration) bool {
	from := march.AddDate(0, 0, day-1).Add(time.Duration(hour) * time.Hour)
	return !at.Before(from) && at.Before(from.Add(length))
}

// generator makes up the results of March, in the form of an export.
type generator struct {
	strings.Builder
	random *rand.Rand
}

func newGenerator(seed1, seed2 uint64) *generator {
	return &generator{random: rand.New(rand.NewPCG(seed1, seed2))}
}

// addRounds adds a month of a check's rounds, which take about so many seconds. A result without a status is a pass.
// Nothing is added for three hours on the 25th, when the prober is off.
func (g *generator) addRounds(check string, every time.Duration, seconds float64, round func(at time.Time) []results.Result) {
	for at := march; at.Month() == time.March; at = at.Add(every) {
		isProberOff := during(at, 25, 9, 3*time.Hour)
		for _, result := range round(at) {
			result.Check = check
			result.Start = at
			result.ValidUntil = at.Add(2 * every)
			result.Seconds = seconds * (1 + g.random.ExpFloat64()/4)
			result.Status = cmp.Or(result.Status, results.Pass)
			if !isProberOff {
				line, _ := json.Marshal(result)
				g.Write(line)
				g.WriteByte('\n')
			}
		}
	}
}
