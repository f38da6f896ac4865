package demo

import (
	"fmt"
	"math/rand/v2"
	"time"

	"hpcanary/canary"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// generateMachine makes up four rooms of nodes, as a sweep and some weeks of rotation would have left them.
// Every fault of the made-up past is over, so no node or link still has one.
func generateMachine(memory store.Memory, now time.Time, random *rand.Rand) {
	const perRoom = 128
	rooms := []string{"roomA", "roomB", "roomC", "roomD"}
	canary.UpdateCoverage(memory, "scratch-job", func(coverage *canary.Coverage) {
		for node := 1; node <= perRoom*len(rooms); node++ {
			age := time.Duration(random.ExpFloat64() * random.ExpFloat64() * float64(day))
			tested := now.Add(-age).Unix()
			visit := canary.NodeVisit{Tried: tested, Tested: tested, Status: results.Pass, Group: rooms[(node-1)/perRoom]}
			if node > 496 {
				visit.Tested = 0
				visit.Status = ""
			}
			coverage.Visits[fmt.Sprintf("c%03d", node)] = visit
		}
	})
	canary.UpdateCoverage(memory, "fabric", func(coverage *canary.Coverage) {
		tested := now.Add(-3 * time.Hour).Unix()
		coverage.Links = map[string]canary.LinkVisit{}
		for i, a := range rooms {
			for j, b := range rooms[i:] {
				coverage.Links[results.LinkName(a, b)] = canary.LinkVisit{
					Tested:    tested,
					Status:    results.Pass,
					Latency:   (1.4 + 0.6*float64(min(j, 1)) + random.Float64()/5) * 1e-6,
					Bandwidth: (11.2 + random.Float64()) * 1e9,
				}
			}
		}
	})
}
