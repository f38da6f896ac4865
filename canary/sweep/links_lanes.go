package sweep

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// laneFault fails a node that has an InfiniBand port on one lane, unless all its peers have that port so too.
// Without a peer, only a lane that is older than HDR fails, as only newer ports are split into single lanes.
func (m *LinkMap) laneFault(own results.Result) *fault.Error {
	const hdrGigabits = 50
	for _, name := range wordsOfNote(own, results.NoteOneLane) {
		rate := gigabitsOf(own, name)
		peers := m.peersGigabits(own, name)
		isByDesign := rate >= hdrGigabits
		if len(peers) > 0 {
			isByDesign = rate >= slices.Max(peers)
		}
		if !isByDesign {
			message := fmt.Sprintf("InfiniBand port %s runs on one lane, at %g Gb/s", name, rate)
			return fault.Fail(results.ReasonSlow, payload.PhasePort, message)
		}
	}
	return nil
}

// peersGigabits lists the rates of a port on the other nodes with the same hardware on which it is active.
func (m *LinkMap) peersGigabits(own results.Result, port string) (rates []float64) {
	for _, byNode := range []map[string]results.Result{m.upEarlier, m.own} {
		for _, peer := range byNode {
			rate := gigabitsOf(peer, port)
			if rate > 0 && peer.Target != own.Target && m.hardwareOf(peer) == m.hardwareOf(own) {
				rates = append(rates, rate)
			}
		}
	}
	return rates
}

// gigabitsOf is 0 for a port that is down or is not there.
func gigabitsOf(own results.Result, port string) float64 {
	for _, entry := range wordsOfNote(own, results.NotePorts) {
		if state, isThatPort := strings.CutPrefix(entry, port+"="); isThatPort {
			rate, _ := strconv.ParseFloat(state, 64)
			return rate
		}
	}
	return 0
}

func wordsOfNote(result results.Result, name string) []string {
	text, _ := result.Notes.Get(name)
	return strings.Fields(text)
}
