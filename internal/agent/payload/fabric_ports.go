package payload

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

const (
	infiniBandFolder = "/sys/class/infiniband"
	// PhasePort is the phase of a finding about an InfiniBand port.
	PhasePort = "port"
)

// errorCounters rise only when the link itself is at fault. Discards and waits are left out, since they also
// rise under congestion. A counter stops once all of its bits are set.
var errorCounters = []struct {
	name string
	bits int
}{
	{name: "symbol_error", bits: 16},
	{name: "link_error_recovery", bits: 8},
	{name: "link_downed", bits: 8},
	{name: "port_rcv_errors", bits: 16},
	{name: "local_link_integrity_errors", bits: 4},
	{name: "excessive_buffer_overrun_errors", bits: 4},
}

// port is an InfiniBand port, as sysfs describes it.
type port struct {
	name   string // DEVICE:NUMBER
	folder string // in sysfs
	board  string
	state  string // DOWN, INIT, ARMED or ACTIVE
	rate   string // as in "200 Gb/sec (4X HDR)"
	// counts lacks a counter that the driver does not have, or could not read just then.
	counts map[string]uint64
}

type ports []port

func readPorts(root string) (found ports) {
	folders, _ := filepath.Glob(root + "/*/ports/*") // the pattern is well formed
	for _, folder := range folders {
		if readText(folder+"/link_layer") == "InfiniBand" {
			found = append(found, readPort(folder))
		}
	}
	return found
}

func readPort(folder string) port {
	device := filepath.Dir(filepath.Dir(folder))
	_, state, _ := strings.Cut(readText(folder+"/state"), ": ")
	found := port{
		name:   filepath.Base(device) + ":" + filepath.Base(folder),
		folder: folder,
		board:  readText(device + "/board_id"),
		state:  state,
		rate:   readText(folder + "/rate"),
		counts: map[string]uint64{},
	}
	for _, counter := range errorCounters {
		text := readText(folder + "/counters/" + counter.name)
		if count, err := strconv.ParseUint(text, 10, 64); err == nil {
			found.counts[counter.name] = count
		}
	}
	return found
}

// ActivePorts describes this node's active InfiniBand ports.
func ActivePorts() (active []string) {
	for _, port := range readPorts(infiniBandFolder) {
		if port.isActive() {
			active = append(active, port.name+" at "+port.rate)
		}
	}
	return active
}

// restoreCounts replaces the counts with those that were saved earlier, in PATH:COUNT lines as grep prints them.
func (p ports) restoreCounts(saved string) {
	for _, port := range p {
		for _, counter := range errorCounters {
			_, rest, _ := strings.Cut(saved, port.folder+"/counters/"+counter.name+":")
			text, _, isWholeLine := strings.Cut(rest, "\n")
			count, err := strconv.ParseUint(text, 10, 64)
			if err == nil && isWholeLine {
				port.counts[counter.name] = count
			}
		}
	}
}

func (p port) isActive() bool { return strings.HasPrefix(p.state, "ACTIVE") }

func (p port) gigabits() string {
	number, _, _ := strings.Cut(p.rate, " ")
	return number
}

// judge returns the node's own result, with the first failure among its ports. Before is how they were when the test began.
// Unless the check names the required ports, one may be down beside an active one: many adapters have a second port without a cable.
func (p ports) judge(before ports, required []string) results.Result {
	result := results.Result{Finding: fault.Pass("")}
	for _, name := range required {
		if !slices.ContainsFunc(p, func(port port) bool { return port.name == name }) {
			failPort(&result, results.ReasonUnreachable, name+" is not there")
		}
	}
	anyActive := slices.ContainsFunc(p, port.isActive)
	for _, port := range p {
		if port.isActive() {
			port.judgeActive(before, &result)
			continue
		}
		isSpare := port.state == "DOWN" && anyActive
		mustBeActive := slices.Contains(required, port.name) || (required == nil && !isSpare)
		if mustBeActive {
			failPort(&result, results.ReasonUnreachable, fmt.Sprintf("%s is %s, not ACTIVE", port.name, port.state))
		}
	}
	if len(p) > 0 {
		result.Notes = p.describe()
	}
	return result
}

// failPort leaves an earlier failure in place.
func failPort(result *results.Result, reason results.Reason, message string) {
	if result.Status.Up() {
		result.Finding = fault.Fail(reason, PhasePort, "InfiniBand port "+message).Finding
	}
}

func (p port) judgeActive(before ports, result *results.Result) {
	rate, err := units.Parse(p.gigabits()+"Gbit/s", units.BytesPerSecond)
	slowest, hasRate := result.Values.Get(results.ValuePortRate)
	if err == nil && (!hasRate || rate < slowest) {
		result.Values.Set(results.ValuePortRate, rate)
	}
	if rises := p.errorsSince(before); rises != "" {
		failPort(result, results.ReasonIOError, p.name+" counted errors during the test: "+rises)
	}
	if full := p.fullCounters(); full != nil && result.Status == results.Pass {
		const format = "InfiniBand port %s can count no more of %s, so new errors would not show; " +
			"as root, reset its counters with perfquery -R"
		result.Finding = fault.Warn(results.ReasonIOError, fmt.Sprintf(format, p.name, strings.Join(full, ", ")))
		result.Phase = PhasePort
	}
}

func (p ports) describe() results.Notes {
	var states, boards, oneLane []string
	for _, port := range p {
		state := "down"
		if port.isActive() {
			state = port.gigabits()
		}
		if port.isActive() && strings.Contains(port.rate, "(1X") { // only its peers can show whether that is by design
			oneLane = append(oneLane, port.name)
		}
		states = append(states, port.name+"="+state)
		boards = append(boards, port.board)
	}
	notes := results.Notes{
		{Name: results.NotePorts, Value: strings.Join(states, " ")},
		{Name: results.NoteAdapters, Value: strings.Join(slices.Compact(boards), " ")},
	}
	if oneLane != nil {
		notes.Set(results.NoteOneLane, strings.Join(oneLane, " "))
	}
	return notes
}

// errorsSince names the counters that have risen, each with its rise.
func (p port) errorsSince(before ports) string {
	var rises []string
	for _, earlier := range before {
		if earlier.name != p.name {
			continue
		}
		for _, counter := range errorCounters {
			old, wasRead := earlier.counts[counter.name]
			current := p.counts[counter.name]
			if wasRead && current > old {
				rises = append(rises, fmt.Sprintf("%s +%d", counter.name, current-old))
			}
		}
	}
	return strings.Join(rises, ", ")
}

func (p port) fullCounters() (names []string) {
	for _, counter := range errorCounters {
		if p.counts[counter.name] == 1<<counter.bits-1 {
			names = append(names, counter.name)
		}
	}
	return names
}
