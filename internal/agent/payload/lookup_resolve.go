package payload

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

const (
	phaseQuery    = "query"
	phaseFallback = "tcp_fallback"
)

// inquiry is one Query under way.
type inquiry struct {
	Lookup
	watch units.Stopwatch
	notes results.Notes
	// leftZone means that the answer is an alias which only another server can follow.
	leftZone bool
}

// AskDNS runs the query, within the deadline of ctx.
func AskDNS(ctx context.Context, query Lookup) results.Result {
	inquiry := &inquiry{Lookup: query}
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
		slices.Sort(answers)
		answers = slices.Compact(answers)
		result.Values.Set("answers", float64(len(answers)))
		result.Notes.Set(results.NoteAnswers, strings.Join(answers, ", "))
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
			q.notes.Set(results.NoteChain, subject)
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
