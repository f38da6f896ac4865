package remote

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
)

const (
	// idleLife is long enough to carry a login from one step of a check to the next.
	idleLife = 5 * time.Second
	// usualSessions stays under sshd's default MaxSessions of 10.
	usualSessions = 8
	// narrowLife is how long a server that refused a session is taken to allow fewer. It may only have been short of something.
	narrowLife = time.Hour
)

// pool shares the logins to one node among the requests to its agent.
type pool struct {
	cluster *Cluster
	node    Node

	mu      sync.Mutex
	links   []*link
	opening *opening
	// A link has room for narrowSessions, and not for usualSessions, until narrowUntil.
	narrowSessions int
	narrowUntil    time.Time
}

// link is a login on which the agent has answered. The pool's mutex guards its counts.
type link struct {
	pool         *pool
	shell        shell
	agentCommand string
	close        func()

	users   int
	retired bool
	idle    *time.Timer
}

// opening is a login under way, which all who need one wait for.
type opening struct {
	done    chan struct{}
	err     error
	watch   units.Stopwatch
	staging atomic.Bool
}

func (c *Cluster) pool(node Node) *pool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pools[node] == nil {
		c.pools[node] = &pool{cluster: c, node: node}
	}
	return c.pools[node]
}

func (p *pool) acquire(ctx context.Context, timeout time.Duration) (*link, error) {
	for {
		link, opening, joined := p.take(timeout)
		if link != nil {
			return link, nil
		}
		var late <-chan time.Time
		if joined { // that login may have been given more time than we have
			late = time.After(timeout)
		}
		for waiting := true; waiting; {
			select {
			case <-opening.done:
				if opening.err != nil {
					return nil, fault.From(opening.err)
				}
				waiting = false
			case <-ctx.Done():
				return nil, fault.Network(ctx, ctx.Err(), opening.watch.Latest(), p.node.String())
			case <-late:
				if !opening.staging.Load() {
					return nil, fault.Network(ctx, context.DeadlineExceeded, opening.watch.Latest(), p.node.String())
				}
			}
		}
	}
}

// take returns a link with room, or else the login to wait for.
func (p *pool) take(timeout time.Duration) (_ *link, _ *opening, joined bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	sessions := usualSessions
	if time.Now().Before(p.narrowUntil) {
		sessions = p.narrowSessions
	}
	for _, link := range p.links {
		if link.users < sessions {
			link.users++
			link.idle.Stop()
			return link, nil, false
		}
	}
	if p.opening != nil {
		return nil, p.opening, true
	}
	p.opening = &opening{done: make(chan struct{})}
	go p.open(p.opening, timeout)
	return nil, p.opening, false
}

// open outlives a caller that gives up, so that the gate learns how the login ended.
func (p *pool) open(opening *opening, timeout time.Duration) {
	shell, agentCommand, err := p.cluster.reachAgent(p.node, timeout, opening)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		unwatch := context.AfterFunc(p.cluster.alive, shell.close)
		added := &link{pool: p, shell: shell, agentCommand: agentCommand, close: func() { unwatch(); shell.close() }}
		added.idle = time.AfterFunc(idleLife, added.expire)
		p.links = append(p.links, added)
	}
	p.opening, opening.err = nil, err
	close(opening.done)
}

// release retires a broken link: it takes no new requests, and closes after the last.
func (l *link) release(err error, broken bool) {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	l.users--
	if errors.Is(err, errNoSession) {
		l.pool.narrowSessions = max(l.users, 1)
		l.pool.narrowUntil = time.Now().Add(narrowLife)
	}
	if broken || l.retired {
		l.retireLocked()
	} else if l.users == 0 {
		l.idle.Reset(idleLife)
	}
}

func (l *link) expire() {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	if l.users == 0 {
		l.retireLocked()
	}
}

func (l *link) retireLocked() {
	l.retired = true
	l.pool.links = slices.DeleteFunc(l.pool.links, func(other *link) bool { return other == l })
	if l.users == 0 {
		l.close()
	}
}
