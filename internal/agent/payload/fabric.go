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
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// Transport is how a fabric test's data travels.
type Transport string

// TCP says nothing about RDMA.
const (
	TCP Transport = "tcp"
	MPI Transport = "mpi"
)

// MostRounds bounds the partners of a node in one job.
const MostRounds = 5

// Fabric is a test of the links between the nodes of a job.
type Fabric struct {
	Transport Transport `json:"transport"`
	// Bytes is the most that a pair sends in each direction.
	Bytes int `json:"bytes"`
	// Pairs are those to measure. Without any, those of Ring are.
	Pairs []Pair `json:"pairs,omitempty"`
	// Interface or Subnet picks the network for TCP.
	Interface string       `json:"interface,omitempty"`
	Subnet    netip.Prefix `json:"subnet,omitzero"`
	// Compiler and Launcher are shell lines, for MPI.
	Compiler string `json:"compiler,omitempty"`
	Launcher string `json:"launcher,omitempty"`
	// Ports are InfiniBand ports that must be active.
	Ports []string `json:"ports,omitempty"`
}

// MaxFabricBytes bounds what a pair sends, whatever the site allows.
const MaxFabricBytes = 1 << 30

var errNeedsJob = errors.New("a fabric test or a soak needs a job")

func (f *Fabric) Validate(where Where) error {
	nodes := where.JobNodes
	isOutside := func(pair Pair) bool {
		return pair[0] == pair[1] || min(pair[0], pair[1]) < 0 || max(pair[0], pair[1]) >= nodes
	}
	switch {
	case !where.InJob():
		return errNeedsJob
	case f.Bytes < 1 || f.Bytes > MaxFabricBytes || (f.Transport != TCP && f.Transport != MPI):
		return errors.New("a fabric test needs a transport, and sends at most 1GiB")
	case len(f.Pairs) > nodes*MostRounds || slices.ContainsFunc(f.Pairs, isOutside) || len(Rounds(f.Pairs)) > MostRounds:
		return fmt.Errorf("a fabric test pairs the job's own nodes, in at most %d rounds", MostRounds)
	}
	return nil
}

func (f *Fabric) Admit(grants *Grants, _ Where) error {
	tooLarge := AdmitAmount("a fabric test", "max_fabric_size", float64(max(f.Bytes, 1)), float64(grants.MaxFabricSize), units.Bytes)
	if f.Transport != MPI {
		return tooLarge
	}
	return cmp.Or(
		requireListed("the compiler", f.Compiler, "mpi_compilers", grants.MPICompilers),
		requireListed("the launcher", f.Launcher, "mpi_launchers", grants.MPILaunchers),
		tooLarge,
	)
}

func (f *Fabric) Grant(grants *Grants, _ Where) {
	grants.MaxFabricSize = max(grants.MaxFabricSize, f.Bytes)
	Allow(&grants.MPICompilers, f.Compiler)
	Allow(&grants.MPILaunchers, f.Launcher)
}

// Longest is how long the test can take: a pair that starts just within the limit is given its time.
func (f *Fabric) Longest(limit time.Duration, _ int) time.Duration { return limit + limit/2 + lateness }

func (f *Fabric) Run(ctx context.Context, node Node) []results.Result {
	return f.test(ctx, node.Limit, node.Place, node.MPIFiles.Counters(node.Node))
}

// Pair is two places of a job. The first calls the second.
type Pair [2]int

// Ring gives each place its two neighbours and the place opposite. Up to four places, that is every pair.
func Ring(nodes int) (pairs []Pair) {
	for _, first := range []int{0, 1} {
		for i := first; i+1 < nodes; i += 2 {
			pairs = append(pairs, Pair{i, i + 1})
		}
	}
	if nodes > 2 {
		pairs = append(pairs, Pair{0, nodes - 1})
	}
	for i := 0; nodes > 3 && i < nodes/2; i++ {
		pairs = append(pairs, Pair{i, i + nodes/2})
	}
	return pairs
}

// Rounds puts each pair in the first round in which both of its places are free.
func Rounds(pairs []Pair) (rounds [][]Pair) {
	taken := map[int][]int{}
	for _, pair := range pairs {
		round := 0
		for slices.Contains(taken[pair[0]], round) || slices.Contains(taken[pair[1]], round) {
			round++
		}
		if round == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[round] = append(rounds[round], pair)
		taken[pair[0]], taken[pair[1]] = append(taken[pair[0]], round), append(taken[pair[1]], round)
	}
	return rounds
}

func (f *Fabric) rounds(nodes int) [][]Pair {
	if len(f.Pairs) == 0 {
		return Rounds(Ring(nodes))
	}
	return Rounds(f.Pairs)
}

// test returns the node's own result, without a target, and then those of the pairs
// in which it called. With MPI the pairs have been measured already, and the error
// counters from before that are in the file named counters.
func (f *Fabric) test(ctx context.Context, limit time.Duration, place Place, counters string) []results.Result {
	var pairs []results.Result
	var err error
	before := readPorts(infiniBand)
	if f.Transport == MPI {
		before.recall(readText(counters))
	} else if place.Nodes > 1 {
		pairs, err = (&tcpNode{Fabric: *f, peer: peer{Place: place}, limit: limit}).run(ctx)
	}
	own := readPorts(infiniBand).judge(before, f.Ports)
	if err != nil && own.Status.Up() {
		own.Finding = fault.From(err).Finding
	}
	own.Notes.Set(results.NoteTransport, string(f.Transport))
	return append([]results.Result{own}, pairs...)
}
