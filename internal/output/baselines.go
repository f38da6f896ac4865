package output

import (
	"cmp"
	"fmt"
	"time"

	"hpcanary/internal/health/baseline"
	"hpcanary/internal/lib/units"
)

// Baselines is the JSON of hpcanary baseline.
type Baselines struct {
	Levels []CheckLevel `json:"levels"`
}

// CheckLevel is one level of a check.
type CheckLevel struct {
	Check string `json:"check"`
	baseline.Level
}

// Add takes the levels of one check.
func (b *Baselines) Add(check string, levels []baseline.Level) {
	if b.Levels == nil {
		b.Levels = []CheckLevel{}
	}
	for _, level := range levels {
		b.Levels = append(b.Levels, CheckLevel{Check: check, Level: level})
	}
}

// Print writes a row for each level.
func (b Baselines) Print(screen Screen, zone *time.Location) {
	if len(b.Levels) == 0 {
		fmt.Fprintln(screen.Out, "Nothing has been learned yet. Only the daemon's results count: start it with hpcanary run.")
		return
	}
	var rows [][]string
	for _, level := range b.Levels {
		format := func(value float64) string {
			if value == 0 {
				return "-"
			}
			return units.Format(value, level.Unit)
		}
		standing := cmp.Or(DescribeLevel(level.Level, zone), "as usual")
		row := []string{level.Check, level.Measure, format(level.Usual), format(level.Limit), format(level.Now), standing, level.Of}
		rows = append(rows, row)
	}
	screen.Table([]string{"CHECK", "MEASURE", "USUAL", "LIMIT", "NOW", "STATE", "OF"}, rows)
}

// DescribeLevel is empty for a level that has been learned, and against which no slowdown stands.
func DescribeLevel(level baseline.Level, zone *time.Location) string {
	switch {
	case !level.SlowSince.IsZero():
		return "slowed since " + FormatMinute(level.SlowSince, zone)
	case level.Usual == 0:
		return "still learning"
	}
	return ""
}
