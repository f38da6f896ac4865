package batch

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/process"
)

// hiddenNative is the state of a node that a partition has and that sinfo does not list.
const hiddenNative = "hidden, as this Slurm shows sleeping cloud nodes only with PrivateData=cloud"

// hidesCloudNodes reports whether the release is one that leaves sleeping cloud nodes out of its listings by default.
func (s slurm) hidesCloudNodes(ctx context.Context) bool {
	release := s.release(ctx)
	return release != "" && release < "23.02"
}

// mayLackNodes reports whether hidden nodes could change a verdict: some cloud nodes are awake, or a queue looks mostly lost.
func mayLackNodes(machine Machine) bool {
	isCloud := func(set NodeSet) bool { return strings.Contains(set.Native, "cloud") }
	looksLost := func(queue Queue) bool {
		balance := 0
		for _, set := range machine.NodeSets {
			switch {
			case !set.In(queue.Name):
			case set.State.Available():
				balance += len(hostlist.Set(set.Names))
			default:
				balance -= len(hostlist.Set(set.Names))
			}
		}
		return balance <= 0
	}
	return len(machine.Queues) == 0 || slices.ContainsFunc(machine.NodeSets, isCloud) || slices.ContainsFunc(machine.Queues, looksLost)
}

// CompleteMachine adds what only scontrol shows of the partitions.
func (s slurm) CompleteMachine(ctx context.Context, machine *Machine) error {
	listing, err := s.query(ctx, scontrolCalls, "scontrol", "--oneliner", "--all", "show", "partition")
	if err != nil {
		return err
	}
	partitions := scontrolRecords(listing, "PartitionName")
	for _, partition := range partitions {
		if !slices.Contains(QueueNames(machine.Queues), partition.name) {
			state := strings.ToLower(partition.get("State"))
			queue := Queue{Name: partition.name, Native: state, Open: state == "up", Default: partition.get("Default") == "YES"}
			machine.Queues = append(machine.Queues, queue)
		}
	}
	addPlacementRules(machine.Queues, partitions)
	machine.Partial = false
	return s.addHiddenNodes(ctx, machine, partitions)
}

// addHiddenNodes adds, in an unknown state, the sleeping cloud nodes that sinfo has left out.
func (s slurm) addHiddenNodes(ctx context.Context, machine *Machine, partitions []record) error {
	isListed := map[string]bool{}
	for _, node := range machine.NodesFor("", 0) {
		isListed[node.Name] = true
	}
	queuesOf := map[string][]string{}
	var hidden []string
	for _, partition := range partitions {
		names, _ := hostlist.Expand(partition.get("Nodes")) // an empty partition has "(null)"
		for _, name := range names {
			if isListed[name] || name == "(null)" {
				continue
			}
			if queuesOf[name] == nil {
				hidden = append(hidden, name)
			}
			queuesOf[name] = append(queuesOf[name], partition.name)
		}
	}
	if len(hidden) == 0 || !s.hidesCloudNodes(ctx) {
		return nil
	}
	// Future nodes are hidden too. With this option they are shown, and the cloud nodes are still not.
	listing, err := s.query(ctx, sinfoCalls, "scontrol", "--oneliner", "--all", "--future", "show", "node")
	if err != nil {
		return err
	}
	for _, node := range scontrolRecords(listing, "NodeName") {
		isListed[node.name] = true
	}
	var nodes []NodeSet
	for _, name := range hidden {
		if !isListed[name] {
			nodes = append(nodes, NodeSet{Names: name, Queues: queuesOf[name], State: NodeUnknown, Native: hiddenNative})
		}
	}
	machine.NodeSets = append(machine.NodeSets, mergeAlike(nodes)...)
	return nil
}

// isDoubtfulSleeper is true of a sleeping node that is also marked as not responding. The scheduler wakes one that was
// resumed, and never one that was marked with State=NoResp. No listing tells the two apart.
func isDoubtfulSleeper(node NodeSet) bool {
	words := strings.Split(node.Native, "+")
	return node.State == NodeSleeping && slices.Contains(words, "powered_down") && slices.Contains(words, "not_responding")
}

// settleSleepers asks the scheduler which of the doubtful sleepers it would use. It takes a set for each node.
// A node on which it gets no answer within a few questions is left unknown.
func (s slurm) settleSleepers(ctx context.Context, nodes []NodeSet) {
	const mostQuestions = 4
	doubtful := map[string][]*NodeSet{}
	var queues []string
	for i := range nodes {
		if node := &nodes[i]; isDoubtfulSleeper(*node) {
			node.State = NodeUnknown
			queues = append(queues, node.Queues[0])
			doubtful[node.Queues[0]] = append(doubtful[node.Queues[0]], node)
		}
	}
	slices.Sort(queues)
	trial := sleeperTrial{slurm: s, all: nodes, questionsLeft: mostQuestions}
	for _, queue := range slices.Compact(queues) {
		trial.settle(ctx, queue, doubtful[queue])
	}
}

// sleeperTrial asks through sbatch --test-only, which submits nothing and wakes no node.
type sleeperTrial struct {
	slurm
	all           []NodeSet
	questionsLeft int
}

// settle first asks for all of the nodes, and then for any one of them. If only some will do, it goes on with each half.
func (t *sleeperTrial) settle(ctx context.Context, queue string, nodes []*NodeSet) {
	var names, others []string
	for _, node := range nodes {
		names = append(names, node.Names)
	}
	isAsked := hostlist.SetOf(names)
	for _, node := range t.all {
		if node.In(queue) && !isAsked[node.Names] {
			others = append(others, node.Names)
		}
	}
	state := t.ask(ctx, queue, "--nodelist="+hostlist.FoldAtEnd(names))
	if state != NodeSleeping && len(nodes) > 1 {
		anyOne := []string{"--nodes=1"}
		if len(others) > 0 {
			anyOne = append(anyOne, "--exclude="+hostlist.FoldAtEnd(others))
		}
		state = t.ask(ctx, queue, anyOne...)
		if state == NodeSleeping {
			t.settle(ctx, queue, nodes[:len(nodes)/2])
			t.settle(ctx, queue, nodes[len(nodes)/2:])
			return
		}
	}
	for _, node := range nodes {
		node.State = state
	}
}

var noUsableNode = regexp.MustCompile(`allocation failure: (Requested node configuration is not|Required node not) available`)

// ask returns NodeSleeping if a job with these options could start, and NodeSilent if it has no node.
func (t *sleeperTrial) ask(ctx context.Context, queue string, options ...string) NodeState {
	const calls = 2
	if t.questionsLeft == 0 {
		return NodeUnknown
	}
	t.questionsLeft--
	args := append([]string{"--test-only", "--partition=" + queue, "--time=1", "--output=/dev/null", "--wrap=true"}, options...)
	output, err := t.run(ctx, calls, process.Command{Path: "sbatch", Args: args})
	switch {
	case err == nil && output.Code == 0:
		return NodeSleeping
	case noUsableNode.MatchString(output.Stderr):
		return NodeSilent
	}
	return NodeUnknown
}
