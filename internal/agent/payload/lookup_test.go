package payload

import (
	"context"
	"net"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"

	"hpcanary/results"
)

// misbehaving serves what no real server can be made to. The handler changes a correct reply, or drops it.
func misbehaving(t *testing.T, handler func(question, reply *dns.Msg) (send bool)) Lookup {
	t.Helper()
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = socket.Close() })
	server := &dns.Server{PacketConn: socket, Handler: dns.HandlerFunc(func(w dns.ResponseWriter, question *dns.Msg) {
		reply := new(dns.Msg).SetReply(question)
		reply.Answer = records(question.Question[0].Name + " A 192.0.2.1")
		if handler(question, reply) {
			_ = w.WriteMsg(reply)
		}
	})}
	go func() { _ = server.ActivateAndServe() }()
	return Lookup{Name: "login.test", Type: "A", Server: netip.MustParseAddrPort(socket.LocalAddr().String())}
}

func records(text string) []dns.RR {
	record, _ := dns.NewRR(text)
	return []dns.RR{record}
}

func TestMisbehavingServers(t *testing.T) {
	gives := func(name string, want results.Reason, handler func(question, reply *dns.Msg) bool) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			defer cancel()
			got := AskDNS(ctx, misbehaving(t, handler))
			if got.Reason != want || (want == "") != (got.Status == results.Pass) {
				t.Errorf("got %+v, want %q", got.Finding, want)
			}
		})
	}
	gives("another question", results.ReasonProtocol, func(_, reply *dns.Msg) bool {
		reply.Question[0].Name = "other.test."
		return true
	})
	gives("no response bit", results.ReasonProtocol, func(_, reply *dns.Msg) bool {
		reply.Response = false
		return true
	})
	gives("another name's record", results.ReasonNoData, func(_, reply *dns.Msg) bool {
		reply.Answer = records("other.test. A 192.0.2.1")
		return true
	})
	gives("truncated, without TCP", results.ReasonRefused, func(_, reply *dns.Msg) bool {
		reply.Truncated = true
		return true
	})
	gives("silence", results.ReasonTimeout, func(_, _ *dns.Msg) bool { return false })
	gives("no EDNS", "", func(question, reply *dns.Msg) bool {
		if question.IsEdns0() != nil {
			reply.Rcode = dns.RcodeFormatError
			reply.Answer = nil
			reply.Question = nil
		}
		return true
	})
	var packets atomic.Int32
	gives("one lost packet, and past the library's own 2s", "", func(_, _ *dns.Msg) bool { return packets.Add(1) > 1 })
	gives("an alias that it does not follow", "", func(question, reply *dns.Msg) bool {
		if question.Question[0].Name == "login.test." {
			reply.Answer = records("LOGIN.test. CNAME front.test.")
		}
		return true
	})
	gives("an alias to nothing", results.ReasonNoData, func(_, reply *dns.Msg) bool {
		reply.Answer = records("login.test. CNAME gone.test.")
		return true
	})
}

func TestCancellingBlamesNobody(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	lookup := misbehaving(t, func(_, _ *dns.Msg) bool {
		cancel()
		return false
	})
	if got := AskDNS(ctx, lookup); got.Status != results.Unknown {
		t.Errorf("got %+v", got.Finding)
	}
}

func TestMatching(t *testing.T) {
	for match, want := range map[Match][3]bool{
		MatchExact:    {true, false, false},
		MatchIncludes: {true, false, true},
		MatchWithin:   {true, true, false},
	} {
		lookup := Lookup{Expect: []string{"a", "b"}, Match: match}
		for i, answers := range [][]string{{"b", "a"}, {"a"}, {"a", "b", "c"}} {
			if err := lookup.compare(answers); (err == nil) != want[i] {
				t.Errorf("%s with %v: got %v", match, answers, err)
			}
		}
	}
}
