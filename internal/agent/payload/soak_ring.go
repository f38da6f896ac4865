package payload

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// ringNode is a soak's network workload. It sends fresh data to the next node, which sends it back.
// A failure is blamed on the link, since either end may be at fault.
type ringNode struct {
	tcpNode
	clock    *process.Clock
	pace     time.Duration
	listener net.Listener
	onBreak  func(link results.Result)
}

func (s *soakRun) newRingNode() *ringNode {
	return &ringNode{
		tcpNode: tcpNode{Fabric: *s.Exchange, peer: peer{Place: s.place}, limit: s.limit},
		clock:   s.clock,
		pace:    s.Pace(),
		onBreak: s.recordBrokenLink,
	}
}

func (n *ringNode) run(ctx context.Context, passed func()) (err error) {
	uncancelled := context.WithoutCancel(ctx)
	n.callers = []chan net.Conn{make(chan net.Conn, 1)}
	n.listener, err = n.listen(uncancelled)
	if err != nil {
		return err
	}
	go n.accept(n.listener)
	go n.echo()

	nextIndex := (n.Index + 1) % n.Nodes
	next, hasStarted := n.awaitNeighbour(uncancelled, nextIndex, func(peerStatus) bool { return true })
	if !hasStarted {
		return fault.Unknown(results.ReasonUntested, phaseConnect, "its neighbour had not started after "+units.FormatDuration(n.limit))
	}
	phase, err := n.exchange(ctx, next, passed)
	if err != nil {
		latest, _ := n.readStatus(nextIndex)
		if !isExplainedBy(latest, err) {
			n.onBreak(n.brokenLink(next.Node, phase, err))
		}
		passed() // this node is not to blame, so its other workloads go on
	}
	return nil
}

// awaitNeighbour waits for another node's status, for the time limit of a step.
func (n *ringNode) awaitNeighbour(ctx context.Context, index int, isReady func(peerStatus) bool) (peerStatus, bool) {
	ctx, cancel := process.WithRunTime(ctx, n.limit)
	defer cancel()
	return n.await(ctx, time.Now().Add(MaxSoak), index, isReady)
}

// echo sends back all that the previous node sends. That node calls again if its first call was cut by a suspension.
func (n *ringNode) echo() {
	for conn := range n.callers[0] {
		_ = conn.SetDeadline(time.Time{})
		_, _ = io.Copy(conn, conn) // the caller reports what goes wrong
	}
}

// isExplainedBy reports whether the neighbour's status accounts for the error: it has failed and reports that itself,
// or it has finished and hung up. A neighbour that has finished still answers, so its silence is the link's fault.
func isExplainedBy(neighbour peerStatus, err error) bool {
	if reasonOf(err) == results.ReasonCorrupt {
		return false
	}
	hungUp := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET)
	return neighbour.Failed || (neighbour.Done && hungUp)
}

func (n *ringNode) brokenLink(neighbour, phase string, err error) results.Result {
	failure := fault.From(err)
	if failure.Reason != results.ReasonCorrupt {
		failure = fault.Network(context.Background(), err, phase, neighbour)
		if failure.Status == results.Fail {
			failure.Reason = results.ReasonUnreachable
		}
	}
	ran, _ := n.clock.Read()
	elapsed := units.FormatWholeSeconds(ran)
	failure.Message = fmt.Sprintf("over TCP from %s, %s, after %s", n.Node, failure.Message, elapsed)
	return asLink(results.Result{Finding: failure.Finding}, n.Node, neighbour, TCP)
}

// exchange makes at least one round trip, and goes on until ctx ends. An error comes with its phase.
func (n *ringNode) exchange(ctx context.Context, next peerStatus, passed func()) (phase string, err error) {
	_, suspendedBefore := n.clock.Read()
	conn, err := n.connect(context.WithoutCancel(ctx), next, 0)
	_, suspended := n.clock.Read()
	if err != nil && suspended > suspendedBefore {
		conn, err = n.connect(context.WithoutCancel(ctx), next, 0)
	}
	if err != nil {
		return phaseConnect, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Time{})
	echoed := make([]byte, n.Bytes)
	for trip := 0; ; trip++ {
		data := dataFor(fmt.Sprint(n.Token, n.Index, trip), n.Bytes)
		if err := n.roundTrip(conn, data, echoed); err != nil {
			return phaseTransfer, err
		}
		if !bytes.Equal(data, echoed) {
			return phaseTransfer, fault.Fail(results.ReasonCorrupt, phaseTransfer, "other data came back from "+next.Node+" than was sent")
		}
		passed()
		if !process.Pause(ctx, n.pace) {
			return "", nil
		}
	}
}

// roundTrip sends the data, and fills echoed with what comes back within the time limit.
func (n *ringNode) roundTrip(conn net.Conn, data, echoed []byte) error {
	step, cancel := process.WithRunTime(context.Background(), n.limit)
	defer cancel()
	stopWatching := context.AfterFunc(step, func() { _ = conn.SetDeadline(time.Now()) })
	defer stopWatching()
	go conn.Write(data) //nolint:errcheck // the read fails too
	_, err := io.ReadFull(conn, echoed)
	return err
}

// finish closes the port. A healthy node first goes on answering until the previous node is done, since that may have started later.
func (n *ringNode) finish(ctx context.Context, isHealthy bool) {
	n.status.Failed = !isHealthy
	n.announceDone()
	if isHealthy {
		previous := (n.Index + n.Nodes - 1) % n.Nodes
		n.awaitNeighbour(ctx, previous, func(other peerStatus) bool { return other.Done })
	}
	if n.listener != nil {
		_ = n.listener.Close()
	}
}
