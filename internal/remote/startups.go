package remote

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// maxStartups is how many of our logins may be under way at one server. By default, sshd begins to drop logins at ten.
const maxStartups = 4

// whyDropped has the causes of a dropped connection, between which sshd does not let a client tell.
const whyDropped = "sshd has too many logins under way (MaxStartups), or has put a penalty on our address (PerSourcePenalties)"

// startups keeps our own logins from filling the places that sshd has for those that are under way.
type startups struct {
	mu      sync.Mutex
	servers map[string]*serverStartups
}

type serverStartups struct {
	peer  string
	slots *semaphore.Weighted
	// begun and ended count our logins.
	begun, ended atomic.Int64
}

func (s *startups) at(peer string) *serverStartups {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.servers == nil {
		s.servers = map[string]*serverStartups{}
	}
	if s.servers[peer] == nil {
		s.servers[peer] = &serverStartups{peer: peer, slots: semaphore.NewWeighted(maxStartups)}
	}
	return s.servers[peer]
}

// do runs a login. If sshd drops it beside another of ours, we may have caused that ourselves, so it is repeated alone.
func (s *serverStartups) do(ctx context.Context, watch *units.Stopwatch, login func() error) error {
	endedBefore := s.ended.Load()
	err := s.holding(ctx, 1, login)
	wasAlone := s.begun.Load() == endedBefore+1
	if wasAlone || !errors.Is(err, errDropped) || fault.From(err).Phase != phaseHandshake {
		return err
	}
	watch.Begin("") // the wait is no part of the server's time
	return s.holding(ctx, maxStartups, func() error {
		const settle = 200 * time.Millisecond // sshd frees a place only after it has told the client that it is in
		process.Pause(ctx, settle)
		return login()
	})
}

func (s *serverStartups) holding(ctx context.Context, slots int64, login func() error) error {
	err := s.slots.Acquire(ctx, slots)
	if err != nil { // the logins before ours got no answer either
		return fault.Network(ctx, err, phaseHandshake, s.peer)
	}
	defer s.slots.Release(slots)
	s.begun.Add(1)
	defer s.ended.Add(1)
	return login()
}

// paceSystemSSH waits until one more ssh may start. All of a cluster's take turns, since ssh's own config may send them
// through one jump host. There is no seeing when ssh is in, so it has its place until ended is called, or for a second.
func (s *startups) paceSystemSSH(ctx context.Context) (ended func(), err error) {
	slots := s.at("").slots
	if slots.Acquire(ctx, 1) != nil {
		return nil, fault.Unknown(results.ReasonUntested, phaseConnect, "the time ran out while our other logins went first")
	}
	release := sync.OnceFunc(func() { slots.Release(1) })
	time.AfterFunc(time.Second, release)
	return release, nil
}
