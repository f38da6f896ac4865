package batch

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"
)

// StateComplete comes last, because Slurm 20.11 does not know it and prints nothing for it.
const sinfoFormat = "NodeList:|,Partition:|,Available:|,CPUsState:|,Memory:|,Features:|,Gres:|,StateLong:|,StateComplete:"

var cpuStates = regexp.MustCompile(`^(\d+)/\d+/\d+/(\d+)$`)

func (s slurm) Machine(ctx context.Context) (Machine, error) {
	nodes, err := s.ask(ctx, sinfoCalls, "sinfo", "--noheader", "--all", "--Node", "--Format="+sinfoFormat)
	if err != nil {
		return Machine{}, err
	}
	return parseSinfo(nodes)
}

func (s slurm) Reservations(ctx context.Context) ([]Reservation, error) {
	listing, err := s.ask(ctx, scontrolCalls, "scontrol", "--oneliner", "show", "reservation")
	return parseReservations(listing, time.Now()), err
}

var topologyRow = regexp.MustCompile(`(?m)^(?:SwitchName=(\S+) Level=0|BlockName=(\S+)) .*?\bNodes=(\S+)`)

func (s slurm) Groups(ctx context.Context) (groups []Group, err error) {
	listing, err := s.ask(ctx, scontrolCalls, "scontrol", "show", "topology")
	for _, match := range topologyRow.FindAllStringSubmatch(listing, -1) {
		groups = append(groups, Group{Name: match[1] + match[2], Nodes: match[3]})
	}
	return groups, err
}

// parseSinfo reads a row for each node in each of its partitions.
func parseSinfo(listing string) (Machine, error) {
	var machine Machine
	var nodes []NodeSet
	places := map[string]int{}
	for row := range strings.Lines(listing) {
		fields := strings.Split(strings.TrimSpace(row), "|")
		if len(fields) < 5 {
			continue // a heading or a wrapper's banner
		}
		if len(fields) != strings.Count(sinfoFormat, ",")+1 || !cpuStates.MatchString(fields[3]) {
			return Machine{}, UnreadableError("sinfo", row)
		}
		queue := Queue{Name: strings.TrimSuffix(fields[1], "*"), Native: fields[2], Open: fields[2] == "up", Default: strings.HasSuffix(fields[1], "*")}
		if !slices.Contains(machine.Queues, queue) {
			machine.Queues = append(machine.Queues, queue)
		}
		native := strings.ToLower(cmp.Or(fields[8], fields[7]))
		if place, seen := places[fields[0]]; seen {
			nodes[place].Queues = append(nodes[place].Queues, queue.Name)
		} else if fields[0] != "" && !strings.HasPrefix(native, "fut") && native != "n/a" { // a future node does not exist yet
			places[fields[0]] = len(nodes)
			cpus := cpuStates.FindStringSubmatch(fields[3])
			nodes = append(nodes, NodeSet{
				Names: fields[0], Queues: []string{queue.Name}, State: slurmNodeState(native), Native: native,
				AllocatedCPUs: leadingNumber(cpus[1]), CPUs: leadingNumber(cpus[2]), MemoryMiB: leadingNumber(fields[4]),
				Features: strings.Split(fields[5], ","), Devices: fields[6] != "(null)" && fields[6] != "",
			})
		}
	}
	if len(machine.Queues) == 0 {
		return Machine{}, UnreadableError("sinfo", listing)
	}
	machine.NodeSets = mergeAlike(nodes)
	return machine, nil
}

// slurmNodeWords are the base states, flags and suffixes of Slurm 20.11 to 26.05.
// The first row with a word that a node has gives its state.
var slurmNodeWords = []struct {
	state NodeState
	words string
}{
	{NodeSilent, "not_responding *"},
	{NodeDown, "down error fail failing failg inval invalid_reg reboot_issued ^"},
	{NodeDrained, "drain drained draining drng"},
	{NodeMaintenance, "maintenance maint $"},
	{NodeUnknown, "unknown unk"},
	{NodeBusy, "allocated alloc mixed mix completing comp +"},
	{NodeDrained, "reboot boot"},
	{NodeSleeping, "powered_down powering_down powering_up pow_dn pow_up ~ % #"},
	{NodeReserved, "reserved resv planned plnd blocked block perfctrs npc -"},
	{NodeIdle, "idle"},
}

const slurmNeutralWords = "cloud dynamic dynamic_future dynamic_norm external resume power_down power_up reboot_requested @ !"

var slurmNodeWord = regexp.MustCompile(`[a-z_]+|[^a-z_+]|\+$`)

// slurmNodeState reads base+flag+flag, or a plain state with its suffix. A word
// that it does not know never leaves a node available.
func slurmNodeState(native string) NodeState {
	words := slurmNodeWord.FindAllString(native, -1)
	among := func(list string) func(string) bool {
		return func(word string) bool { return slices.Contains(strings.Fields(list), word) }
	}
	if slices.ContainsFunc(words, among("powered_down powering_down powering_up")) {
		words = slices.DeleteFunc(words, among("not_responding")) // no answer is due from a sleeping node
	}
	state := NodeUnknown
	for _, row := range slices.Backward(slurmNodeWords) {
		if slices.ContainsFunc(words, among(row.words)) {
			state = row.state
			words = slices.DeleteFunc(words, among(row.words))
		}
	}
	if strangers := slices.DeleteFunc(words, among(slurmNeutralWords)); len(strangers) > 0 && state.Available() {
		return NodeUnknown
	}
	return state
}

var reservationRow = regexp.MustCompile(`(?m)^ReservationName=(.+?) StartTime=(\d+) EndTime=(\d+) .*?\bNodes=(\S*) .*?\bFlags=(\S*)`)

func parseReservations(listing string, now time.Time) []Reservation {
	var reservations []Reservation
	for _, match := range reservationRow.FindAllStringSubmatch(listing, -1) {
		fromNow := func(epoch string) time.Duration { return time.Unix(int64(leadingNumber(epoch)), 0).Sub(now) }
		reservations = append(reservations, Reservation{
			Name: match[1], StartsIn: fromNow(match[2]), EndsIn: fromNow(match[3]), Nodes: match[4],
			Maintenance: slices.Contains(strings.Split(match[5], ","), "MAINT"),
		})
	}
	return reservations
}
