package sweep

import (
	"fmt"
	"strconv"
	"strings"

	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// portFaults gives the nodes' own faults, and names each port that is down or
// slower than the same port on most nodes of the same class and adapters.
func (b *LinkMap) portFaults() map[string]results.Finding {
	type kind struct{ class, adapters string }
	kindOf := func(result results.Result) kind {
		adapters, _ := result.Notes.Get(results.NoteAdapters)
		return kind{b.siteOf(result.Target).Class, adapters}
	}
	votes := map[kind]map[string]int{}
	voters := map[kind]int{}
	for _, all := range []map[string]results.Result{b.vouched, b.own} {
		for _, result := range all {
			if ports, has := result.Notes.Get(results.NotePorts); has {
				voters[kindOf(result)]++
				if votes[kindOf(result)] == nil {
					votes[kindOf(result)] = map[string]int{}
				}
				for port := range strings.FieldsSeq(ports) {
					votes[kindOf(result)][port]++
				}
			}
		}
	}
	faults := map[string]results.Finding{}
	for node, result := range b.own {
		if !result.Status.Up() {
			faults[node] = result.Finding
			continue
		}
		ports, _ := result.Notes.Get(results.NotePorts)
		for port := range strings.FieldsSeq(ports) {
			for usual, count := range votes[kindOf(result)] {
				if failure := comparePort(port, usual); failure != nil && 2*count > voters[kindOf(result)] {
					faults[node] = failure.Finding
				}
			}
		}
	}
	return faults
}

// comparePort takes two of NAME=GIGABITS or NAME=down.
func comparePort(own, usual string) *fault.Error {
	name, state, _ := strings.Cut(own, "=")
	usualName, usualState, _ := strings.Cut(usual, "=")
	rate, _ := strconv.ParseFloat(state, 64) // down is 0
	usualRate, _ := strconv.ParseFloat(usualState, 64)
	switch {
	case name != usualName || rate >= usualRate:
		return nil
	case rate == 0:
		return fault.Fail(results.ReasonUnreachable, payload.PhasePort, fmt.Sprintf("InfiniBand port %s is down, and is active on its peers", name))
	}
	return fault.Fail(results.ReasonSlow, payload.PhasePort, fmt.Sprintf("InfiniBand port %s runs at %s Gb/s, and at %s on its peers", name, state, usualState))
}
