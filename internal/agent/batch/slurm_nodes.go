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
const sinfoFormat = "NodeList:|,Partition:|,Available:|,CPUsState:|,Memory:|,Features:|,Gres:|,StateLong:|,StateComplete:"

// The columns of sinfoFormat.
const (
	sinfoNode = iota
	sinfoPartition
	sinfoPartitionState
	sinfoCPUs
	sinfoMemory
	sinfoFeatures
	sinfoGres
	sinfoStateLong
	sinfoStateComplete
	sinfoColumns
)

// cpuStates matches ALLOCATED/IDLE/OTHER/TOTAL.
var cpuStates = regexp.MustCompile(`^(\d+)/\d+/\d+/(\d+)$`)

func (s slurm) Machine(ctx context.Context) (Machine, error) {
	listing, err := s.query(ctx, sinfoCalls, "sinfo", "--noheader", "--all", "--Node", "--Format="+sinfoFormat)
	if err != nil {
		return Machine{}, err
	}
	return parseSinfo(listing)
}

// parseSinfo reads a listing that has a row for each node in each of its partitions.
func parseSinfo(listing string) (Machine, error) {
	const fewestFields = 5 // a line with fewer is a heading or a wrapper's banner
	var queues []Queue
	var nodes []NodeSet
	indexOf := map[string]int{}
	for row := range strings.Lines(listing) {
		fields := strings.Split(strings.TrimSpace(row), "|")
		if len(fields) < fewestFields {
			continue
		}
		if len(fields) != sinfoColumns || !cpuStates.MatchString(fields[sinfoCPUs]) {
			return Machine{}, UnreadableError("sinfo", row)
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
			indexOf[name] = len(nodes)
			nodes = append(nodes, node)
		}
	}
	if len(queues) == 0 {
		return Machine{}, UnreadableError("sinfo", listing)
	}
	return Machine{Queues: queues, NodeSets: mergeAlike(nodes)}, nil
}

func slurmQueue(fields []string) Queue {
	name, isDefault := strings.CutSuffix(fields[sinfoPartition], "*")
	state := fields[sinfoPartitionState]
	return Queue{Name: name, Native: state, Open: state == "up", Default: isDefault}
}

// slurmNode reports false for the row of an empty partition, and for a future node, which does not exist yet.
func slurmNode(fields []string) (node NodeSet, exists bool) {
	native := strings.ToLower(cmp.Or(fields[sinfoStateComplete], fields[sinfoStateLong]))
	if fields[sinfoNode] == "" || native == "n/a" || strings.HasPrefix(native, "fut") {
		return NodeSet{}, false
	}
	cpus := cpuStates.FindStringSubmatch(fields[sinfoCPUs])
	gres := fields[sinfoGres]
	return NodeSet{
		Names:         fields[sinfoNode],
		State:         slurmNodeState(native),
		Native:        native,
		AllocatedCPUs: leadingNumber(cpus[1]),
		CPUs:          leadingNumber(cpus[2]),
		MemoryMiB:     leadingNumber(fields[sinfoMemory]),
		Features:      strings.Split(fields[sinfoFeatures], ","),
		Devices:       gres != "(null)" && gres != "",
	}, true
}

// slurmNodeWords are the base states, flags and suffixes of Slurm 20.11 to 26.05.
// The first row with a word that a node has gives its state.
var slurmNodeWords = []struct {
	state NodeState
	words string
}{
	{state: NodeSilent, words: "not_responding *"},
	{state: NodeDown, words: "down error fail failing failg inval invalid_reg reboot_issued ^"},
	{state: NodeDrained, words: "drain drained draining drng"},
	{state: NodeMaintenance, words: "maintenance maint $"},
	{state: NodeUnknown, words: "unknown unk"},
	{state: NodeBusy, words: "allocated alloc mixed mix completing comp +"},
	{state: NodeDrained, words: "reboot boot"},
	{state: NodeSleeping, words: "powered_down powering_down powering_up pow_dn pow_up ~ % #"},
	{state: NodeReserved, words: "reserved resv planned plnd blocked block perfctrs npc -"},
	{state: NodeIdle, words: "idle"},
}

// slurmNeutralWords say nothing about whether a node can run jobs.
const slurmNeutralWords = "cloud dynamic dynamic_future dynamic_norm external resume power_down power_up reboot_requested @ !"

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

var topologyRow = regexp.MustCompile(`(?m)^(?:SwitchName=(\S+) Level=0|BlockName=(\S+)) .*?\bNodes=(\S+)`)

func (s slurm) Groups(ctx context.Context) ([]Group, error) {
	listing, err := s.query(ctx, scontrolCalls, "scontrol", "show", "topology")
	if err != nil {
		return nil, err
	}
	var groups []Group
	for _, match := range topologyRow.FindAllStringSubmatch(listing, -1) {
		groups = append(groups, Group{Name: cmp.Or(match[1], match[2]), Nodes: match[3]})
	}
	return groups, nil
}
