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
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// Soak keeps a node working for a while, and checks all that it does.
type Soak struct {
	For time.Duration `json:"for_ns"`
	// Mounts each get a file that stays open, to which Bytes are written again and again.
	Mounts []Storage `json:"mounts,omitempty"`
	// Exchange, if set, is the network over which each node sends Bytes to the next.
	Exchange *Fabric `json:"exchange,omitempty"`
	// CPUs are loaded, and so many bytes of Memory. AllCPUs is those that the job was given.
	CPUs   int `json:"cpus,omitempty"`
	Memory int `json:"memory,omitempty"`
}

// The bounds of a soak, whatever the site allows.
const (
	MaxSoak       = 30 * 24 * time.Hour
	MaxSoakMemory = 1 << 44
	MaxSoakMounts = 32
)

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

func (s *Soak) Validate(where Where) (err error) {
	if !where.InJob() {
		return errNeedsJob
	}
	if s.For <= 0 || s.For > MaxSoak || s.CPUs < AllCPUs || s.Memory < 0 || s.Memory > MaxSoakMemory || len(s.Mounts) > MaxSoakMounts {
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

func (s *Soak) Run(ctx context.Context, node Node) []results.Result {
	return s.test(ctx, node.Limit, node.Place, node.Beat)
}

// AllCPUs is a value of Soak.CPUs.
const AllCPUs = -1

// Pace is the time between two writes, two exchanges and two beats.
func (s *Soak) Pace() time.Duration { return min(max(s.For/30, 250*time.Millisecond), 10*time.Second) }

// Beat is a node's word that all has been well for so long.
type Beat struct {
	Node    string  `json:"node"`
	Seconds float64 `json:"seconds"`
	// At is by the node's clock.
	At    time.Time     `json:"at"`
	Notes results.Notes `json:"notes"`
	// Broken is the result of its link, once that has failed.
	Broken []results.Result `json:"broken,omitempty"`
}

// soaking is one node's soak under way.
type soaking struct {
	Soak
	place   Place
	limit   time.Duration
	started time.Time
	stop    context.CancelFunc

	mu      sync.Mutex
	failure *fault.Error
	found   results.Result
	broken  []results.Result
	// proven is when each part last finished a step, and is zero until it has.
	proven []time.Time
}

// part does its steps until ctx ends, and calls done after each.
type part func(ctx context.Context, done func()) error

// test returns the node's own result, and that of its link if the neighbour let it down.
// No step may take longer than limit. The node stops at its first failure.
func (s *Soak) test(ctx context.Context, limit time.Duration, place Place, beat func(Beat)) []results.Result {
	running, stop := context.WithTimeout(ctx, s.For)
	defer stop()
	run := &soaking{Soak: *s, place: place, limit: limit, started: time.Now(), stop: stop}
	NoteImage(&run.found)
	parts := run.loads()
	for _, mount := range s.Mounts {
		parts = append(parts, func(ctx context.Context, done func()) error { return run.hold(ctx, mount, done) })
	}
	var ring *ringNode
	if s.Exchange != nil && place.Nodes > 1 {
		ring = &ringNode{tcpNode: tcpNode{Fabric: *s.Exchange, peer: peer{Place: place}, limit: limit, started: run.started}, pace: s.Pace(), onBreak: run.noteBreak}
		parts = append(parts, ring.run)
	}
	run.proven = make([]time.Time, len(parts))
	var all sync.WaitGroup
	for i, one := range parts {
		all.Go(func() { run.fail(one(running, func() { run.prove(i) })) })
	}
	go run.keepBeating(running, beat) // the workdir may hang, and is not waited for
	<-running.Done()
	lasted := time.Since(run.started)
	all.Wait()
	found := []results.Result{run.result(lasted)}
	if ring != nil {
		ring.finish(ctx, run.failure == nil)
	}
	return append(found, run.broken...)
}

func (s *soaking) prove(part int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.proven[part] = time.Now()
}

func (s *soaking) noteBreak(link results.Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.broken = []results.Result{link}
}

func (s *soaking) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil && s.failure == nil {
		s.failure = fault.From(err)
		s.failure.Message += fmt.Sprintf(", after %s, at %s by its clock", units.FormatWholeSeconds(time.Since(s.started)), time.Now().UTC().Format("15:04:05 UTC"))
		s.stop()
	}
}

// isProven needs the lock.
func (s *soaking) isProven() bool {
	return s.failure == nil && !slices.ContainsFunc(s.proven, time.Time.IsZero)
}

func (s *soaking) keepBeating(ctx context.Context, beat func(Beat)) {
	ticker := time.NewTicker(s.Pace())
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		s.mu.Lock()
		proven := s.isProven()
		notes := slices.Clone(s.found.Notes)
		broken := s.broken
		s.mu.Unlock()
		if proven {
			beat(Beat{s.place.Node, time.Since(s.started).Round(time.Millisecond).Seconds(), time.Now().UTC().Truncate(time.Second), notes, broken})
		}
	}
}

func (s *soaking) result(lasted time.Duration) results.Result {
	s.mu.Lock()
	defer s.mu.Unlock()
	result := s.found
	result.Seconds = units.Elapsed(lasted)
	result.Finding = fault.Pass("sound for " + units.FormatWholeSeconds(lasted))
	if !s.isProven() {
		result.Finding = cmp.Or(s.failure, fault.Unknown(results.ReasonUntested, "run", "its time ran out before each part had been checked once; make it longer")).Finding
	}
	return result
}
