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

// send waits for the reply to this very question. Over UDP it asks once more
// halfway to the deadline, as any resolver would after a lost packet.
func (q *inquiry) send(ctx context.Context, network string, server netip.AddrPort, question *dns.Msg) (*dns.Msg, error) {
	socket, err := dial(ctx, network, server)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	packed, err := question.Pack()
	if err != nil {
		return nil, fault.From(err)
	}
	wait := waiting{conn: dns.Conn{Conn: socket}, question: question}
	if _, err := wait.conn.Write(packed); err != nil { // it fits in the socket's buffer
		return nil, err
	}
	deadline, mayResend := ctx.Deadline()
	mayResend = mayResend && network == "udp"
	half := time.Until(deadline) / 2
	now := time.Now()
	const quick = 50 * time.Millisecond // such a reply is spared the cost of watching ctx
	if !mayResend || !wait.endsBy(now.Add(min(quick, half))) {
		defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
		if !mayResend {
			wait.endsBy(time.Time{})
		} else if !wait.endsBy(now.Add(half)) {
			_, _ = socket.Write(packed)
			wait.endsBy(time.Time{})
		}
	}
	if wait.reply == nil && wait.strays > 0 && !errors.Is(ctx.Err(), context.Canceled) {
		return nil, fault.Fail(results.ReasonProtocol, q.watch.Current(), server.Addr().String()+" sent only replies that do not answer the question")
	}
	return wait.reply, wait.err
}

// waiting ends with a reply or an error.
type waiting struct {
	conn            dns.Conn
	question, reply *dns.Msg
	strays          int
	err             error
}

// endsBy takes the zero time for no limit.
func (w *waiting) endsBy(limit time.Time) bool {
	_ = w.conn.SetReadDeadline(limit) // the read fails too if this does
	for {
		switch reply, err := receive(&w.conn); {
		case errors.Is(err, os.ErrDeadlineExceeded):
			return false
		case reply != nil && answers(reply, w.question) && (err == nil || reply.Truncated):
			w.reply = reply
			return true
		case reply != nil || errors.Is(err, dns.ErrShortRead):
			w.strays++
		default:
			w.err = err
			return true
		}
	}
}

func dial(ctx context.Context, network string, server netip.AddrPort) (net.Conn, error) {
	if network == "udp" { // it cannot block
		return net.DialUDP(network, nil, net.UDPAddrFromAddrPort(server))
	}
	return new(net.Dialer).DialContext(ctx, network, server.String())
}

var datagrams = sync.Pool{New: func() any { return new([dns.DefaultMsgSize]byte) }}

// receive is ReadMsg, which would hold the largest datagram's room for each server that is silent.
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

func answers(reply, question *dns.Msg) bool {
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

// DNSServerAnswers reports whether a server replies over UDP at all, or its host refuses the packet. The question makes it ask no other server.
func DNSServerAnswers(ctx context.Context, server netip.AddrPort) bool {
	conn, err := dial(ctx, "udp", server)
	if err != nil {
		return false
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	question := new(dns.Msg).SetQuestion(".", dns.TypeSOA)
	question.RecursionDesired = false
	err = (&dns.Conn{Conn: conn}).WriteMsg(question)
	if err == nil {
		_, err = conn.Read(make([]byte, dns.MinMsgSize))
	}
	return err == nil || errors.Is(err, syscall.ECONNREFUSED)
}
