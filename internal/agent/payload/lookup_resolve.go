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

// dnsQuery is one Lookup under way.
type dnsQuery struct {
	Lookup
	watch units.Stopwatch
	notes results.Notes
	// leftZone means that the answer is an alias which only another server can follow.
	leftZone bool
}

// AskDNS runs the lookup, within the deadline of ctx.
func AskDNS(ctx context.Context, lookup Lookup) results.Result {
	query := &dnsQuery{Lookup: lookup}
	query.watch.Begin(phaseQuery)
	var answers []string
	var err error
	if lookup.Server.IsValid() {
		answers, err = query.resolve(ctx, lookup.Server, lookup.Name)
	} else {
		answers, err = query.askSystem(ctx)
	}
	result := results.Result{Phases: query.watch.Stop(), Notes: query.notes}
	if err != nil {
		result.Finding = fault.From(err).Finding
		return result
	}
	slices.Sort(answers)
	answers = slices.Compact(answers)
	result.Values.Set("answers", float64(len(answers)))
	result.Notes.Set(results.NoteAnswers, strings.Join(answers, ", "))
	mismatch := lookup.compare(answers)
	switch {
	case mismatch != nil:
		result.Finding = fault.From(mismatch).Finding
	case query.leftZone:
		result.Finding = fault.Pass(lookup.Name + " is an alias of " + answers[0] + ", in another zone")
	default:
		result.Finding = fault.Pass(lookup.Name + " has " + plaintext.Plural(len(answers), lookup.Type+" record"))
	}
	return result
}

// maxAliases is more than any resolver follows, so that only a loop reaches it.
const maxAliases = 32

// aliasChain is the name that was looked up, followed by the aliases that it leads through. Each ends in a dot.
type aliasChain []string

func (c aliasChain) last() string { return c[len(c)-1] }

func (c aliasChain) String() string {
	text := strings.Join(c, " -> ")
	text = strings.ReplaceAll(text, ". ", " ")
	return strings.TrimSuffix(text, ".")
}

// follow adds the aliases that the reply holds, and returns the reply's records for the name at which they end.
func (c aliasChain) follow(reply *dns.Msg, recordType string) (longer aliasChain, answers []string) {
	answers = recordsOf(reply, c.last(), recordType)
	for len(answers) == 0 && len(c) <= maxAliases {
		aliases := recordsOf(reply, c.last(), "CNAME")
		if len(aliases) == 0 {
			break
		}
		c = append(c, dns.CanonicalName(aliases[0]))
		answers = recordsOf(reply, c.last(), recordType)
	}
	return c, answers
}

// resolve follows aliases from name to records of the wanted type. It asks again where a reply ends in an alias.
func (q *dnsQuery) resolve(ctx context.Context, server netip.AddrPort, name string) (answers []string, err error) {
	chain := aliasChain{dns.CanonicalName(name)}
	for {
		reply, err := q.exchange(ctx, server, chain.last())
		if err != nil {
			return nil, err
		}
		lengthBefore := len(chain)
		chain, answers = chain.follow(reply, q.Type)
		isFirstReply := lengthBefore == 1
		hasNewAlias := len(chain) > lengthBefore
		if len(chain) > 1 {
			q.notes.Set(results.NoteChain, chain.String())
		}
		switch {
		case len(chain) > maxAliases:
			return nil, fault.Fail(results.ReasonNoData, phaseQuery, "the aliases of "+name+" never end")
		case reply.Rcode != dns.RcodeSuccess:
			return nil, rcodeFault(reply.Rcode, chain.String())
		case q.Authoritative && isFirstReply && !reply.Authoritative:
			return nil, fault.Fail(results.ReasonMismatch, phaseQuery, "the server is not authoritative for "+name)
		case len(answers) > 0:
			return answers, nil
		case !hasNewAlias:
			return nil, fault.Fail(results.ReasonNoData, phaseQuery, fmt.Sprintf("%s has no %s record", chain, q.Type))
		case q.Authoritative && !slices.ContainsFunc(reply.Ns, isSOA): // with an SOA, the alias would be in the server's own zone
			q.leftZone = true
			return []string{strings.TrimSuffix(chain.last(), ".")}, nil
		}
	}
}

func isSOA(record dns.RR) bool { return record.Header().Rrtype == dns.TypeSOA }

func recordsOf(reply *dns.Msg, name, recordType string) []string {
	var answers []string
	for _, record := range reply.Answer {
		header := record.Header()
		if header.Rrtype == dns.StringToType[recordType] && strings.EqualFold(header.Name, name) {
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

// exchange asks with EDNS. It asks again without EDNS if the server cannot parse that, and over TCP if the reply did not fit.
func (q *dnsQuery) exchange(ctx context.Context, server netip.AddrPort, name string) (*dns.Msg, error) {
	const ednsBytes = 1232
	question := new(dns.Msg).SetQuestion(name, dns.StringToType[q.Type])
	question.SetEdns0(ednsBytes, false)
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
	if err == nil {
		return reply, nil
	}
	if _, isClassified := errors.AsType[*fault.Error](err); isClassified {
		return nil, err
	}
	return nil, fault.Network(ctx, err, q.watch.Current(), "the DNS server "+server.Addr().String())
}
