package remote

import (
	"context"
	"io"
	"net"
	"sync"
	"time"

	"hpcanary/internal/lib/fault"
)

// jumpSharingTime is how long a login to the jump host takes on new users. It is short, so that each round tests the jump host.
const jumpSharingTime = time.Second

// jumpSharing gives all logins that start together one login to the jump host. With one each, a round of
// many nodes would exceed that host's MaxStartups, and sshd would then drop other users' logins along with ours.
type jumpSharing struct {
	mu sync.Mutex
	// pending is closed when the login that is under way ends. It is nil if there is none.
	pending chan struct{}
	latest  *sharedJump
}

type sharedJump struct {
	conn   *sshConnection
	opened time.Time
	users  int
}

// join returns a login to the last jump host, and calls open if there is no fresh one. The caller must release it.
func (s *jumpSharing) join(ctx context.Context, open func() (*sshConnection, error)) (_ *sshConnection, release func(), _ error) {
	jump, pending := s.take()
	for pending != nil {
		select {
		case <-pending:
			jump, pending = s.take()
		case <-ctx.Done():
			return nil, nil, fault.Network(ctx, ctx.Err(), phaseJump, "the jump host")
		}
	}
	if jump == nil {
		defer func() { s.endPending(jump) }()
		conn, err := open()
		if err != nil {
			return nil, nil, err
		}
		jump = &sharedJump{conn: conn, opened: time.Now(), users: 1}
	}
	return jump.conn, sync.OnceFunc(func() { s.release(jump) }), nil
}

// take returns a fresh login, or another's login to wait for. If it returns neither, the caller must log in and call endPending.
func (s *jumpSharing) take() (_ *sharedJump, pending <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.pending != nil:
		return nil, s.pending
	case s.latest != nil && s.latest.users > 0 && time.Since(s.latest.opened) < jumpSharingTime:
		s.latest.users++
		return s.latest, nil
	}
	s.pending = make(chan struct{})
	return nil, nil
}

func (s *jumpSharing) endPending(opened *sharedJump) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.latest = opened
	close(s.pending)
	s.pending = nil
}

func (s *jumpSharing) release(jump *sharedJump) {
	s.mu.Lock()
	jump.users--
	isUnused := jump.users == 0
	s.mu.Unlock()
	if isUnused {
		jump.conn.close()
	}
}

// closableAtOnce relays a forwarded connection. Closing that itself ends a read only once the jump host agrees, and it may have hung.
func closableAtOnce(forwarded net.Conn) net.Conn {
	near, far := net.Pipe()
	go func() {
		_, _ = io.Copy(forwarded, far)
		_ = forwarded.Close()
		_, _ = io.Copy(io.Discard, far) // or a write would block, and keep the client from reading the server's last words
	}()
	go func() {
		_, _ = io.Copy(far, forwarded)
		_ = far.Close()
	}()
	return near
}
