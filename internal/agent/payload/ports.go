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
	infiniBand = "/sys/class/infiniband"
	// PhasePort is that of a finding about an InfiniBand port.
	PhasePort = "port"
)

// errorCounters rise only when the link itself is at fault; discards and waits also rise under congestion.
// Each stops once all of its bits are set.
var errorCounters = []struct {
	name string
	bits int
}{
	{"symbol_error", 16}, {"link_error_recovery", 8}, {"link_downed", 8}, {"port_rcv_errors", 16},
	{"local_link_integrity_errors", 4}, {"excessive_buffer_overrun_errors", 4},
}

type port struct {
	// name is DEVICE:NUMBER, and folder its place in sysfs.
	name, folder, board string
	// state is DOWN, INIT, ARMED or ACTIVE, and rate as in "200 Gb/sec (4X HDR)".
	state, rate string
	// counts lacks a counter that the driver does not have, or could not read just then.
	counts map[string]uint64
}

type ports []port

func readPorts(root string) (found ports) {
	folders, _ := filepath.Glob(root + "/*/ports/*") // the pattern is well formed
	for _, folder := range folders {
		if readText(folder+"/link_layer") != "InfiniBand" {
			continue
		}
		device := filepath.Dir(filepath.Dir(folder))
		_, state, _ := strings.Cut(readText(folder+"/state"), ": ")
		next := port{name: filepath.Base(device) + ":" + filepath.Base(folder), folder: folder, board: readText(device + "/board_id"), state: state, rate: readText(folder + "/rate")}
		next.counts = map[string]uint64{}
		for _, counter := range errorCounters {
			if count, err := strconv.ParseUint(readText(folder+"/counters/"+counter.name), 10, 64); err == nil {
				next.counts[counter.name] = count
			}
		}
		found = append(found, next)
	}
	return found
}

// ActivePorts describes this node's active InfiniBand ports.
func ActivePorts() (active []string) {
	for _, port := range readPorts(infiniBand) {
		if port.isActive() {
			active = append(active, port.name+" at "+port.rate)
		}
	}
	return active
}

// recall sets the counts to those of PATH:COUNT lines, as grep prints them.
func (p ports) recall(saved string) {
	for _, port := range p {
		for _, counter := range errorCounters {
			_, rest, _ := strings.Cut(saved, port.folder+"/counters/"+counter.name+":")
			line, _, isWhole := strings.Cut(rest, "\n")
			if count, err := strconv.ParseUint(line, 10, 64); err == nil && isWhole {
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

// judge lets a port be down beside an active one, unless it is required: many adapters have a second port without a cable.
func (p ports) judge(before ports, required []string) results.Result {
	result := results.Result{Finding: fault.Pass("")}
	fail := func(reason results.Reason, message string) {
		if result.Status.Up() {
			result.Finding = fault.Fail(reason, PhasePort, "InfiniBand port "+message).Finding
		}
	}
	for _, name := range required {
		if !slices.ContainsFunc(p, func(port port) bool { return port.name == name }) {
			fail(results.ReasonUnreachable, name+" is not there")
		}
	}
	var states, boards []string
	anyActive := slices.ContainsFunc(p, port.isActive)
	for _, port := range p {
		boards = append(boards, port.board)
		if !port.isActive() {
			states = append(states, port.name+"=down")
			if slices.Contains(required, port.name) || (required == nil && (port.state != "DOWN" || !anyActive)) {
				fail(results.ReasonUnreachable, fmt.Sprintf("%s is %s, not ACTIVE", port.name, port.state))
			}
			continue
		}
		states = append(states, port.name+"="+port.gigabits())
		rate, err := units.Parse(port.gigabits()+"Gbit/s", units.BytesPerSecond)
		if slowest, known := result.Values.Get("port_rate"); err == nil && (!known || rate < slowest) {
			result.Values.Set("port_rate", rate)
		}
		if strings.Contains(port.rate, "(1X") {
			fail(results.ReasonSlow, port.name+" runs on one lane, at "+port.rate)
		}
		if rise := port.riseSince(before); rise != "" {
			fail(results.ReasonIOError, port.name+" counted errors during the test: "+rise)
		}
		if full := port.fullCounters(); full != nil && result.Status == results.Pass {
			result.Finding = fault.Warn(results.ReasonIOError, fmt.Sprintf(
				"InfiniBand port %s can count no more of %s, so new errors would not show; as root, reset its counters with perfquery -R", port.name, strings.Join(full, ", ")))
			result.Phase = PhasePort
		}
	}
	if len(p) > 0 {
		result.Notes = results.Notes{{Name: results.NotePorts, Value: strings.Join(states, " ")}, {Name: results.NoteAdapters, Value: strings.Join(slices.Compact(boards), " ")}}
	}
	return result
}

func (p port) riseSince(before ports) string {
	var rises []string
	for _, earlier := range before {
		for _, counter := range errorCounters {
			if before, known := earlier.counts[counter.name]; known && earlier.name == p.name && p.counts[counter.name] > before {
				rises = append(rises, fmt.Sprintf("%s +%d", counter.name, p.counts[counter.name]-before))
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
