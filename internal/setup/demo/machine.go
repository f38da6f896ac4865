package demo

import (
	"fmt"
	"math/rand/v2"
	"time"

	"hpcanary/internal/coverage"
	"hpcanary/internal/memo"
	"hpcanary/internal/scope"
	"hpcanary/results"
)

// generateMachine makes up four rooms of nodes, as a sweep and some weeks of rotation would have left them.
func generateMachine(memory memo.Memory, now time.Time, random *rand.Rand) {
	const perRoom = 128
	rooms := []string{"roomA", "roomB", "roomC", "roomD"}
	coverage.Update(memory, "scratch-job", func(ledger *coverage.Ledger) {
		for node := 1; node <= perRoom*len(rooms); node++ {
			tested := now.Add(-time.Duration(random.ExpFloat64() * random.ExpFloat64() * float64(day))).Unix()
			visit := coverage.Visit{Tried: tested, Tested: tested, Status: results.Pass, Group: rooms[(node-1)/perRoom]}
			switch {
			case node >= 201 && node <= 206:
				visit.Tested, visit.Status, visit.Reason = now.Add(-3*day).Unix(), results.Fail, results.ReasonNotMounted
			case node == 77 || node == 340:
				visit.Status, visit.Reason = results.Warn, results.ReasonOutlier
			case node > 496:
				visit.Tested, visit.Status = 0, ""
			}
			ledger.Visits[fmt.Sprintf("c%03d", node)] = visit
		}
	})
	coverage.Update(memory, "fabric", func(ledger *coverage.Ledger) {
		ledger.Links = map[string]coverage.Link{}
		for i, a := range rooms {
			for j, b := range rooms[i:] {
				ledger.Links[scope.LinkName(a, b)] = coverage.Link{
					Tested: now.Add(-3 * time.Hour).Unix(), Status: results.Pass,
					Latency: (1.4 + 0.6*float64(min(j, 1)) + random.Float64()/5) * 1e-6, Bandwidth: (11.2 + random.Float64()) * 1e9,
				}
			}
		}
		ledger.Links["roomB~roomD"] = coverage.Link{Tested: now.Add(-3 * time.Hour).Unix(), Status: results.Warn, Latency: 9e-6, Bandwidth: 3.1e9}
	})
}
