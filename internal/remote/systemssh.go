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

// systemSSH runs commands through the OpenSSH client on this host. It is for sites that allow only Kerberos or a second factor.
type systemSSH struct {
	login    *config.Login
	startups *startups
	node     Node
	// afresh keeps ssh from using a connection that it shares with others.
	afresh bool
}

// sshWarning matches the three lines with which OpenSSH 10.1 and later warn of a key exchange that is not post-quantum.
var sshWarning = regexp.MustCompile(`(?m)^\*\* (WARNING: connection is not using|This session may be|The server may need) .*\n?`)

func (systemSSH) close() {}

func (s systemSSH) run(ctx context.Context, command command) (exit, error) {
	const exitSSHFailed = 255
	if s.login.ControlSocket == "" {
		ended, err := s.startups.paceSystemSSH(ctx)
		if err != nil {
			return exit{}, errors.Join(err, errNotStarted)
		}
		defer ended()
	}
	command.output.noise = sshWarning
	args := s.args(timeLeft(ctx))
	end, err := runProgram(ctx, command, s.killPolicy(), "ssh", args...)
	switch {
	case command.output.isComplete():
		return end, err
	case errors.Is(err, context.DeadlineExceeded): // there is no telling how far it got
		message := "ssh to " + s.node.String() + " gave no answer in time" + saying(command.output)
		return end, fault.Fail(results.ReasonTimeout, phaseSession, message)
	case end.code == exitSSHFailed:
		return end, s.explain(command.output.tail())
	}
	return end, err
}

// killPolicy spares only an ssh that may be the master connection for other requests.
// Any other ssh would keep its login for as long as the session hangs, even after we have gone.
func (s systemSSH) killPolicy() killPolicy {
	setsMaster := func(option string) bool { return strings.HasPrefix(strings.ToLower(option), "controlmaster") }
	if !s.afresh && slices.ContainsFunc(s.login.SSHOptions, setsMaster) {
		return killLater
	}
	return killAtOnce
}

// args puts the options that must hold before the site's own, and our defaults after them.
// ssh keeps the first value that it is given for each option.
func (s systemSSH) args(timeout time.Duration) []string {
	login := s.login
	endpoint := s.node.endpoint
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
		// If the socket is dead, ssh would fall back to a login that is bound to be refused. The ProxyCommand stops that.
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
	option("ControlMaster=no", "ConnectTimeout="+strconv.Itoa(connectSeconds(timeout)), "ServerAliveInterval=15")
	option("LogLevel=INFO") // below INFO, ssh does not say that the server hung up
	return append(args, "--", login.Host)
}

// connectSeconds has ssh give up on a silent address before we do, so that it is not taken for a login that hung.
func connectSeconds(timeout time.Duration) int {
	const longest = 30
	if timeout == 0 {
		return longest
	}
	return min(max(int(timeout.Seconds()*0.9), 1), longest)
}

// sshErrors classify what ssh prints about its own failures, and about a jump host's. The first match counts.
// Only in the session phase could a command have run.
var sshErrors = []struct {
	pattern *regexp.Regexp
	fault   *fault.Error
	// isDropped means that the server hung up on a login.
	isDropped bool
}{
	{
		// It is as likely that our ticket has expired as that the site is at fault.
		pattern: regexp.MustCompile(`Permission denied \(|Too many authentication failures`),
		fault:   fault.Unknown(results.ReasonAuth, phaseAuth, ""),
	},
	{
		pattern: regexp.MustCompile(`No \S+ host key is known`),
		fault:   fault.Unknown(results.ReasonHostKey, phaseHandshake, ""),
	},
	{
		pattern: regexp.MustCompile(`Host key verification failed`),
		fault:   fault.Fail(results.ReasonHostKey, phaseHandshake, ""),
	},
	{
		pattern: regexp.MustCompile(`Could not resolve hostname`),
		fault:   fault.Fail(results.ReasonResolve, phaseConnect, ""),
	},
	{
		pattern: regexp.MustCompile(`(connect to host|open failed: connect failed:) .*refused`),
		fault:   fault.Fail(results.ReasonRefused, phaseConnect, ""),
	},
	{
		pattern: regexp.MustCompile(`(connect to host|open failed: connect failed:) .*timed out|during banner exchange`),
		fault:   fault.Fail(results.ReasonTimeout, phaseConnect, ""),
	},
	{
		pattern: regexp.MustCompile(`(connect to host|open failed: connect failed:) .*No route`),
		fault:   fault.Fail(results.ReasonUnreachable, phaseConnect, ""),
	},
	{
		// ServerAliveInterval ends a login or a session that hangs, before a long timeout of ours would.
		pattern: regexp.MustCompile(`Connection to \S+ port \d+ timed out|Timeout, server \S+ not responding`),
		fault:   fault.Fail(results.ReasonTimeout, phaseSession, ""),
	},
	{
		// This leaves out "closed by UNKNOWN". That is a ProxyCommand, which may have failed on this host.
		pattern:   regexp.MustCompile(`Connection (closed|reset) by [\da-f.:]+ port`),
		fault:     fault.Fail(results.ReasonRefused, phaseSession, ""),
		isDropped: true,
	},
	{
		pattern: regexp.MustCompile(`Connection to \S+ closed by remote host`),
		fault:   fault.Fail(results.ReasonRefused, phaseSession, ""),
	},
	{
		pattern: regexp.MustCompile(`channel \d+: open failed: connect failed: open failed|exec request failed`),
		fault:   fault.Fail(results.ReasonRefused, phaseSession, ""),
	},
}

// explain classifies a failure of ssh itself by what it printed.
func (s systemSSH) explain(printed string) error {
	if socket := s.login.ControlSocket; socket != "" {
		message := "the control socket " + socket + " is not live; log in again with ssh -M -S"
		failure := fault.Unknown(results.ReasonProber, phaseConnect, message)
		if strings.Contains(printed, "UNKNOWN port 65535") { // only our ProxyCommand ran
			return errors.Join(failure, errNotStarted)
		}
		return failure
	}
	if lapse := accountLapse(s.node.String(), phaseAuth, printed); lapse != nil {
		return lapse
	}
	message := "ssh to " + s.node.String() + " failed: " + plaintext.Quote(printed)
	for _, known := range sshErrors {
		if !known.pattern.MatchString(printed) {
			continue
		}
		failure := &fault.Error{Finding: known.fault.Finding}
		failure.Message = message
		if known.isDropped {
			failure.Message += "; " + whyDropped + ", or it refuses the account (RefuseConnection, PAM)"
			return errors.Join(failure, errDropped)
		}
		if failure.Phase == phaseSession {
			return failure
		}
		return errors.Join(failure, errNotStarted)
	}
	return fault.Unknown(results.ReasonProber, phaseSession, message)
}
