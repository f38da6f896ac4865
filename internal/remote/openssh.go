package remote

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/ssh/knownhosts"

	"hpcanary/config"
	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

// systemSSH is for sites that allow only Kerberos or a second factor.
type systemSSH struct {
	login *config.Login
	node  Node
	// afresh keeps ssh off any connection that it shares.
	afresh bool
}

func (systemSSH) close() {}

func (s systemSSH) run(ctx context.Context, command command) (exit, error) {
	const sshFailed = 255
	end, err := runProgram(ctx, command, s.parting(), "ssh", s.args(timeLeft(ctx))...)
	switch {
	case command.output.satisfied():
	case errors.Is(err, context.DeadlineExceeded): // there is no telling how far it got
		err = fault.Fail(results.ReasonTimeout, phaseSession, "ssh to "+s.node.String()+" gave no answer in time"+saying(command.output))
	case end.code == sshFailed:
		err = s.explain(command.output.said())
	}
	return end, err
}

// parting spares only an ssh that may carry other requests. Any other would keep its login for as long as the session hangs, even after we have gone.
func (s systemSSH) parting() parting {
	setsMaster := func(option string) bool { return strings.HasPrefix(strings.ToLower(option), "controlmaster") }
	if !s.afresh && slices.ContainsFunc(s.login.SSHOptions, setsMaster) {
		return mayLinger
	}
	return killAtOnce
}

// args start with the options that must hold, since ssh keeps the first value that it is given for each.
func (s systemSSH) args(patience time.Duration) []string {
	login, endpoint := s.login, s.node.endpoint
	args := []string{"-T", "-a", "-x"}
	option := func(options ...string) {
		for _, text := range options {
			args = append(args, "-o", text)
		}
	}
	option("BatchMode=yes", "StrictHostKeyChecking=yes", "UpdateHostKeys=no", "ClearAllForwardings=yes", "RemoteCommand=none")
	if s.afresh {
		option("ControlPath=none")
	}
	if login.ControlSocket != "" {
		// Without the socket, ssh would fall back to a login that is bound to be refused.
		option("ControlPath="+strconv.Quote(login.ControlSocket), "ProxyCommand=false")
	}
	if login.Key != "" {
		option("IdentityFile="+strconv.Quote(login.Key), "IdentitiesOnly=yes")
	}
	if login.KnownHosts != nil {
		option(`UserKnownHostsFile="` + strings.Join(login.KnownHosts, `" "`) + `"`)
	}
	if !login.UserIsDefault {
		option("User=" + login.User)
	}
	if endpoint.Port != address.SSHPort {
		option("Port=" + strconv.Itoa(endpoint.Port))
	}
	if endpoint.Host != login.Host {
		option("HostName=" + endpoint.Host)
	}
	option(login.SSHOptions...)
	if endpoint.Host != login.Host { // ssh adds no port to an alias
		option("HostKeyAlias=" + knownhosts.Normalize(login.String()))
	}
	// Below INFO, ssh does not say that the server hung up.
	option("ControlMaster=no", "ConnectTimeout="+strconv.Itoa(connectSeconds(patience)), "ServerAliveInterval=15", "LogLevel=INFO")
	return append(args, "--", login.Host)
}

// connectSeconds has ssh give up on a silent address before we do, so that it is not taken for a login that hung.
func connectSeconds(patience time.Duration) int {
	const longest = 30
	if patience == 0 {
		return longest
	}
	return min(max(int(patience.Seconds()*0.9), 1), longest)
}

// sshComplaints are ssh's words for its own failures, and for a jump host's. Only in the phase session could a command have run.
var sshComplaints = []struct {
	pattern *regexp.Regexp
	finding results.Finding
}{
	// It is as likely that our ticket has expired as that the site is at fault.
	{regexp.MustCompile(`Permission denied \(|Too many authentication failures`), results.Finding{Status: results.Unknown, Reason: results.ReasonAuth, Phase: phaseAuth}},
	{regexp.MustCompile(`No \S+ host key is known`), results.Finding{Status: results.Unknown, Reason: results.ReasonHostKey, Phase: phaseHandshake}},
	{regexp.MustCompile(`Host key verification failed`), results.Finding{Status: results.Fail, Reason: results.ReasonHostKey, Phase: phaseHandshake}},
	{regexp.MustCompile(`Could not resolve hostname`), results.Finding{Status: results.Fail, Reason: results.ReasonResolve, Phase: phaseConnect}},
	{regexp.MustCompile(`(connect to host|open failed: connect failed:) .*refused`), results.Finding{Status: results.Fail, Reason: results.ReasonRefused, Phase: phaseConnect}},
	{regexp.MustCompile(`(connect to host|open failed: connect failed:) .*timed out|during banner exchange`), results.Finding{Status: results.Fail, Reason: results.ReasonTimeout, Phase: phaseConnect}},
	{regexp.MustCompile(`(connect to host|open failed: connect failed:) .*No route`), results.Finding{Status: results.Fail, Reason: results.ReasonUnreachable, Phase: phaseConnect}},
	// ServerAliveInterval ends a login that hangs, and a session, before a long timeout of ours would.
	{regexp.MustCompile(`Connection to \S+ port \d+ timed out|Timeout, server \S+ not responding`), results.Finding{Status: results.Fail, Reason: results.ReasonTimeout, Phase: phaseSession}},
	// The peer of a ProxyCommand is UNKNOWN, and may be a program that failed on this host.
	{regexp.MustCompile(`Connection (closed|reset) by [\da-f.:]+ port|Connection to \S+ closed by remote host`), results.Finding{Status: results.Fail, Reason: results.ReasonRefused, Phase: phaseSession}},
}

func (s systemSSH) explain(said string) error {
	if socket := s.login.ControlSocket; socket != "" {
		failure := fault.Unknown(results.ReasonProber, phaseConnect, "the control socket "+socket+" is not live; log in again with ssh -M -S")
		if strings.Contains(said, "UNKNOWN port 65535") { // the stand-in for a fresh login is all that ran
			return errors.Join(failure, errNotStarted)
		}
		return failure
	}
	message := "ssh to " + s.node.String() + " failed: " + plaintext.Quote(said)
	for _, complaint := range sshComplaints {
		if !complaint.pattern.MatchString(said) {
			continue
		}
		failure := &fault.Error{Finding: complaint.finding}
		failure.Message = message
		if failure.Phase == phaseSession {
			return failure
		}
		return errors.Join(failure, errNotStarted)
	}
	return fault.Unknown(results.ReasonProber, phaseSession, message)
}
