package payload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// The bounds of a soak, whatever the site allows.
const (
	MaxSoak       = 30 * 24 * time.Hour
	MaxSoakMemory = 1 << 44
	MaxSoakMounts = 32
)

// AllCPUs, as the value of Soak.CPUs, loads every CPU that the job was given.
const AllCPUs = -1

// Soak keeps a node working for a while, and checks all that it does.
type Soak struct {
	For time.Duration `json:"for_ns"`
	// Mounts each get a file that stays open, to which Bytes are written again and again.
	Mounts []Storage `json:"mounts,omitempty"`
	// Exchange, if set, is the network over which each node sends Bytes to the next.
	Exchange *Fabric `json:"exchange,omitempty"`
	// CPUs is the number of CPUs to keep busy, or AllCPUs.
	CPUs int `json:"cpus,omitempty"`
	// Memory is the number of bytes to write and check again and again.
	Memory int `json:"memory,omitempty"`
}

func (s *Soak) Validate(where Where) (err error) {
	if !where.InJob() {
		return errNeedsJob
	}
	isLengthValid := s.For > 0 && s.For <= MaxSoak
	isLoadValid := s.CPUs >= AllCPUs && s.Memory >= 0 && s.Memory <= MaxSoakMemory
	if !isLengthValid || !isLoadValid || len(s.Mounts) > MaxSoakMounts {
		return errors.New("a soak's length, load or number of mounts is out of range")
	}
	for _, payload := range s.payloads() {
		err = cmp.Or(err, payload.Validate(where))
	}
	return err
}

func (s *Soak) Admit(grants *Grants, where Where) error {
	if s.CPUs != 0 && !grants.SoakCPUs {
		return errors.New("the policy refuses a load on the CPUs; if it is wanted, the site must set soak_cpus")
	}
	err := cmp.Or(
		grants.AdmitTime("a soak", s.For),
		AdmitAmount("a load on memory", "max_soak_memory", float64(s.Memory), float64(grants.MaxSoakMemory), units.Bytes),
	)
	for _, payload := range s.payloads() {
		err = cmp.Or(err, payload.Admit(grants, where))
	}
	return err
}

func (s *Soak) Grant(grants *Grants, where Where) {
	grants.SoakCPUs = grants.SoakCPUs || s.CPUs != 0
	grants.MaxSoakMemory = max(grants.MaxSoakMemory, s.Memory)
	for _, payload := range s.payloads() {
		payload.Grant(grants, where)
	}
}

// Longest allows for a neighbour that started late, and for a last step that takes its limit.
func (s *Soak) Longest(limit time.Duration, _ int) time.Duration { return s.For + 2*limit }

// Run returns the node's own result, and then that of its link to the next node if the link has failed.
// The time limit applies to each single step. The node stops at its first failure.
// Time in which the job is suspended counts neither towards the soak nor against a step.
func (s *Soak) Run(ctx context.Context, node Node) []results.Result {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	clock := process.StartClock(ctx)
	running, stop := process.WithRunTime(ctx, s.For)
	defer stop()
	run := &soakRun{Soak: *s, place: node.Place, limit: node.Limit, clock: clock, stop: stop}
	NoteImage(&run.own)

	workloads := append(run.computeWorkloads(), run.fileWorkloads()...)
	var ring *ringNode
	if s.Exchange != nil && node.Nodes > 1 {
		ring = run.newRingNode()
		workloads = append(workloads, ring.run)
	}
	run.hasPassed = make([]bool, len(workloads))
	var all sync.WaitGroup
	for i, work := range workloads {
		all.Go(func() {
			if err := work(running, func() { run.recordPass(i) }); err != nil {
				run.fail(err)
			}
		})
	}
	go run.sendHeartbeats(running, node.Beat) // it is not waited for, because the workdir may hang
	<-running.Done()
	lasted, suspended := clock.Read()
	all.Wait()

	own := run.result(lasted, suspended)
	if ring != nil {
		ring.finish(ctx, run.failure == nil)
	}
	return append([]results.Result{own}, run.brokenLink...)
}

// payloads are the tests that the soak repeats.
func (s *Soak) payloads() (all []Payload) {
	if s.Exchange != nil {
		all = append(all, s.Exchange)
	}
	for i := range s.Mounts {
		all = append(all, &s.Mounts[i])
	}
	return all
}

// Pace is the time between two writes, two exchanges and two heartbeats.
func (s *Soak) Pace() time.Duration {
	const shortest, longest = 250 * time.Millisecond, 10 * time.Second
	return min(max(s.For/30, shortest), longest)
}

// Heartbeat is a node's report that its soak has gone well for so many seconds.
type Heartbeat struct {
	Node    string  `json:"node"`
	Seconds float64 `json:"seconds"`
	// Suspended is the seconds in which its job stood still, which are no part of Seconds.
	Suspended float64 `json:"suspended,omitempty"`
	// At is by the node's clock.
	At    time.Time     `json:"at"`
	Notes results.Notes `json:"notes"`
	// Broken holds the result of the node's link, once that has failed.
	Broken []results.Result `json:"broken,omitempty"`
}

// workload is one of the things that a soak does at once. It repeats a step until ctx ends, and calls passed after each.
type workload func(ctx context.Context, passed func()) error

// soakRun is one node's soak under way.
type soakRun struct {
	Soak
	place Place
	limit time.Duration
	clock *process.Clock
	stop  context.CancelFunc

	mu         sync.Mutex
	failure    *fault.Error
	own        results.Result
	brokenLink []results.Result
	// hasPassed says for each workload whether it has finished a step.
	hasPassed []bool
}

func (s *soakRun) recordPass(workload int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hasPassed[workload] = true
}

func (s *soakRun) recordBrokenLink(link results.Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.brokenLink = []results.Result{link}
}

// fail keeps the first failure, and stops the soak.
func (s *soakRun) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		return
	}
	ran, _ := s.clock.Read()
	elapsed := units.FormatWholeSeconds(ran)
	clock := time.Now().UTC().Format("15:04:05 UTC")
	s.failure = fault.From(err)
	s.failure.Message += fmt.Sprintf(", after %s, at %s by its clock", elapsed, clock)
	s.stop()
}

// isProvenLocked reports whether every workload has passed a step, and none has failed.
func (s *soakRun) isProvenLocked() bool {
	return s.failure == nil && !slices.Contains(s.hasPassed, false)
}

func (s *soakRun) sendHeartbeats(ctx context.Context, send func(Heartbeat)) {
	ticker := time.NewTicker(s.Pace())
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		if heartbeat, isProven := s.heartbeat(); isProven {
			send(heartbeat)
		}
	}
}

func (s *soakRun) heartbeat() (_ Heartbeat, isProven bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ran, suspended := s.clock.Read()
	heartbeat := Heartbeat{
		Node:      s.place.Node,
		Seconds:   ran.Round(time.Millisecond).Seconds(),
		Suspended: suspended.Round(time.Millisecond).Seconds(),
		At:        time.Now().UTC().Truncate(time.Second),
		Notes:     slices.Clone(s.own.Notes),
		Broken:    s.brokenLink,
	}
	return heartbeat, s.isProvenLocked()
}

func (s *soakRun) result(lasted, suspended time.Duration) results.Result {
	s.mu.Lock()
	defer s.mu.Unlock()
	result := s.own
	result.Seconds = units.Elapsed(lasted)
	switch {
	case s.isProvenLocked():
		result.Finding = fault.Pass("sound for " + units.FormatWholeSeconds(lasted))
		if suspended >= leastSuspension {
			result.Message += ", not counting " + units.FormatWholeSeconds(suspended) + " in which it was suspended"
		}
	case s.failure != nil:
		result.Finding = s.failure.Finding
	default:
		const message = "its time ran out before each part had been checked once; make it longer"
		result.Finding = fault.Unknown(results.ReasonUntested, results.PhaseRun, message).Finding
	}
	return result
}
