package remote

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"hpcanary/config"
	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

const (
	phaseJump      = "jump"
	phaseConnect   = "connect"
	phaseHandshake = "handshake"
	phaseAuth      = "auth"
	phaseSession   = "session"
)

// Access is a cluster's credentials, loaded and ready.
type Access struct {
	login *config.Login
	// hops are the jump hosts and then the login node.
	hops []*hop
}

type hop struct {
	config.SSHHost
	identity   *reloading[identity]
	knownHosts *reloading[*knownHosts]
	// adjust, if set, may change each handshake before it starts.
	adjust func(*handshake)
}

// LoadAccess reads the files that the login names, and records what is wrong
// with them in its section. A nil login gives a nil Access.
func LoadAccess(login *config.Login) *Access {
	if login == nil {
		return nil
	}
	access := &Access{login: login}
	if login.SystemSSH {
		if _, err := exec.LookPath("ssh"); err != nil {
			login.Section.Reject("system_ssh", "there is no ssh on PATH; install the OpenSSH client")
		}
		return access
	}
	for _, host := range append(slices.Clip(login.Jumps), login.SSHHost) {
		hop := &hop{SSHHost: host, identity: watchIdentity(host), knownHosts: watchKnownHosts(host)}
		_, _, identityErr := hop.identity.get()
		known, _, knownErr := hop.knownHosts.get()
		for _, err := range []error{identityErr, knownErr} {
			if problem, ok := errors.AsType[keyError](err); ok {
				host.Section.Reject(problem.key, problem.message)
			}
		}
		if known != nil && len(known.damaged) > 0 {
			host.Section.Warn("known_hosts", known.damaged[0].String()+" cannot be read, and is skipped; mend or remove it")
		}
		access.hops = append(access.hops, hop)
	}
	return access
}

// PublicKey returns the key that logs in to the login nodes, as authorized_keys has it.
func (a *Access) PublicKey() (string, bool) {
	if len(a.hops) == 0 {
		return "", false
	}
	id, _, err := a.hops[len(a.hops)-1].identity.get()
	if err != nil || id.public == nil {
		return "", false
	}
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(id.public))), true
}

// Certificate is an ssh certificate that has an end. Warning is set if that is near.
type Certificate struct {
	Host, Warning string
	Until         time.Time
}

// Certificates lists those that are in files; an ssh-agent's show only in a login.
func (a *Access) Certificates(now time.Time) (found []Certificate) {
	for _, hop := range a.hops {
		if id, _, err := hop.identity.get(); err == nil && id.certificate != nil {
			if _, until, ends := lifetime(id.certificate); ends {
				found = append(found, Certificate{Host: hop.Host, Until: until, Warning: expiryWarning(id.certificate, now)})
			}
		}
	}
	return found
}

// stamp changes when the credentials do, which is a reason to try a refused login again.
func (a *Access) stamp() string {
	hash := sha256.New()
	if login := a.login; login.SystemSSH {
		fmt.Fprintln(hash, login.User, login.Endpoint, login.SSHOptions, stampFiles(login.Key), stampFiles(login.KnownHosts...))
	}
	for _, hop := range a.hops {
		_, identityStamp, _ := hop.identity.get()
		_, hostsStamp, _ := hop.knownHosts.get()
		fmt.Fprintln(hash, hop.User, hop.Endpoint, hop.HostKeyAlias, identityStamp, hostsStamp)
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

// sshConnection is a login, by way of any jump hosts.
type sshConnection struct {
	client *ssh.Client
	// socket is the outermost connection. Only closing it is sure to unblock the others.
	socket net.Conn
	// warning is set if a certificate that was used will soon expire.
	warning string
}

func (c *sshConnection) close() {
	if c.socket != nil {
		_ = c.socket.Close()
	}
}

// dial logs in to the node. Its caller holds the node's turn at the gate; those of the jump hosts are taken here.
func (a *Access) dial(ctx context.Context, gate *gate, node Node, watch *units.Stopwatch) (_ *sshConnection, err error) {
	conn := &sshConnection{}
	defer func() {
		if err != nil {
			conn.close()
		}
	}()
	jumps := a.hops[:len(a.hops)-1]
	last := a.hops[len(a.hops)-1]
	for _, jump := range jumps {
		watch.Begin(phaseJump)
		peer := "the jump host " + jump.Short(address.SSHPort)
		err := gate.pass(ctx, attempt{door: peer, complete: true, watch: watch}, func() error {
			return conn.extend(ctx, jump, jump.Endpoint, peer, new(units.Stopwatch))
		})
		if err != nil {
			failure := fault.From(err)
			failure.Phase = phaseJump
			return nil, failure
		}
	}
	return conn, conn.extend(ctx, last, node.endpoint, node.String(), watch)
}

// extend logs in to one more host, through the connection so far.
func (c *sshConnection) extend(ctx context.Context, hop *hop, endpoint address.Endpoint, peer string, watch *units.Stopwatch) error {
	keysOpen, closeKeys := context.WithCancel(ctx)
	defer closeKeys()
	id, _, identityErr := hop.identity.get()
	known, _, knownErr := hop.knownHosts.get()
	if err := errors.Join(identityErr, knownErr); err != nil {
		return err
	}
	signers, err := id.signers(keysOpen)
	if err != nil {
		return err
	}
	watch.Begin(phaseConnect)
	var stream net.Conn
	if c.client == nil {
		stream, err = new(net.Dialer).DialContext(ctx, "tcp", endpoint.String())
		c.socket = stream
	} else {
		stream, err = c.client.DialContext(ctx, "tcp", endpoint.String())
	}
	if err != nil {
		return connectFault(ctx, err, peer)
	}
	defer context.AfterFunc(ctx, c.close)()
	watch.Begin(phaseHandshake)
	trust := known.trustFor(hop.SSHHost, endpoint)
	shake := &handshake{
		user: hop.User, peer: peer, algorithms: offeredAlgorithms(hop.LegacyAlgorithms), trust: trust, signers: signers,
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

// connectFault also reads a jump host's account of a connection that it could not make.
func connectFault(ctx context.Context, err error, peer string) error {
	refusal, viaJump := errors.AsType[*ssh.OpenChannelError](err)
	if !viaJump {
		return fault.Network(ctx, err, phaseConnect, peer)
	}
	message := fmt.Sprintf("the jump host cannot connect to %s: %s", peer, refusal.Message)
	switch said := strings.ToLower(refusal.Message); {
	case refusal.Reason == ssh.Prohibited:
		return fault.Unknown(results.ReasonProber, phaseJump, "the jump host does not let this key forward to "+peer+"; allow it with port-forwarding and permitopen")
	case strings.Contains(said, "refused"):
		return fault.Fail(results.ReasonRefused, phaseConnect, message)
	case strings.Contains(said, "timed out"):
		return fault.Fail(results.ReasonTimeout, phaseConnect, message)
	case strings.Contains(said, "name"):
		return fault.Fail(results.ReasonResolve, phaseConnect, message)
	}
	return fault.Fail(results.ReasonUnreachable, phaseConnect, message)
}

// IsLoginPhase reports whether a finding with that phase is about getting a session on a login node.
func IsLoginPhase(phase string) bool { return StopsLogin(phase) || phase == phaseSession }

// StopsLogin reports whether a failure in that phase came before any file was touched on the user's behalf.
func StopsLogin(phase string) bool {
	return slices.Contains([]string{phaseJump, phaseConnect, phaseHandshake, phaseAuth}, phase)
}
