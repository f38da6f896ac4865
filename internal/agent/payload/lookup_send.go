package payload

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/miekg/dns"

	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// send asks the question and waits for the reply to it. Replies to other questions are ignored.
func (q *dnsQuery) send(ctx context.Context, network string, server netip.AddrPort, question *dns.Msg) (*dns.Msg, error) {
	socket, err := dial(ctx, network, server)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	packed, err := question.Pack()
	if err != nil {
		return nil, fault.From(err)
	}
	pending := pendingReply{conn: dns.Conn{Conn: socket}, question: question}
	if _, err := pending.conn.Write(packed); err != nil { // it cannot block, since it fits in the socket's buffer
		return nil, err
	}
	if deadline, hasDeadline := ctx.Deadline(); hasDeadline && network == "udp" {
		pending.awaitWithResend(ctx, deadline, packed)
	} else {
		stopWatching := closeWhenDone(ctx, socket)
		defer stopWatching()
		pending.readUntil(time.Time{})
	}
	if pending.reply == nil && pending.strays > 0 && !errors.Is(ctx.Err(), context.Canceled) {
		message := server.Addr().String() + " sent only replies that do not answer the question"
		return nil, fault.Fail(results.ReasonProtocol, q.watch.Current(), message)
	}
	return pending.reply, pending.err
}

// closeWhenDone closes the socket when ctx ends, which ends a read that is waiting.
func closeWhenDone(ctx context.Context, socket net.Conn) (stop func() bool) {
	return context.AfterFunc(ctx, func() { _ = socket.Close() })
}

// pendingReply is the wait for a reply. When it has ended, either reply or err is set.
type pendingReply struct {
	conn     dns.Conn
	question *dns.Msg

	reply *dns.Msg
	err   error
	// strays counts the packets that did not answer the question.
	strays int
}

// awaitWithResend asks three times in all before the deadline, as dig does when packets are lost.
func (p *pendingReply) awaitWithResend(ctx context.Context, deadline time.Time, packed []byte) {
	// Most replies come at once, and are spared the cost of watching ctx.
	const quickReply = 50 * time.Millisecond
	now := time.Now()
	third := deadline.Sub(now) / 3
	if p.readUntil(now.Add(min(quickReply, third))) {
		return
	}
	socket := p.conn.Conn
	stopWatching := closeWhenDone(ctx, socket)
	defer stopWatching()
	for _, resendAfter := range []time.Duration{third, 2 * third} {
		if p.readUntil(now.Add(resendAfter)) {
			return
		}
		_, _ = socket.Write(packed)
	}
	p.readUntil(time.Time{})
}

// readUntil reports whether the wait has ended before the deadline. The zero time means no deadline.
func (p *pendingReply) readUntil(deadline time.Time) (hasEnded bool) {
	_ = p.conn.SetReadDeadline(deadline) // the read fails too if this does
	for {
		reply, err := receive(&p.conn)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			return false
		case reply != nil && isReplyTo(p.question, reply) && (err == nil || reply.Truncated):
			p.reply = reply
			return true
		case reply != nil || errors.Is(err, dns.ErrShortRead):
			p.strays++
		default:
			p.err = err
			return true
		}
	}
}

func dial(ctx context.Context, network string, server netip.AddrPort) (net.Conn, error) {
	if network == "udp" { // connecting a UDP socket cannot block, so it needs no ctx
		return net.DialUDP(network, nil, net.UDPAddrFromAddrPort(server))
	}
	return new(net.Dialer).DialContext(ctx, network, server.String())
}

var datagrams = sync.Pool{New: func() any { return new([dns.DefaultMsgSize]byte) }}

// receive takes a buffer only once a datagram has arrived. The library's ReadMsg
// would hold one of the largest size for each server that is silent.
func receive(conn *dns.Conn) (reply *dns.Msg, err error) {
	socket, isUDP := conn.Conn.(*net.UDPConn)
	if !isUDP {
		return conn.ReadMsg()
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, err
	}
	var datagram []byte
	var readErr error
	err = raw.Read(func(descriptor uintptr) (isDone bool) {
		buffer := datagrams.Get().(*[dns.DefaultMsgSize]byte)
		defer datagrams.Put(buffer)
		var size int
		size, readErr = syscall.Read(int(descriptor), buffer[:])
		if readErr == nil {
			datagram = bytes.Clone(buffer[:size])
		}
		return !errors.Is(readErr, syscall.EAGAIN) // the socket does not block, so no signal interrupts it
	})
	err = cmp.Or(err, readErr)
	if err != nil {
		return nil, err
	}
	reply = new(dns.Msg)
	return reply, reply.Unpack(datagram)
}

func isReplyTo(question, reply *dns.Msg) bool {
	if reply.Id != question.Id || !reply.Response {
		return false
	}
	if len(reply.Question) == 0 {
		return reply.Rcode != dns.RcodeSuccess || reply.Truncated
	}
	got := reply.Question[0]
	asked := question.Question[0]
	return got.Qtype == asked.Qtype && got.Qclass == asked.Qclass && strings.EqualFold(got.Name, asked.Name)
}

// DNSServerAnswers reports whether a server replies over UDP at all, or its host refuses the packet.
// The question is one for which it asks no other server.
func DNSServerAnswers(ctx context.Context, server netip.AddrPort) bool {
	conn, err := dial(ctx, "udp", server)
	if err != nil {
		return false
	}
	defer conn.Close()
	stopWatching := closeWhenDone(ctx, conn)
	defer stopWatching()
	question := new(dns.Msg).SetQuestion(".", dns.TypeSOA)
	question.RecursionDesired = false
	dnsConn := dns.Conn{Conn: conn}
	err = dnsConn.WriteMsg(question)
	if err == nil {
		_, err = conn.Read(make([]byte, dns.MinMsgSize))
	}
	return err == nil || errors.Is(err, syscall.ECONNREFUSED)
}
