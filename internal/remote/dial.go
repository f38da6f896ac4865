package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// sshConnection is a login with the built-in client.
type sshConnection struct {
	client *ssh.Client
	// stream carries the login. Only closing it is sure to unblock the client.
	stream net.Conn
	// releaseJump gives up the login to the jump host that the stream goes through. It is nil if there is none.
	releaseJump func()
	// warning is set if a certificate that was used on the way will soon expire.
	warning string
}

func (c *sshConnection) close() {
	_ = c.stream.Close()
	if c.releaseJump != nil {
		c.releaseJump()
	}
}

// dial logs in to the node. The caller applies the back-off to the node, and dial applies it to the jump hosts.
func (a *Access) dial(ctx context.Context, backoff *backoff, node Node, watch *units.Stopwatch) (*sshConnection, error) {
	login := hopLogin{hop: a.loginHop(), endpoint: node.endpoint, peer: node.String(), watch: watch}
	if len(a.jumpHops()) == 0 {
		return a.logIn(ctx, login)
	}
	watch.Begin(phaseJump)
	jump, release, err := a.jumps.join(ctx, func() (*sshConnection, error) { return a.dialJumps(ctx, backoff, watch) })
	if err != nil {
		failure := fault.From(err)
		failure.Phase = phaseJump
		return nil, failure
	}
	login.via = jump
	conn, err := a.logIn(ctx, login)
	if err != nil {
		release()
		return nil, err
	}
	conn.releaseJump = release
	return conn, nil
}

// dialJumps logs in to each jump host through the one before, and returns the login to the last.
func (a *Access) dialJumps(ctx context.Context, backoff *backoff, watch *units.Stopwatch) (last *sshConnection, err error) {
	for _, jump := range a.jumpHops() {
		before := last
		peer := jumpName(jump)
		err = backoff.do(ctx, attempt{server: peer, opensSession: true, watch: watch}, func() (err error) {
			last, err = a.logIn(ctx, hopLogin{hop: jump, endpoint: jump.Endpoint, peer: peer, via: before, watch: new(units.Stopwatch)})
			return err
		})
		switch {
		case err != nil && before != nil:
			before.close()
			return nil, err
		case err != nil:
			return nil, err
		case before != nil:
			last.releaseJump = before.close
		}
	}
	return last, nil
}

// hopLogin describes a login to one server.
type hopLogin struct {
	hop      *hop
	endpoint address.Endpoint
	// peer is the server's name in messages.
	peer string
	// via is the login to the jump host before it, if there is one.
	via   *sshConnection
	watch *units.Stopwatch
}

func (a *Access) logIn(ctx context.Context, login hopLogin) (conn *sshConnection, err error) {
	err = a.startups.at(login.peer).do(ctx, login.watch, func() (err error) {
		conn, err = login.run(ctx)
		return err
	})
	return conn, err
}

func (l hopLogin) run(ctx context.Context) (*sshConnection, error) {
	id, known, err := l.hop.load()
	if err != nil {
		return nil, err
	}
	signersCtx, releaseSigners := context.WithCancel(ctx)
	defer releaseSigners()
	signers, err := id.signers(signersCtx)
	if err != nil {
		return nil, err
	}

	l.watch.Begin(phaseConnect)
	stream, err := l.connect(ctx)
	if err != nil {
		return nil, connectFault(ctx, err, l.peer)
	}
	stopWatching := context.AfterFunc(ctx, func() { _ = stream.Close() })
	defer stopWatching()
	conn := &sshConnection{stream: stream}
	if l.via != nil {
		conn.warning = l.via.warning
	}

	l.watch.Begin(phaseHandshake)
	trust := known.trustFor(l.hop.SSHHost, l.endpoint)
	shake := &handshake{
		peer:       l.peer,
		algorithms: offeredAlgorithms(l.hop.LegacyAlgorithms),
		trust:      trust,
		auth:       &authentication{user: l.hop.User, peer: l.peer, unoffered: signers, codes: l.hop.codes},
		verify:     func(key ssh.PublicKey) error { return trust.verify(key, l.peer) },
		onVerified: func() { l.watch.Begin(phaseAuth) },
		onLogin: func(key ssh.PublicKey) {
			if l.hop.Renewal == nil {
				conn.warning = cmp.Or(conn.warning, expiryWarning(key, time.Now()))
			}
		},
	}
	if l.hop.adjust != nil {
		l.hop.adjust(shake)
	}
	conn.client, err = shake.run(ctx, stream)
	err = shake.auth.judgeCode(err)
	if err == nil {
		return conn, nil
	}
	conn.close()
	if id.certificate != nil && fault.From(err).Reason == results.ReasonAuth { // it may have expired while the server was slow
		err = cmp.Or(checkValidity(id.certificate, time.Now()), err)
	}
	return nil, err
}

// connect opens a TCP connection from this host, or from the jump host.
func (l hopLogin) connect(ctx context.Context) (net.Conn, error) {
	if l.via == nil {
		return new(net.Dialer).DialContext(ctx, "tcp", l.endpoint.String())
	}
	forwarded, err := l.via.client.DialContext(ctx, "tcp", l.endpoint.String())
	if err != nil {
		return nil, err
	}
	return closableAtOnce(forwarded), nil
}

// connectFault classifies a connection that could not be made, by this host or by a jump host.
func connectFault(ctx context.Context, err error, peer string) error {
	refusal, viaJump := errors.AsType[*ssh.OpenChannelError](err)
	if !viaJump {
		return fault.Network(ctx, err, phaseConnect, peer)
	}
	if refusal.Reason == ssh.Prohibited {
		message := "the jump host does not let this key forward to " + peer + "; allow it with port-forwarding and permitopen"
		return fault.Unknown(results.ReasonProber, phaseJump, message)
	}
	cause := strings.ToLower(refusal.Message)
	reason := results.ReasonUnreachable
	switch {
	case strings.Contains(cause, "refused"):
		reason = results.ReasonRefused
	case strings.Contains(cause, "timed out"):
		reason = results.ReasonTimeout
	case strings.Contains(cause, "name"):
		reason = results.ReasonResolve
	}
	return fault.Fail(reason, phaseConnect, fmt.Sprintf("the jump host cannot connect to %s: %s", peer, refusal.Message))
}
