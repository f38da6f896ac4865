package engine_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"os"
	"slices"
	"time"

	"hpcanary/internal/engine/uplink"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/probes"
	"hpcanary/results"
)

// world is a cluster and a prober's link, with faults planted in them. It knows the truth at every moment.
type world struct {
	results.Period
	faults []planted
}

type faultKind string

const (
	loginRefuses   faultKind = "a login node refuses"
	loginSilent    faultKind = "a login node is silent"
	resolverDead   faultKind = "the resolver is dead"
	controllerDead faultKind = "the controller is dead"
	mountLost      faultKind = "scratch is lost"
	queueFull      faultKind = "the queue is full"
	linkCut        faultKind = "our link is cut"
	stopped        faultKind = "the prober is stopped"
	inWindow       faultKind = "maintenance"
)

type planted struct {
	kind  faultKind
	nodes []string
	results.Period
}

func (p planted) String() string {
	return fmt.Sprintf("%s %v from %s for %s", p.kind, p.nodes, dayAndTime(p.From), p.Length().Round(time.Second))
}

func dayAndTime(moment time.Time) string { return moment.UTC().Format("02 15:04:05") }

var (
	worldLogins   = []string{"192.0.2.11", "192.0.2.12", "192.0.2.13"}
	worldComputes = []string{"c1", "c2", "c3", "c4", "c5", "c6"}
	worldResolver = netip.MustParseAddr("192.0.2.53")
)

// newWorld plants about eight faults a day, a third of them soon after the one before.
// The first and last hours are left quiet.
func newWorld(seed uint64, length time.Duration) *world {
	const meanGap, quiet = 4 * time.Hour, 3 * time.Hour
	random := rand.New(rand.NewPCG(seed, 14))
	w := &world{Period: results.Period{From: time.Now(), To: time.Now().Add(length)}}
	between := func(least, most time.Duration) time.Duration { // short ones are as common as long ones
		factor := math.Pow(float64(most)/float64(least), random.Float64())
		return time.Duration(float64(least) * factor).Truncate(time.Millisecond)
	}
	some := func(nodes []string, most int) []string {
		chosen := slices.Clone(nodes)
		random.Shuffle(len(chosen), func(i, j int) { chosen[i], chosen[j] = chosen[j], chosen[i] })
		return slices.Sorted(slices.Values(chosen[:1+random.IntN(most)]))
	}
	for at := w.From.Add(quiet); at.Before(w.To.Add(-quiet)); {
		plant := func(kind faultKind, nodes []string, from time.Time, length time.Duration) {
			to := results.Earlier(from.Add(length), w.To.Add(-quiet))
			w.faults = append(w.faults, planted{kind: kind, nodes: nodes, Period: results.Period{From: from, To: to}})
		}
		lasts := between(10*time.Second, time.Hour)
		deadLogin := []faultKind{loginRefuses, loginSilent}[random.IntN(2)]
		switch random.IntN(13) {
		case 0, 1:
			plant(deadLogin, some(worldLogins, 2), at, lasts)
		case 2:
			plant(deadLogin, worldLogins, at, lasts)
		case 3, 4:
			plant(controllerDead, nil, at, lasts)
		case 5:
			plant(mountLost, some(worldLogins, 2), at, 2*lasts)
		case 6:
			plant(mountLost, some(worldComputes, 2), at, between(time.Hour, 8*time.Hour))
		case 7:
			plant(mountLost, slices.Concat(worldLogins, worldComputes), at, lasts)
		case 8:
			plant(queueFull, nil, at, 3*lasts)
		case 9:
			plant(linkCut, nil, at, lasts)
		case 10:
			plant(stopped, nil, at, between(time.Second, 20*time.Minute))
		case 11:
			plant(resolverDead, nil, at, lasts)
		default: // the work ends within its window, or overruns it
			plant(inWindow, nil, at, 10*time.Minute+lasts)
			kind := []faultKind{deadLogin, controllerDead}[random.IntN(2)]
			plant(kind, worldLogins, at.Add(time.Minute), lasts+between(time.Minute, 20*time.Minute))
		}
		gap := time.Duration(random.ExpFloat64() * float64(meanGap))
		if random.IntN(3) == 0 {
			gap = between(time.Second, 30*time.Minute)
		}
		at = at.Add(gap).Truncate(time.Millisecond)
	}
	return w
}

// periods gives the times in which some fault of those kinds holds on the node, or on any if the node is empty.
func (w *world) periods(node string, kinds ...faultKind) []results.Period {
	var found []results.Period
	for _, fault := range w.faults {
		if slices.Contains(kinds, fault.kind) && (node == "" || slices.Contains(fault.nodes, node)) {
			found = append(found, fault.Period)
		}
	}
	return results.Union(found)
}

func (w *world) has(kind faultKind, node string, at time.Time) bool {
	for i := range w.faults {
		if fault := &w.faults[i]; fault.kind == kind && fault.Holds(at) && (node == "" || slices.Contains(fault.nodes, node)) {
			return true
		}
	}
	return false
}

func (w *world) hasNow(kind faultKind, node string) bool { return w.has(kind, node, time.Now()) }

// awaitEnd sleeps for as long as isHeld is true. It returns false if that is longer than the limit.
func (w *world) awaitEnd(ctx context.Context, limit time.Duration, isHeld func() bool) bool {
	for until := time.Now().Add(limit); isHeld(); {
		hasWaited := process.Pause(ctx, min(time.Until(until), 2*time.Second))
		if !hasWaited || !time.Now().Before(until) {
			return false
		}
	}
	return true
}

func (w *world) resolve(ctx context.Context, limit time.Duration) error {
	isSilent := func() bool { return w.hasNow(linkCut, "") || w.hasNow(resolverDead, "") }
	if !w.awaitEnd(ctx, min(limit, 10*time.Second), isSilent) {
		if errors.Is(ctx.Err(), context.Canceled) {
			return fault.Network(ctx, ctx.Err(), "resolve", "the resolver")
		}
		return fault.Fail(results.ReasonResolve, "resolve", "the name does not resolve")
	}
	return nil
}

func (w *world) connect(ctx context.Context, node string, limit time.Duration) error {
	isSilent := func() bool { return w.hasNow(linkCut, "") || w.hasNow(loginSilent, node) }
	if !w.awaitEnd(ctx, limit, isSilent) {
		return fault.Network(ctx, os.ErrDeadlineExceeded, "connect", node)
	}
	if w.hasNow(loginRefuses, node) {
		return fault.Fail(results.ReasonRefused, "connect", node+" refused the connection")
	}
	return nil
}

// The prober is on the cluster's subnet, and knows no host there but the resolver and the login nodes.
func (*world) RouteTo(netip.Addr) uplink.Route {
	return uplink.Route{Interface: "eth0", IsDirect: true}
}
func (*world) Resolvers() []netip.Addr { return []netip.Addr{worldResolver} }
func (*world) Gateways() []netip.Addr  { return nil }

func (w *world) Lookup(ctx context.Context, _ string) (hosts []netip.Addr) {
	if w.resolve(ctx, time.Second) != nil {
		return nil
	}
	for _, node := range worldLogins {
		hosts = append(hosts, netip.MustParseAddr(node))
	}
	return hosts
}

func (w *world) Ping(ctx context.Context, port netip.AddrPort) bool {
	return w.awaitEnd(ctx, uplink.RouteTestLimit, func() bool {
		isDeadResolver := port.Addr() == worldResolver && w.hasNow(resolverDead, "")
		return w.hasNow(linkCut, "") || w.hasNow(loginSilent, port.Addr().String()) || isDeadResolver
	})
}

// replaceProbes replaces the probes that would open sockets. The probes of the batch system stay, and talk to a worldCluster.
func (w *world) replaceProbes(plan *probes.Plan) {
	plan.Check("dns").Tasks = func(context.Context, probes.Round) ([]probes.Task, error) {
		return []probes.Task{{Run: func(ctx context.Context) probes.Observation {
			if w.resolve(ctx, time.Minute) != nil {
				return probes.Observation{Result: fault.Result(fault.Network(ctx, os.ErrDeadlineExceeded, "query", "the resolver"))}
			}
			return probes.Observation{Result: results.Result{Finding: fault.Pass("3 addresses")}}
		}}}, nil
	}
	onEachLogin := func(check *probes.Check, test func(node string) results.Finding) {
		check.Tasks = func(ctx context.Context, _ probes.Round) (tasks []probes.Task, _ error) {
			if err := w.resolve(ctx, check.Timeout); err != nil {
				return nil, err
			}
			for _, node := range worldLogins {
				tasks = append(tasks, probes.Task{Target: node, SelfTimed: true, Run: func(ctx context.Context) probes.Observation {
					if err := w.connect(ctx, node, check.Timeout); err != nil {
						return probes.Observation{Result: fault.Result(err)}
					}
					return probes.Observation{Result: results.Result{Finding: test(node)}}
				}})
			}
			return tasks, nil
		}
	}
	onEachLogin(plan.Check("login"), func(string) results.Finding { return fault.Pass("logged in") })
	onEachLogin(plan.Check("scratch"), func(node string) results.Finding { return w.scratchOn(node, time.Now()) })
}

func (w *world) scratchOn(node string, at time.Time) results.Finding {
	if w.has(mountLost, node, at) {
		return fault.Fail(results.ReasonNotMounted, "mount", "/scratch is not mounted").Finding
	}
	return fault.Pass("written and read back")
}
