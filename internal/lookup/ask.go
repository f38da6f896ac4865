package lookup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/miekg/dns"

	"hpcanary/internal/fault"
	"hpcanary/internal/plaintext"
	"hpcanary/internal/units"
	"hpcanary/results"
)

const (
	phaseQuery    = "query"
	phaseFallback = "tcp_fallback"
)

// inquiry is one Query under way.
type inquiry struct {
	Query
	watch units.Stopwatch
	notes results.Notes
	// leftZone means that the answer is an alias which only another server can follow.
	leftZone bool
}

// Ask runs the query, within the deadline of ctx.
func Ask(ctx context.Context, query Query) results.Result {
	inquiry := &inquiry{Query: query}
	inquiry.watch.Begin(phaseQuery)
	var answers []string
	var err error
	if query.Server.IsValid() {
		answers, err = inquiry.resolve(ctx, query.Server, query.Name)
	} else {
		answers, err = inquiry.askSystem(ctx)
	}
	result := results.Result{Phases: inquiry.watch.Stop(), Notes: inquiry.notes}
	if err == nil {
		answers = slices.Compact(slices.Sorted(slices.Values(answers)))
		result.Values.Set("answers", float64(len(answers)))
		result.Notes.Set("answers", strings.Join(answers, ", "))
		result.Finding = fault.Pass(query.Name + " has " + plaintext.Plural(len(answers), query.Type+" record"))
		if inquiry.leftZone {
			result.Message = query.Name + " is an alias of " + answers[0] + ", in another zone"
		}
		err = query.compare(answers)
	}
	if err != nil {
		result.Finding = fault.From(err).Finding
	}
	return result
}

// resolve follows aliases from name to records of the wanted type, and asks
// again where a reply stops short of them.
func (q *inquiry) resolve(ctx context.Context, server netip.AddrPort, name string) ([]string, error) {
	const maxAliases = 12
	chain := []string{dns.CanonicalName(name)}
	for {
		asked := len(chain)
		reply, err := q.exchange(ctx, server, chain[asked-1])
		if err != nil {
			return nil, err
		}
		answers := recordsOf(reply, chain[asked-1], q.Type)
		for len(answers) == 0 && len(chain) <= maxAliases {
			alias := recordsOf(reply, chain[len(chain)-1], "CNAME")
			if len(alias) == 0 {
				break
			}
			chain = append(chain, dns.CanonicalName(alias[0]))
			answers = recordsOf(reply, chain[len(chain)-1], q.Type)
		}
		subject := strings.TrimSuffix(strings.ReplaceAll(strings.Join(chain, " -> "), ". ", " "), ".")
		if len(chain) > 1 {
			q.notes.Set("chain", subject)
		}
		switch {
		case len(chain) > maxAliases:
			return nil, fault.Fail(results.ReasonNoData, phaseQuery, "the aliases of "+name+" never end")
		case reply.Rcode != dns.RcodeSuccess:
			return nil, rcodeFault(reply.Rcode, subject)
		case q.Authoritative && asked == 1 && !reply.Authoritative:
			return nil, fault.Fail(results.ReasonMismatch, phaseQuery, "the server is not authoritative for "+name)
		case len(answers) > 0:
			return answers, nil
		case q.Authoritative && len(chain) > asked && !slices.ContainsFunc(reply.Ns, func(record dns.RR) bool { return record.Header().Rrtype == dns.TypeSOA }):
			q.leftZone = true
			return []string{strings.TrimSuffix(chain[len(chain)-1], ".")}, nil
		case len(chain) == asked:
			return nil, fault.Fail(results.ReasonNoData, phaseQuery, fmt.Sprintf("%s has no %s record", subject, q.Type))
		}
	}
}

func recordsOf(reply *dns.Msg, name, recordType string) []string {
	var answers []string
	for _, record := range reply.Answer {
		if header := record.Header(); header.Rrtype == dns.StringToType[recordType] && strings.EqualFold(header.Name, name) {
			answers = append(answers, answerText(record))
		}
	}
	return answers
}

func rcodeFault(rcode int, subject string) error {
	reason := results.ReasonProtocol
	switch rcode {
	case dns.RcodeNameError:
		return fault.Fail(results.ReasonNXDomain, phaseQuery, subject+" does not exist (NXDOMAIN)")
	case dns.RcodeServerFailure:
		reason = results.ReasonServFail
	case dns.RcodeRefused:
		reason = results.ReasonRefused
	}
	return fault.Fail(reason, phaseQuery, fmt.Sprintf("the server answered %s for %s", dns.RcodeToString[rcode], subject))
}

// exchange asks with EDNS, without it if the server cannot parse that, and over
// TCP if the reply did not fit.
func (q *inquiry) exchange(ctx context.Context, server netip.AddrPort, name string) (*dns.Msg, error) {
	const ednsBytes = 1232
	question := new(dns.Msg).SetQuestion(name, dns.StringToType[q.Type]).SetEdns0(ednsBytes, false)
	question.RecursionDesired = !q.Authoritative
	network := "udp"
	if q.TCP {
		network = "tcp"
	}
	reply, err := q.send(ctx, network, server, question)
	if err == nil && reply.Rcode == dns.RcodeFormatError {
		question.Extra = nil
		reply, err = q.send(ctx, network, server, question)
	}
	if err == nil && reply.Truncated && !q.TCP {
		q.watch.Begin(phaseFallback)
		reply, err = q.send(ctx, "tcp", server, question)
	}
	if err == nil && reply.Truncated {
		err = errors.New("it cut its reply short over TCP")
	}
	if err != nil {
		if _, classified := errors.AsType[*fault.Error](err); !classified {
			err = fault.Network(ctx, err, q.watch.Current(), "the DNS server "+server.Addr().String())
		}
		return nil, err
	}
	return reply, nil
}

// send waits for the reply to this very question. Over UDP it asks once more
// halfway to the deadline, as any resolver would after a lost packet.
func (q *inquiry) send(ctx context.Context, network string, server netip.AddrPort, question *dns.Msg) (*dns.Msg, error) {
	socket, err := dial(ctx, network, server)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	conn := &dns.Conn{Conn: socket}
	packed, err := question.Pack()
	if err != nil {
		return nil, fault.From(err)
	}
	if _, err := conn.Write(packed); err != nil {
		return nil, err
	}
	if deadline, bounded := ctx.Deadline(); bounded && network == "udp" {
		_ = socket.SetReadDeadline(deadline.Add(-time.Until(deadline) / 2)) // the read fails too if this does
	}
	strays := 0
	for {
		reply, err := receive(conn, network)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			_ = socket.SetReadDeadline(time.Time{})
			_, _ = socket.Write(packed)
		case reply != nil && answers(reply, question) && (err == nil || reply.Truncated):
			return reply, nil
		case reply != nil || errors.Is(err, dns.ErrShortRead):
			strays++
		case strays > 0 && !errors.Is(ctx.Err(), context.Canceled):
			return nil, fault.Fail(results.ReasonProtocol, q.watch.Current(), server.Addr().String()+" sent only replies that do not answer the question")
		default:
			return nil, err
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

// receive is ReadMsg, which would allocate the largest datagram for each.
func receive(conn *dns.Conn, network string) (*dns.Msg, error) {
	if network != "udp" {
		return conn.ReadMsg()
	}
	buffer := datagrams.Get().(*[dns.DefaultMsgSize]byte)
	defer datagrams.Put(buffer)
	size, err := conn.Conn.Read(buffer[:])
	if err != nil {
		return nil, err
	}
	reply := new(dns.Msg)
	return reply, reply.Unpack(bytes.Clone(buffer[:size]))
}

func answers(reply, question *dns.Msg) bool {
	if reply.Id != question.Id || !reply.Response {
		return false
	}
	if len(reply.Question) == 0 {
		return reply.Rcode != dns.RcodeSuccess || reply.Truncated
	}
	got, asked := reply.Question[0], question.Question[0]
	return got.Qtype == asked.Qtype && got.Qclass == asked.Qclass && strings.EqualFold(got.Name, asked.Name)
}
