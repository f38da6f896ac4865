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

// sshConnection is a login with the built-in client, by way of any jump hosts.
type sshConnection struct {
	// client talks to the last host that has been logged in to.
	client *ssh.Client
	// socket goes to the first host, and carries the connections to all later ones. Only closing it is sure to unblock them.
	socket net.Conn
	// warning is set if a certificate that was used will soon expire.
	warning string
}

func (c *sshConnection) close() {
	if c.socket != nil {
		_ = c.socket.Close()
	}
}

// dial logs in to the node. The caller applies the back-off to the node, and dial applies it to the jump hosts.
func (a *Access) dial(ctx context.Context, backoff *backoff, node Node, watch *units.Stopwatch) (_ *sshConnection, err error) {
	conn := &sshConnection{}
	defer func() {
		if err != nil {
			conn.close()
		}
	}()
	for _, jump := range a.jumpHops() {
		watch.Begin(phaseJump)
		peer := "the jump host " + jump.Short(address.SSHPort)
		err := backoff.do(ctx, attempt{server: peer, opensSession: true, watch: watch}, func() error {
			return conn.extend(ctx, jump, jump.Endpoint, peer, new(units.Stopwatch))
		})
		if err != nil {
			failure := fault.From(err)
			failure.Phase = phaseJump
			return nil, failure
		}
	}
	return conn, conn.extend(ctx, a.loginHop(), node.endpoint, node.String(), watch)
}

// extend logs in to one more host, through the connection so far. Peer is that host's name in messages.
func (c *sshConnection) extend(ctx context.Context, hop *hop, endpoint address.Endpoint, peer string, watch *units.Stopwatch) error {
	id, known, err := hop.load()
	if err != nil {
		return err
	}
	signersCtx, releaseSigners := context.WithCancel(ctx)
	defer releaseSigners()
	signers, err := id.signers(signersCtx)
	if err != nil {
		return err
	}

	watch.Begin(phaseConnect)
	stream, err := c.connect(ctx, endpoint)
	if err != nil {
		return connectFault(ctx, err, peer)
	}
	stopWatching := context.AfterFunc(ctx, c.close)
	defer stopWatching()

	watch.Begin(phaseHandshake)
	trust := known.trustFor(hop.SSHHost, endpoint)
	shake := &handshake{
		user:       hop.User,
		peer:       peer,
		algorithms: offeredAlgorithms(hop.LegacyAlgorithms),
		trust:      trust,
		signers:    signers,
		verify:     func(key ssh.PublicKey) error { return trust.verify(key, peer) },
		onVerified: func() { watch.Begin(phaseAuth) },
		onLogin:    func(key ssh.PublicKey) { c.warning = cmp.Or(c.warning, expiryWarning(key, time.Now())) },
	}
	if hop.adjust != nil {
		hop.adjust(shake)
	}
	c.client, err = shake.run(ctx, stream)
	return err
}

// connect opens a TCP connection from this host or, once there is a login, from the last jump host.
func (c *sshConnection) connect(ctx context.Context, endpoint address.Endpoint) (net.Conn, error) {
	if c.client != nil {
		return c.client.DialContext(ctx, "tcp", endpoint.String())
	}
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", endpoint.String())
	c.socket = socket
	return socket, err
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
