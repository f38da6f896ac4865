package batch

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"
)

// sinfoFormat ends with StateComplete, because Slurm 20.11 does not know it and prints nothing for it.
// It begins with the reason, which may hold anything, and so is cut off first.
const sinfoFormat = "Reason:|,NodeList:|,Partition:|,Available:|,CPUsState:|,Memory:|,Features:|,Gres:|,Time:|,StateLong:|,StateComplete:"

// The columns of sinfoFormat, after the reason.
const (
	sinfoNode = iota
	sinfoPartition
	sinfoPartitionState
	sinfoCPUs
	sinfoMemory
	sinfoFeatures
	sinfoGres
	sinfoMaxTime
	sinfoStateLong
	sinfoStateComplete
	sinfoColumns
)

// cpuStates matches ALLOCATED/IDLE/OTHER/TOTAL.
var cpuStates = regexp.MustCompile(`^(\d+)/\d+/\d+/(\d+)$`)

func (s slurm) Machine(ctx context.Context) (Machine, error) {
	args := []string{"--all", "--noheader", "--Node", "--Format=" + sinfoFormat}
	listing, err := s.query(ctx, sinfoCalls, "sinfo", args...)
	if IsUnexplained(err) { // a site's wrapper may refuse to show the hidden partitions
		listing, err = s.query(ctx, sinfoCalls, "sinfo", args[1:]...)
	}
	if err != nil {
		return Machine{}, err
	}
	queues, nodes, err := parseSinfo(listing)
	if err != nil {
		return Machine{}, err
	}
	s.settleSleepers(ctx, nodes)
	machine := Machine{Queues: queues, NodeSets: mergeAlike(nodes)}
	machine.Partial = mayLackNodes(machine) && s.hidesCloudNodes(ctx)
	if len(queues) == 0 && !machine.Partial {
		return Machine{}, UnreadableError("sinfo", listing)
	}
	return machine, nil
}

// parseSinfo reads a listing that has a row for each node in each of its partitions. It gives a set for each node.
func parseSinfo(listing string) (queues []Queue, nodes []NodeSet, _ error) {
	const fewestFields = 5 // a line with fewer is a heading or a wrapper's banner
	indexOf := map[string]int{}
	for row := range strings.Lines(listing) {
		fields := strings.Split(strings.TrimSpace(row), "|")
		if len(fields) < fewestFields {
			continue
		}
		reasonFields := max(len(fields)-sinfoColumns, 0)
		reason := strings.Join(fields[:reasonFields], "|")
		fields = fields[reasonFields:]
		if len(fields) != sinfoColumns || !cpuStates.MatchString(fields[sinfoCPUs]) {
			return nil, nil, UnreadableError("sinfo", row)
		}
		queue := slurmQueue(fields)
		if !slices.Contains(queues, queue) {
			queues = append(queues, queue)
		}
		name := fields[sinfoNode]
		if i, seen := indexOf[name]; seen {
			nodes[i].Queues = append(nodes[i].Queues, queue.Name)
			continue
		}
		if node, exists := slurmNode(fields); exists {
			node.Queues = []string{queue.Name}
			if reason != "none" {
				node.Reason = reason
			}
			indexOf[name] = len(nodes)
			nodes = append(nodes, node)
		}
	}
	if len(queues) == 0 && strings.TrimSpace(clusterHeading.ReplaceAllString(listing, "")) != "" {
		return nil, nil, UnreadableError("sinfo", listing)
	}
	return queues, nodes, nil
}

var clusterHeading = regexp.MustCompile(`(?m)^CLUSTER: .*`)

func slurmQueue(fields []string) Queue {
	name, isDefault := strings.CutSuffix(fields[sinfoPartition], "*")
	state := fields[sinfoPartitionState]
	return Queue{Name: name, Native: state, Open: state == "up", Default: isDefault, MaxTime: slurmDuration(fields[sinfoMaxTime])}
}

// slurmNode reports false for the row of an empty partition, and for what can never run our job.
func slurmNode(fields []string) (node NodeSet, exists bool) {
	native := strings.ToLower(cmp.Or(fields[sinfoStateComplete], fields[sinfoStateLong]))
	isNonNodeWord := func(word string) bool { return hasWord(slurmNonNodeWords, word) }
	if fields[sinfoNode] == "" || native == "n/a" || slices.ContainsFunc(slurmNodeWord.FindAllString(native, -1), isNonNodeWord) {
		return NodeSet{}, false
	}
	cpus := cpuStates.FindStringSubmatch(fields[sinfoCPUs])
	devices := slurmDevices(fields[sinfoGres])
	return NodeSet{
		Names:         fields[sinfoNode],
		State:         slurmNodeState(native),
		Native:        native,
		Planned:       isPlanned(native),
		AllocatedCPUs: leadingNumber(cpus[1]),
		CPUs:          leadingNumber(cpus[2]),
		MemoryMiB:     leadingNumber(fields[sinfoMemory]),
		Features:      strings.Split(fields[sinfoFeatures], ","),
		Devices:       slices.ContainsFunc(devices, Device.IsGPU),
		DeviceList:    devices,
	}, true
}

// isPlanned is true of a node that would be idle, but for the scheduler's plans.
func isPlanned(native string) bool {
	unplanned := strings.NewReplacer("planned", "idle", "plnd", "idle").Replace(native)
	return unplanned != native && slurmNodeState(unplanned) == NodeIdle
}

// slurmNodeWord matches a word or a suffix. A + is a suffix only at the end, and elsewhere joins two words.
var slurmNodeWord = regexp.MustCompile(`[a-z_]+|[^a-z_+]|\+$`)

// slurmNodeState reads base+flag+flag, or a plain state with its suffix. A word
// that it does not know never leaves a node available.
func slurmNodeState(native string) NodeState {
	among := func(list string) func(word string) bool {
		return func(word string) bool { return hasWord(list, word) }
	}
	words := slurmNodeWord.FindAllString(native, -1)
	if slices.ContainsFunc(words, among("powered_down powering_down powering_up")) {
		words = slices.DeleteFunc(words, among("not_responding")) // no answer is due from a sleeping node
	}
	// Going backwards lets an earlier row override a later one, and strikes off every word that is known.
	state := NodeUnknown
	for _, row := range slices.Backward(slurmNodeWords) {
		if slices.ContainsFunc(words, among(row.words)) {
			state = row.state
			words = slices.DeleteFunc(words, among(row.words))
		}
	}
	unknownWords := slices.DeleteFunc(words, among(slurmNeutralWords))
	if len(unknownWords) > 0 && state.Available() {
		return NodeUnknown
	}
	return state
}

func (s slurm) Reservations(ctx context.Context) ([]Reservation, error) {
	listing, err := s.query(ctx, scontrolCalls, "scontrol", "--oneliner", "show", "reservation")
	if err != nil {
		return nil, err
	}
	return parseReservations(listing, time.Now()), nil
}

var reservationRow = regexp.MustCompile(`(?m)^ReservationName=(.+?) StartTime=(\d+) EndTime=(\d+) .*?\bNodes=(\S*) .*?\bFlags=(\S*)`)

func parseReservations(listing string, now time.Time) []Reservation {
	fromNow := func(epoch string) time.Duration {
		seconds := int64(leadingNumber(epoch))
		return time.Unix(seconds, 0).Sub(now)
	}
	var reservations []Reservation
	for _, match := range reservationRow.FindAllStringSubmatch(listing, -1) {
		flags := strings.Split(match[5], ",")
		reservations = append(reservations, Reservation{
			Name:        match[1],
			StartsIn:    fromNow(match[2]),
			EndsIn:      fromNow(match[3]),
			Nodes:       match[4],
			Maintenance: slices.Contains(flags, "MAINT"),
		})
	}
	return reservations
}
