package payload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/net/netutil"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// tcpNode is this node's side of a fabric test over TCP. It goes through the rounds at its own pace, and meets each
// partner when both are free. A partner that is missing or late gives no result, so that it never counts against this node.
type tcpNode struct {
	Fabric
	peer
	limit   time.Duration
	started time.Time
	// local is the address to use, if one was chosen.
	local netip.Addr
	// callers holds, for each round, the connection of a caller that is waiting for its turn.
	callers []chan net.Conn
}

func (n *tcpNode) run(ctx context.Context) (links []results.Result, err error) {
	n.started = time.Now()
	rounds := n.rounds(n.Nodes)
	for range rounds {
		n.callers = append(n.callers, make(chan net.Conn, 1))
	}
	listener, err := n.listen(ctx)
	if err != nil {
		n.announceDone()
		return nil, err
	}
	defer listener.Close()
	defer n.announceDone() // before the port closes, so that a late caller can tell why it is closed
	go n.accept(listener)
	for round, pairs := range rounds {
		for _, pair := range pairs {
			caller, callee := pair[0], pair[1]
			switch n.Index {
			case callee:
				n.serve(ctx, round, caller)
			case caller:
				link, hasResult := n.call(ctx, round, callee)
				if hasResult {
					links = append(links, link)
				}
			}
		}
	}
	return links, nil
}

// listen opens a port, and tells the other nodes where it is.
func (n *tcpNode) listen(ctx context.Context) (listener net.Listener, err error) {
	n.local, err = n.chosenAddress()
	if err != nil {
		return nil, err
	}
	cannotListen := func(err error) error {
		return fault.Unknown(results.ReasonAgent, phaseConnect, fmt.Sprintf("%s cannot listen: %v", n.Node, err))
	}
	bind := ":0"
	n.status.endpoint = ownEndpoint(n.Node)
	if n.local.IsValid() {
		bind = netip.AddrPortFrom(n.local, 0).String()
		n.status.endpoint = endpoint{Networks: []netip.Prefix{netip.PrefixFrom(n.local, n.local.BitLen())}}
	}
	listener, err = new(net.ListenConfig).Listen(ctx, "tcp", bind)
	if err != nil {
		return nil, cannotListen(err)
	}
	bound, _ := listener.Addr().(*net.TCPAddr)
	n.status.Port = bound.Port
	if err := n.writeStatus(); err != nil {
		_ = listener.Close()
		return nil, cannotListen(err)
	}
	return listener, nil
}

// chosenAddress returns this node's address on the network that the check names, or the zero address if it names none.
func (n *tcpNode) chosenAddress() (netip.Addr, error) {
	if n.Loopback {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), nil
	}
	if n.Interface == "" && !n.Subnet.IsValid() {
		return netip.Addr{}, nil
	}
	devices, err := net.Interfaces()
	if err != nil {
		return netip.Addr{}, fault.Unknown(results.ReasonAgent, phaseConnect, err.Error())
	}
	for _, device := range devices {
		isUp := device.Flags&net.FlagUp != 0
		isWanted := n.Interface == "" || n.Interface == device.Name
		if !isUp || !isWanted {
			continue
		}
		addresses, _ := device.Addrs() // a device that has vanished has none
		for _, address := range addresses {
			prefix, _ := netip.ParsePrefix(address.String())
			ip := prefix.Addr()
			isInSubnet := !n.Subnet.IsValid() || n.Subnet.Contains(ip)
			if ip.IsValid() && !ip.IsLinkLocalUnicast() && isInSubnet {
				return ip, nil
			}
		}
	}
	network := cmp.Or(n.Interface, n.Subnet.String())
	return netip.Addr{}, fault.Fail(results.ReasonUnreachable, phaseConnect, "it has no address that is up on "+network)
}

// accept takes callers until the listener is closed.
func (n *tcpNode) accept(listener net.Listener) {
	const maxCallers = 256 // other programs that connect must not use up the descriptors
	listener = netutil.LimitListener(listener, maxCallers)
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			isQueued := n.queueCaller(conn)
			if !isQueued {
				_ = conn.Close()
			}
		}()
	}
}

// queueCaller echoes the token to a caller that knows it, and keeps the connection for the round that the caller names.
func (n *tcpNode) queueCaller(conn net.Conn) bool {
	_ = conn.SetDeadline(time.Now().Add(startSkew)) // a closed connection fails the read too
	if err := expectToken(conn, n.Token); err != nil {
		return false
	}
	var round [1]byte
	_, err := io.ReadFull(conn, round[:])
	if err != nil || int(round[0]) >= len(n.callers) {
		return false
	}
	_, _ = io.WriteString(conn, n.Token) // the caller reports what goes wrong
	select {
	case n.callers[round[0]] <- conn:
		return true
	default:
		return false
	}
}

// awaitPartner waits for a node to listen, but not so long that the other rounds are lost.
func (n *tcpNode) awaitPartner(ctx context.Context, index int) (peerStatus, bool) {
	partner, hasStarted := n.awaitStart(ctx, n.started.Add(n.limit/3), index)
	return partner, hasStarted && partner.Port != 0
}

// serve answers the round's caller, unless that gives up or the time runs out.
func (n *tcpNode) serve(ctx context.Context, round, caller int) {
	_, mayCall := n.awaitPartner(ctx, caller)
	for mayCall && time.Since(n.started) < n.limit && ctx.Err() == nil {
		select {
		case conn := <-n.callers[round]:
			defer conn.Close()
			_ = conn.SetDeadline(time.Now().Add(n.limit / 2))
			n.answerCaller(conn)
			return
		case <-time.After(longestPoll):
			latest, _ := n.readStatus(caller)
			mayCall = !latest.Done && latest.GivenUp <= round
		}
	}
}

// errPartnerBusy means that a callee which could be reached did not become free in time.
var errPartnerBusy = errors.New("the partner did not become free")

// call measures the link to the callee.
func (n *tcpNode) call(ctx context.Context, round, callee int) (link results.Result, hasResult bool) {
	partner, isListening := n.awaitPartner(ctx, callee)
	if !isListening || time.Since(n.started) > n.limit {
		return link, false
	}
	var watch units.Stopwatch
	err := n.connectAndMeasure(ctx, partner, round, &watch, &link.Values)
	if errors.Is(err, errPartnerBusy) {
		return link, false
	}
	phase := cmp.Or(watch.Current(), phaseConnect)
	link.Phases = watch.Stop()
	link.Seconds = units.Sum(link.Phases)
	if err == nil {
		transport := "TCP"
		if n.Loopback {
			transport = "TCP on loopback"
		}
		link.Finding = linkPassed(link.Values, transport)
		return asLink(link, n.Node, partner.Node, TCP), true
	}

	n.status.GivenUp = round + 1
	n.announce()
	latest, _ := n.readStatus(callee)
	hasClosedItsPort := latest.Done && phase == phaseConnect && !errors.Is(err, os.ErrDeadlineExceeded)
	if ctx.Err() != nil || hasClosedItsPort {
		return link, false
	}
	failure := fault.Network(ctx, err, phase, partner.Node)
	if phase == phaseConnect && failure.Status == results.Fail {
		failure.Reason = results.ReasonUnreachable
	}
	failure.Message = "over TCP from " + n.Node + ", " + failure.Message
	link.Finding = failure.Finding
	return asLink(link, n.Node, partner.Node, TCP), true
}

// connectAndMeasure does not time the wait for the partner to become free.
func (n *tcpNode) connectAndMeasure(
	ctx context.Context, partner peerStatus, round int, watch *units.Stopwatch, values *results.Measures,
) error {
	watch.Begin(phaseConnect)
	conn, err := n.connect(ctx, partner, round)
	watch.Begin("")
	if err != nil {
		return err
	}
	defer conn.Close()
	stopWatching := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stopWatching()

	var isFree [1]byte
	_ = conn.SetDeadline(n.started.Add(n.limit))
	if _, err := io.ReadFull(conn, isFree[:]); err != nil {
		return errPartnerBusy
	}
	_ = conn.SetDeadline(time.Now().Add(n.limit / 2))
	return n.measureLink(conn, watch, values)
}

// connect returns a connection to the first of the partner's addresses that knows the token, or else the error of the first.
func (n *tcpNode) connect(ctx context.Context, partner peerStatus, round int) (net.Conn, error) {
	const mostAddresses = 4
	addresses := partner.addresses()
	if !n.local.IsValid() {
		addresses = n.status.addressesOf(ctx, partner.endpoint)
	}
	addresses = addresses[:min(len(addresses), mostAddresses)]
	var firstErr error
	for _, address := range addresses {
		timeout := min(n.limit/4/time.Duration(len(addresses)), startSkew)
		conn, err := n.greet(ctx, netip.AddrPortFrom(address, uint16(partner.Port)), timeout, round)
		if err == nil {
			return conn, nil
		}
		firstErr = cmp.Or(firstErr, err)
	}
	return nil, cmp.Or(firstErr, errors.New("it is not listening"))
}

// greet dials one address and exchanges the token.
func (n *tcpNode) greet(ctx context.Context, address netip.AddrPort, timeout time.Duration, round int) (net.Conn, error) {
	dialer := net.Dialer{Timeout: timeout}
	if n.local.IsValid() {
		dialer.LocalAddr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(n.local, 0))
	}
	conn, err := dialer.DialContext(ctx, "tcp", address.String())
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Now().Add(startSkew))
	_, err = conn.Write(append([]byte(n.Token), byte(round)))
	if err == nil {
		err = expectToken(conn, n.Token)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}
