package output

import (
	"fmt"
	"strconv"
	"strings"

	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// scalingStep is the total write rate while some number of clients wrote at once.
type scalingStep struct {
	clients int
	rate    float64
}

// scalingSteps picks out the values that a scaling test has named with payload.RateWith.
func scalingSteps(verdict results.Result) (steps []scalingStep) {
	for _, value := range verdict.Values {
		number, _, _ := strings.Cut(value.Name, "_")
		clients, err := strconv.Atoi(number)
		if err == nil && value.Name == payload.RateWith(clients) {
			steps = append(steps, scalingStep{clients: clients, rate: value.Value})
		}
	}
	return steps
}

// addScaling adds a table of the total rate for each number of clients, if the verdict is that of a scaling test.
func (s *Sheet) addScaling(verdict results.Result) {
	table := Table{Title: "Scaling of " + verdict.Check, Columns: WordColumns("Clients", "Total rate")}
	for _, step := range scalingSteps(verdict) {
		table.AddRow(strconv.Itoa(step.clients), units.Format(step.rate, units.BytesPerSecond))
	}
	if len(table.Rows) > 0 {
		s.Scaling = append(s.Scaling, table)
	}
}

// printScaling draws the total rate against the number of clients, if the verdict is that of a scaling test.
func printScaling(screen Screen, verdict results.Result) {
	const longestBar = 40
	steps := scalingSteps(verdict)
	if len(steps) == 0 {
		return
	}
	highest := 1.0
	for _, step := range steps {
		highest = max(highest, step.rate)
	}
	var rows [][]string
	for _, step := range steps {
		length := max(int(longestBar*step.rate/highest), 1)
		rate := units.Format(step.rate, units.BytesPerSecond)
		rows = append(rows, []string{strconv.Itoa(step.clients), rate, strings.Repeat("#", length)})
	}
	fmt.Fprintln(screen.Out)
	screen.Table([]string{"CLIENTS", "TOTAL RATE", verdict.Check}, rows)
}
