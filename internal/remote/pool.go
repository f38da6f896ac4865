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
	"hpcanary/results"
)

const (
	// idleTimeout is long enough to carry a login from one step of a check to the next.
	idleTimeout = 5 * time.Second
	// usualSessions is how many requests share one login. It stays under sshd's default MaxSessions of 10.
	usualSessions = 8
	// reducedSessionsTime is how long fewer requests share a login, once the server has refused a session.
	// The limit is then tried again, since the server may only have been short of some resource.
	reducedSessionsTime = time.Hour
)

// pool shares the logins to one node among the requests to its agent.
type pool struct {
	cluster *Cluster
	node    Node

	mu      sync.Mutex
	conns   []*pooledConn
	pending *pendingLogin
	// Until reducedUntil, a login carries at most reducedSessions in place of usualSessions.
	reducedSessions int
	reducedUntil    time.Time
}

// pooledConn is a login on which the agent has answered.
type pooledConn struct {
	pool         *pool
	shell        shell
	agentCommand string
	close        func()

	// The pool's mutex guards these.
	users   int
	retired bool
	idle    *time.Timer
}

// pendingLogin is a login under way. All requests that need a connection wait for the same one.
type pendingLogin struct {
	done chan struct{}
	// err is set before done is closed.
	err                    error
	watch                  units.Stopwatch
	isPreparing, isStaging atomic.Bool
}

func (c *Cluster) pool(node Node) *pool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pools[node] == nil {
		c.pools[node] = &pool{cluster: c, node: node}
	}
	return c.pools[node]
}

// acquire returns a connection with room for one more session, and logs in if there is none. The caller must release it.
func (p *pool) acquire(ctx context.Context, timeout time.Duration) (*pooledConn, error) {
	for {
		conn, pending, wasUnderWay := p.take(timeout)
		if conn != nil {
			return conn, nil
		}
		var timedOut <-chan time.Time
		if wasUnderWay && !p.mayWait() { // that login may have been given more time than we have
			timedOut = time.After(timeout)
		}
		if err := p.await(ctx, pending, timedOut); err != nil {
			return nil, err
		}
	}
}

// mayWait reports whether a login may have to wait for a renewal or a one-time code, which is no part of its time.
func (p *pool) mayWait() bool {
	return p.cluster.access != nil && p.cluster.access.login.NeedsPreparing()
}

// idleTime is long if a login costs a one-time code, of which there are few.
func (p *pool) idleTime() time.Duration {
	if p.cluster.Config.Login.CodePeriod() > 0 {
		return 20 * time.Minute
	}
	return idleTimeout
}

// await waits for a login to end. The timeout does not apply once the login is copying the agent.
func (p *pool) await(ctx context.Context, pending *pendingLogin, timedOut <-chan time.Time) error {
	for {
		select {
		case <-pending.done:
			if pending.err != nil {
				return fault.From(pending.err) // a copy, since all who waited get one
			}
			return nil
		case <-ctx.Done():
			if pending.isPreparing.Load() {
				return fault.Unknown(results.ReasonUntested, phaseAuth, "the time ran out while our login waited for its credentials")
			}
			return fault.Network(ctx, ctx.Err(), pending.watch.Latest(), p.node.String())
		case <-timedOut:
			if !pending.isStaging.Load() {
				return fault.Network(ctx, context.DeadlineExceeded, pending.watch.Latest(), p.node.String())
			}
		}
	}
}

// take returns a connection with room, or else the login to wait for. It starts that login unless one was under way.
func (p *pool) take(timeout time.Duration) (_ *pooledConn, _ *pendingLogin, wasUnderWay bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maxSessions := usualSessions
	if time.Now().Before(p.reducedUntil) {
		maxSessions = p.reducedSessions
	}
	for _, conn := range p.conns {
		if conn.users < maxSessions {
			conn.users++
			conn.idle.Stop()
			return conn, nil, false
		}
	}
	if p.pending != nil {
		return nil, p.pending, true
	}
	p.pending = &pendingLogin{done: make(chan struct{})}
	go p.open(p.pending, timeout)
	return nil, p.pending, false
}

// open goes on even if its caller gives up, so that the back-off learns how the login ended.
func (p *pool) open(pending *pendingLogin, timeout time.Duration) {
	shell, agentCommand, err := p.cluster.reachAgent(p.node, timeout, pending)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		p.addLocked(shell, agentCommand)
	}
	p.pending = nil
	pending.err = err
	close(pending.done)
}

func (p *pool) addLocked(shell shell, agentCommand string) {
	stopWatching := context.AfterFunc(p.cluster.alive, shell.close)
	conn := &pooledConn{pool: p, shell: shell, agentCommand: agentCommand}
	conn.close = func() {
		stopWatching()
		shell.close()
	}
	conn.idle = time.AfterFunc(p.idleTime(), conn.retireIfIdle)
	p.conns = append(p.conns, conn)
}

// release gives the connection back after a request that ended with err. A broken one is retired.
func (c *pooledConn) release(err error, isBroken bool) {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	c.users--
	if errors.Is(err, errNoSession) {
		c.pool.reducedSessions = max(c.users, 1)
		c.pool.reducedUntil = time.Now().Add(reducedSessionsTime)
	}
	if isBroken || c.retired {
		c.retireLocked()
	} else if c.users == 0 {
		c.idle.Reset(c.pool.idleTime())
	}
}

func (c *pooledConn) retireIfIdle() {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	if c.users == 0 {
		c.retireLocked()
	}
}

// retireLocked keeps new requests off the connection, and closes it once the last has ended.
func (c *pooledConn) retireLocked() {
	c.retired = true
	c.pool.conns = slices.DeleteFunc(c.pool.conns, func(other *pooledConn) bool { return other == c })
	if c.users == 0 {
		c.close()
	}
}
