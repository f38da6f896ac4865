package payload

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"syscall"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// ringNode sends fresh data to the next node, which sends it back. What goes wrong is the link's, since either end may be at fault.
type ringNode struct {
	tcpNode
	pace     time.Duration
	listener net.Listener
	onBreak  func(link results.Result)
}

func (n *ringNode) run(ctx context.Context, done func()) (err error) {
	n.callers = []chan net.Conn{make(chan net.Conn, 1)}
	n.listener, err = n.listen(context.WithoutCancel(ctx))
	if err != nil {
		return err
	}
	go n.accept(n.listener)
	go func() {
		conn := <-n.callers[0]
		_ = conn.SetDeadline(time.Time{})
		_, _ = io.Copy(conn, conn) // the caller reports what goes wrong
	}()
	next := (n.Index + 1) % n.Nodes
	other, present := n.await(context.WithoutCancel(ctx), n.started.Add(n.limit), next, func(card) bool { return true })
	if !present {
		return fault.Unknown(results.ReasonUntested, "connect", "its neighbour had not started after "+units.FormatDuration(n.limit))
	}
	phase, err := n.exchange(ctx, other, done)
	if latest, _ := n.glance(next); err != nil && !explains(latest, err) {
		failure := fault.From(err)
		if failure.Reason != results.ReasonCorrupt {
			failure = fault.Network(context.Background(), err, phase, other.Node)
			if failure.Status == results.Fail {
				failure.Reason = results.ReasonUnreachable
			}
		}
		failure.Message = fmt.Sprintf("over TCP from %s, %s, after %s", n.Node, failure.Message, units.FormatWholeSeconds(time.Since(n.started)))
		n.onBreak(asLink(results.Result{Finding: failure.Finding}, n.Node, other.Node, TCP))
	}
	if err != nil { // the node's own parts go on
		done()
	}
	return nil
}

// explains holds if the neighbour failed and has said why, or hung up at its end. One that has finished
// still answers, so silence from it is the link's fault.
func explains(neighbour card, err error) bool {
	hungUp := slices.ContainsFunc([]error{io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET}, func(kind error) bool { return errors.Is(err, kind) })
	return fault.From(err).Reason != results.ReasonCorrupt && (neighbour.Failed || (neighbour.Done && hungUp))
}

func (n *ringNode) exchange(ctx context.Context, other card, done func()) (phase string, err error) {
	conn, err := n.connect(context.WithoutCancel(ctx), other, 0)
	if err != nil {
		return "connect", err
	}
	defer conn.Close()
	echo := make([]byte, n.Bytes)
	for turn := 0; turn == 0 || process.Pause(ctx, n.pace); turn++ {
		data := dataFor(fmt.Sprint(n.Token, n.Index, turn), n.Bytes)
		_ = conn.SetDeadline(time.Now().Add(n.limit))
		go conn.Write(data) //nolint:errcheck // the read fails too
		if _, err := io.ReadFull(conn, echo); err != nil {
			return "transfer", err
		}
		if !bytes.Equal(data, echo) {
			return "transfer", fault.Fail(results.ReasonCorrupt, "transfer", "other data came back from "+other.Node+" than was sent")
		}
		done()
	}
	return "", nil
}

// finish goes on answering the node before it, which may have started later, unless this one has failed.
func (n *ringNode) finish(ctx context.Context, isSound bool) {
	n.own.Done, n.own.Failed = true, !isSound
	n.announce()
	if isSound {
		n.await(ctx, time.Now().Add(n.limit), (n.Index+n.Nodes-1)%n.Nodes, func(before card) bool { return before.Done })
	}
	if n.listener != nil {
		_ = n.listener.Close()
	}
}
