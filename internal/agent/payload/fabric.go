package payload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// Transport is how a fabric test's data travels.
type Transport string

// A test over TCP says nothing about RDMA.
const (
	TCP Transport = "tcp"
	MPI Transport = "mpi"
	// NCCL is an all-reduce between the GPUs of two nodes, by the site's own nccl-tests or rccl-tests.
	NCCL Transport = "nccl"
)

const (
	// MostRounds bounds the number of partners that a node has in one job.
	MostRounds = 5
	// MaxFabricBytes bounds what a pair sends, whatever the site allows.
	MaxFabricBytes = 1 << 30
)

// Fabric is a test of the links between the nodes of a job.
type Fabric struct {
	Transport Transport `json:"transport"`
	// Bytes is the most that a pair sends in each direction.
	Bytes int `json:"bytes"`
	// Pairs are those to measure. If there are none, the pairs of Ring are measured.
	Pairs []Pair `json:"pairs,omitempty"`
	// Interface or Subnet picks the network for TCP.
	Interface string       `json:"interface,omitempty"`
	Subnet    netip.Prefix `json:"subnet,omitzero"`
	// Compiler and Launcher are shell lines, for MPI.
	Compiler string `json:"compiler,omitempty"`
	Launcher string `json:"launcher,omitempty"`
	// Program is the shell line that starts all_reduce_perf, and GPUs is how many of each node it uses. Zero means those of the job.
	Program string `json:"program,omitempty"`
	GPUs    int    `json:"gpus,omitempty"`
	// Ports are InfiniBand ports that must be active.
	Ports []string `json:"ports,omitempty"`
}

func (f *Fabric) Validate(where Where) error {
	if !where.InJob() {
		return errNeedsJob
	}
	isKnownTransport := f.Transport == TCP || f.Transport == MPI || f.Transport == NCCL
	if !isKnownTransport || f.Bytes < 1 || f.Bytes > MaxFabricBytes {
		return errors.New("a fabric test needs a transport, and sends at most 1GiB")
	}
	nodes := where.JobNodes
	isInvalid := func(pair Pair) bool {
		return pair[0] == pair[1] || min(pair[0], pair[1]) < 0 || max(pair[0], pair[1]) >= nodes
	}
	if len(f.Pairs) > nodes*MostRounds || slices.ContainsFunc(f.Pairs, isInvalid) || len(Rounds(f.Pairs)) > MostRounds {
		return fmt.Errorf("a fabric test pairs the job's own nodes, in at most %d rounds", MostRounds)
	}
	return nil
}

func (f *Fabric) Admit(grants *Grants, _ Where) error {
	size := float64(max(f.Bytes, 1))
	tooLarge := AdmitAmount("a fabric test", "max_fabric_size", size, float64(grants.MaxFabricSize), units.Bytes)
	badLauncher := requireListed("the launcher", f.Launcher, "mpi_launchers", grants.MPILaunchers)
	switch f.Transport {
	case TCP:
		return tooLarge
	case NCCL:
		badProgram := requireListed("the command", f.Program, "job_commands", grants.JobCommands)
		return cmp.Or(grants.AdmitKind(gpuKind), badProgram, badLauncher, tooLarge)
	default:
		return cmp.Or(requireListed("the compiler", f.Compiler, "mpi_compilers", grants.MPICompilers), badLauncher, tooLarge)
	}
}

func (f *Fabric) Grant(grants *Grants, _ Where) {
	grants.MaxFabricSize = max(grants.MaxFabricSize, f.Bytes)
	Allow(&grants.MPICompilers, f.Compiler)
	Allow(&grants.MPILaunchers, f.Launcher)
	if f.Transport == NCCL {
		grants.GrantKind(gpuKind)
		Allow(&grants.JobCommands, f.Program)
	}
}

// Longest allows a pair that starts just within the limit to finish. Each round of all-reduces has the whole limit.
func (f *Fabric) Longest(limit time.Duration, nodes int) time.Duration {
	switch {
	case f.Transport == NCCL:
		rounds := min(nodes*(nodes-1)/2, MostRounds)
		return time.Duration(rounds)*(limit+process.GentleStop) + startSkew
	case f.Transport == TCP && nodes == 1: // with no partner to wait for, it can only be ending a pair
		return limit/2 + startSkew
	}
	return limit + limit/2 + startSkew
}

// Run returns the node's own result, without a target, and then those of the pairs in which it was the caller.
// With MPI, RunMPI has measured the pairs already, so Run only judges the ports against the counters saved before that.
func (f *Fabric) Run(ctx context.Context, node Node) []results.Result {
	var links []results.Result
	var err error
	before := readPorts(infiniBandFolder)
	if f.Transport != TCP {
		saved := readText(node.MPIFiles.Counters(node.Node))
		before.restoreCounts(saved)
	} else if node.Nodes > 1 {
		self := &tcpNode{Fabric: *f, peer: peer{Place: node.Place}, limit: node.Limit}
		links, err = self.run(ctx)
	}
	after := readPorts(infiniBandFolder)
	own := after.judge(before, f.Ports)
	if err != nil && own.Status.Up() {
		own.Finding = fault.From(err).Finding
	}
	own.Notes.Set(results.NoteTransport, string(f.Transport))
	return append([]results.Result{own}, links...)
}

// Pair holds the indexes of two nodes of a job. The first calls the second.
type Pair [2]int

// Ring pairs each node with its two neighbours and with the node opposite. For up to four nodes, that is every pair.
func Ring(nodes int) (pairs []Pair) {
	for _, first := range []int{0, 1} {
		for i := first; i+1 < nodes; i += 2 {
			pairs = append(pairs, Pair{i, i + 1})
		}
	}
	if nodes > 2 {
		pairs = append(pairs, Pair{0, nodes - 1})
	}
	if nodes > 3 {
		for i := range nodes / 2 {
			pairs = append(pairs, Pair{i, i + nodes/2})
		}
	}
	return pairs
}

// Rounds puts each pair in the first round in which both of its nodes are free.
func Rounds(pairs []Pair) (rounds [][]Pair) {
	busyRounds := map[int][]int{}
	for _, pair := range pairs {
		caller, callee := pair[0], pair[1]
		round := 0
		for slices.Contains(busyRounds[caller], round) || slices.Contains(busyRounds[callee], round) {
			round++
		}
		if round == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[round] = append(rounds[round], pair)
		busyRounds[caller] = append(busyRounds[caller], round)
		busyRounds[callee] = append(busyRounds[callee], round)
	}
	return rounds
}

func (f *Fabric) rounds(nodes int) [][]Pair {
	if len(f.Pairs) == 0 {
		return Rounds(Ring(nodes))
	}
	return Rounds(f.Pairs)
}

// The phases and values of a link's result.
const (
	phaseConnect  = "connect"
	phasePing     = "ping"
	phaseTransfer = "transfer"
)

// linkPassed is the finding of a link that was measured.
func linkPassed(values results.Measures, transport string) results.Finding {
	seconds, _ := values.Get(results.ValueLatency)
	rate, _ := values.Get(results.ValueBandwidth)
	latency := units.Format(seconds, units.Seconds)
	bandwidth := units.Format(rate, units.BytesPerSecond)
	return fault.Pass(fmt.Sprintf("%s and %s over %s", latency, bandwidth, transport))
}

// asLink makes the link between two nodes the result's target.
func asLink(result results.Result, a, b string, transport Transport) results.Result {
	result.Target = results.LinkName(a, b)
	result.Notes.Set(results.NoteTransport, string(transport))
	return results.WithScope(result, results.ScopeLink)
}
