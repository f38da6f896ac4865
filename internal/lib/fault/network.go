package fault

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"

	"hpcanary/results"
)

// shortages are the errors of a host that has run out of descriptors or memory.
var shortages = []error{syscall.EMFILE, syscall.ENFILE, syscall.ENOBUFS, syscall.ENOMEM}

// Network classifies an error of a connection to peer. It looks at ctx before err,
// because a socket that we close at the deadline gives the same error as a dropped connection.
func Network(ctx context.Context, err error, phase, peer string) *Error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return Unknown(results.ReasonUntested, phase, "stopped before "+peer+" answered")
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return Lookup(lookup, lookup.Name)
	}
	netErr, isNetErr := errors.AsType[net.Error](err)
	timedOut := ctx.Err() != nil || (isNetErr && netErr.Timeout())
	switch {
	case timedOut:
		return Fail(results.ReasonTimeout, phase, peer+" gave no answer in time")
	case errors.Is(err, syscall.ECONNREFUSED):
		return Fail(results.ReasonRefused, phase, peer+" refused the connection")
	case isOneOf(err, shortages...), isOneOf(err, syscall.EPERM, syscall.EADDRNOTAVAIL, syscall.EAFNOSUPPORT):
		return Unknown(results.ReasonProber, phase, fmt.Sprintf("this host cannot connect to %s: %v", peer, rootCause(err)))
	case errors.Is(err, syscall.ENETUNREACH) && lacksRoute(ctx, err):
		return Unknown(results.ReasonProber, phase, "this host has no route to "+peer)
	case isOneOf(err, syscall.EHOSTUNREACH, syscall.ENETUNREACH, syscall.EHOSTDOWN, syscall.EACCES):
		return Fail(results.ReasonUnreachable, phase, fmt.Sprintf("%s is unreachable: %v", peer, rootCause(err)))
	case isOneOf(err, io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.EPIPE):
		return Fail(results.ReasonRefused, phase, peer+" closed the connection")
	}
	return Fail(results.ReasonProtocol, phase, fmt.Sprintf("%s: %v", peer, err))
}

// Lookup is the fault of a name that did not resolve.
func Lookup(err error, name string) *Error {
	cause := err.Error()
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		cause = lookup.Err
	}
	// Go's resolver keeps only the text of the error underneath.
	isShortage := slices.ContainsFunc(shortages, func(shortage error) bool { return strings.HasSuffix(cause, shortage.Error()) })
	if isShortage {
		return Unknown(results.ReasonProber, "resolve", fmt.Sprintf("this host cannot look %s up: %s", name, cause))
	}
	return Fail(results.ReasonResolve, "resolve", fmt.Sprintf("%s does not resolve: %s", name, cause))
}

func isOneOf(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

func rootCause(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return err
}

// lacksRoute reports whether a "network unreachable" came from our own routing table, and not from a router.
// Connecting a UDP socket consults the table and sends nothing.
func lacksRoute(ctx context.Context, err error) bool {
	failed, ok := errors.AsType[*net.OpError](err)
	if !ok || failed.Addr == nil {
		return false
	}
	conn, err := new(net.Dialer).DialContext(ctx, "udp", failed.Addr.String())
	if err == nil {
		_ = conn.Close()
	}
	return err != nil
}
