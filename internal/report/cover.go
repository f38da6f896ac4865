package report

import (
	"time"

	"hpcanary/internal/health"
	"hpcanary/results"
)

// CheckCover is how far a check had got round its nodes, when it last said so in a report's period.
type CheckCover struct {
	Check string    `json:"check"`
	At    time.Time `json:"at"`
	results.Cover
}

// covers reads the raw results of the period's last day. It leaves out a check that said nothing then.
func (h *History) covers(lines []Line) (covers []CheckCover) {
	end := results.Earlier(h.period.To, h.Now)
	lastDay := results.Period{From: end.Add(-25 * time.Hour), To: end}.Within(h.period)
	for _, line := range lines {
		if line.Jobs == nil || h.Store == nil {
			continue
		}
		var latest results.Result
		for _, vantage := range h.Vantages() {
			_ = h.Store.Scan(line.Check, vantage, lastDay, func(result results.Result) { // damage is among the warnings
				if result.Cover != nil && result.Start.After(latest.Start) {
					latest = result
				}
			})
		}
		if latest.Cover != nil {
			covers = append(covers, CheckCover{Check: line.Check, At: latest.Start, Cover: *health.Clean(latest).Cover})
		}
	}
	return covers
}
