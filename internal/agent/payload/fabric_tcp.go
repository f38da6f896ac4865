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
	"slices"
	"strconv"
	"time"

	"golang.org/x/net/netutil"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// tcpNode goes through the rounds at its own pace, and meets each partner when both are free.
// A partner that is missing or late gives no result, so that it never counts against this node.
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

func (n *tcpNode) run(ctx context.Context) (found []results.Result, err error) {
	n.started = time.Now()
	finish := func() {
		n.own.Done = true
		n.announce()
	}
	rounds := n.rounds(n.Nodes)
	for range rounds {
		n.callers = append(n.callers, make(chan net.Conn, 1))
	}
	listener, err := n.listen(ctx)
	if err != nil {
		finish()
		return nil, err
	}
	defer listener.Close()
	defer finish() // before the port closes, so that a late caller can tell why it has
	go n.accept(listener)
	for round, pairs := range rounds {
		for _, pair := range pairs {
			if pair[1] == n.Index {
				n.serve(ctx, round, pair[0])
			} else if pair[0] == n.Index {
				if result, measured := n.call(ctx, round, pair[1]); measured {
					found = append(found, result)
				}
			}
		}
	}
	return found, nil
}

func (n *tcpNode) listen(ctx context.Context) (listener net.Listener, err error) {
	n.local, err = n.chosenAddress()
	if err != nil {
		return nil, err
	}
	hostname, _ := os.Hostname()
	bind := ":0"
	hosts := slices.Compact([]string{n.Node, hostname})
	if n.local.IsValid() {
		bind = netip.AddrPortFrom(n.local, 0).String()
		hosts = []string{n.local.String()}
	}
	listener, err = new(net.ListenConfig).Listen(ctx, "tcp", bind)
	if err == nil {
		bound, _ := listener.Addr().(*net.TCPAddr)
		n.own.Hosts, n.own.Port = hosts, bound.Port
		err = n.post()
		if err != nil {
			_ = listener.Close()
		}
	}
	if err != nil {
		return nil, fault.Unknown(results.ReasonAgent, "connect", fmt.Sprintf("%s cannot listen: %v", n.Node, err))
	}
	return listener, nil
}

func (n *tcpNode) chosenAddress() (netip.Addr, error) {
	if n.Loopback {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), nil
	}
	if n.Interface == "" && !n.Subnet.IsValid() {
		return netip.Addr{}, nil
	}
	devices, err := net.Interfaces()
	if err != nil {
		return netip.Addr{}, fault.Unknown(results.ReasonAgent, "connect", err.Error())
	}
	for _, device := range devices {
		addresses, _ := device.Addrs() // one that has vanished has none
		for _, address := range addresses {
			prefix, _ := netip.ParsePrefix(address.String())
			if ip := prefix.Addr(); device.Flags&net.FlagUp != 0 && ip.IsValid() && !ip.IsLinkLocalUnicast() &&
				(n.Interface == "" || n.Interface == device.Name) && (!n.Subnet.IsValid() || n.Subnet.Contains(ip)) {
				return ip, nil
			}
		}
	}
	return netip.Addr{}, fault.Fail(results.ReasonUnreachable, "connect", "it has no address that is up on "+cmp.Or(n.Interface, n.Subnet.String()))
}

// accept echoes the token to a caller that knows it, and keeps that caller for its round.
func (n *tcpNode) accept(listener net.Listener) {
	const mostCallers = 256 // strangers must not use up the descriptors
	listener = netutil.LimitListener(listener, mostCallers)
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			var round [1]byte
			_ = conn.SetDeadline(time.Now().Add(lateness)) // a closed connection fails the read too
			err := expectToken(conn, n.Token)
			if err == nil {
				_, err = io.ReadFull(conn, round[:])
			}
			if err == nil && int(round[0]) < len(n.callers) {
				_, _ = io.WriteString(conn, n.Token) // the caller reports what goes wrong
				select {
				case n.callers[round[0]] <- conn:
					return
				default:
				}
			}
			_ = conn.Close()
		}()
	}
}

// partner waits for a node to start, but not so long that the other rounds are lost.
func (n *tcpNode) partner(ctx context.Context, index int) (card, bool) {
	other, started := n.await(ctx, n.started.Add(n.limit/3), index, func(card) bool { return true })
	return other, started && other.Port != 0
}

func (n *tcpNode) serve(ctx context.Context, round, caller int) {
	_, coming := n.partner(ctx, caller)
	for coming && time.Since(n.started) < n.limit && ctx.Err() == nil {
		select {
		case conn := <-n.callers[round]:
			defer conn.Close()
			_ = conn.SetDeadline(time.Now().Add(n.limit / 2))
			n.answer(conn)
			return
		case <-time.After(longestPoll):
			other, _ := n.glance(caller)
			coming = !other.Done && other.GivenUp <= round
		}
	}
}

func (n *tcpNode) call(ctx context.Context, round, index int) (result results.Result, measured bool) {
	other, present := n.partner(ctx, index)
	if !present || time.Since(n.started) > n.limit {
		return result, false
	}
	var watch units.Stopwatch
	watch.Begin("connect")
	conn, err := n.connect(ctx, other, round)
	watch.Begin("")
	if err == nil {
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
		_ = conn.SetDeadline(n.started.Add(n.limit))
		if _, err := io.ReadFull(conn, make([]byte, 1)); err != nil {
			return result, false
		}
		_ = conn.SetDeadline(time.Now().Add(n.limit / 2))
		err = n.converse(conn, &watch, &result.Values)
	}
	phase := cmp.Or(watch.Current(), "connect")
	result.Phases = watch.Stop()
	result.Seconds = units.Sum(result.Phases)
	transport := "TCP"
	if n.Loopback {
		transport = "TCP on loopback"
	}
	result.Finding = describeLink(result.Values, transport)
	if err != nil {
		n.own.GivenUp = round + 1
		n.announce()
		if latest, _ := n.glance(index); ctx.Err() != nil || (latest.Done && !errors.Is(err, os.ErrDeadlineExceeded) && phase == "connect") {
			return result, false
		}
		failure := fault.Network(ctx, err, phase, other.Node)
		if phase == "connect" && failure.Status == results.Fail {
			failure.Reason = results.ReasonUnreachable
		}
		failure.Message = "over TCP from " + n.Node + ", " + failure.Message
		result.Finding = failure.Finding
	}
	return asLink(result, n.Node, other.Node, TCP), true
}

// connect tries the node's name in the batch system, and then its host name.
func (n *tcpNode) connect(ctx context.Context, other card, round int) (conn net.Conn, err error) {
	dialer := net.Dialer{Deadline: time.Now().Add(min(n.limit/4, lateness))}
	if n.local.IsValid() {
		dialer.LocalAddr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(n.local, 0))
	}
	err = errors.New("it is not listening")
	for _, host := range other.Hosts {
		conn, err = dialer.DialContext(ctx, "tcp", net.JoinHostPort(host, strconv.Itoa(other.Port)))
		if _, unresolved := errors.AsType[*net.DNSError](err); !unresolved {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Now().Add(lateness))
	_, err = conn.Write(append([]byte(n.Token), byte(round)))
	if err == nil {
		err = expectToken(conn, n.Token)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

func describeLink(values results.Measures, transport string) results.Finding {
	latency, _ := values.Get("latency")
	bandwidth, _ := values.Get("bandwidth")
	return fault.Pass(fmt.Sprintf("%s and %s over %s", units.Format(latency, units.Seconds), units.Format(bandwidth, units.BytesPerSecond), transport))
}

func asLink(result results.Result, a, b string, transport Transport) results.Result {
	result.Target = results.LinkName(a, b)
	result.Notes.Set(results.NoteTransport, string(transport))
	return results.WithScope(result, results.ScopeLink)
}
