package sweep

import (
	"fmt"
	"strconv"
	"strings"

	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// hardware is equal for nodes whose InfiniBand ports should be in the same states.
type hardware struct{ class, adapters string }

func (m *LinkMap) hardwareOf(own results.Result) hardware {
	adapters, _ := own.Notes.Get(results.NoteAdapters)
	return hardware{class: m.placeOf(own.Target).Class, adapters: adapters}
}

// findOwnFaults returns, by node, what is wrong with it whatever its pairs say.
// That is its own result if that is not up, or a port that is down or slower than on most nodes with the same hardware.
func (m *LinkMap) findOwnFaults() map[string]results.Finding {
	usualPorts := m.usualPorts()
	faults := map[string]results.Finding{}
	for node, own := range m.own {
		if !own.Status.Up() {
			faults[node] = own.Finding
			continue
		}
		if failure := m.laneFault(own); failure != nil {
			faults[node] = failure.Finding
		}
		ports, _ := own.Notes.Get(results.NotePorts)
		for port := range strings.FieldsSeq(ports) {
			for _, usual := range usualPorts[m.hardwareOf(own)] {
				if failure := comparePort(port, usual); failure != nil {
					faults[node] = failure.Finding
				}
			}
		}
	}
	return faults
}

// usualPorts lists, for each hardware, the ports with their states that more than half of its nodes have.
func (m *LinkMap) usualPorts() map[hardware][]string {
	type portOn struct {
		kind hardware
		port string
	}
	nodes := map[hardware]int{}
	nodesWith := map[portOn]int{}
	for _, byNode := range []map[string]results.Result{m.upEarlier, m.own} {
		for _, own := range byNode {
			ports, has := own.Notes.Get(results.NotePorts)
			if !has {
				continue
			}
			kind := m.hardwareOf(own)
			nodes[kind]++
			for port := range strings.FieldsSeq(ports) {
				nodesWith[portOn{kind: kind, port: port}]++
			}
		}
	}
	usual := map[hardware][]string{}
	for seen, count := range nodesWith {
		if 2*count > nodes[seen.kind] {
			usual[seen.kind] = append(usual[seen.kind], seen.port)
		}
	}
	return usual
}

// comparePort returns a failure if the two are the same port, and the node's own is the slower.
// Each is written NAME=GIGABITS or NAME=down.
func comparePort(own, usual string) *fault.Error {
	name, state, _ := strings.Cut(own, "=")
	usualName, usualState, _ := strings.Cut(usual, "=")
	rate, _ := strconv.ParseFloat(state, 64) // down is 0
	usualRate, _ := strconv.ParseFloat(usualState, 64)
	if name != usualName || rate >= usualRate {
		return nil
	}
	if rate == 0 {
		return fault.Fail(results.ReasonUnreachable, payload.PhasePort, "InfiniBand port "+name+" is down, and is active on its peers")
	}
	message := fmt.Sprintf("InfiniBand port %s runs at %s Gb/s, and at %s on its peers", name, state, usualState)
	return fault.Fail(results.ReasonSlow, payload.PhasePort, message)
}
