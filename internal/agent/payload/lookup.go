package payload

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"

	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// Match is how the answers must relate to those expected.
type Match string

// MatchWithin suits a load balancer that answers with only some of its addresses.
const (
	MatchExact    Match = "exact"
	MatchIncludes Match = "includes"
	MatchWithin   Match = "within"
)

// Lookup is a DNS question and what its answer must be.
type Lookup struct {
	Name string `json:"name"`
	Type string `json:"type"`
	// Server is the one to ask. Without it, the system's resolver is asked, as by a user's program.
	Server netip.AddrPort `json:"server,omitzero"`
	Expect []string       `json:"expect,omitempty"`
	Match  Match          `json:"match,omitempty"`
	TCP    bool           `json:"tcp,omitempty"`
	// Authoritative turns recursion off, and requires the server to hold the zone.
	Authoritative bool `json:"authoritative,omitempty"`
}

func (l *Lookup) Validate(Where) error {
	if !slices.Contains(RecordTypes(), l.Type) {
		return fmt.Errorf("%q is not a record type", l.Type)
	}
	return nil
}

func (l *Lookup) Admit(grants *Grants, _ Where) error {
	return requireListed("the lookup", l.policyEntry(), "lookups", grants.Lookups)
}

func (l *Lookup) Grant(grants *Grants, _ Where) { Allow(&grants.Lookups, l.policyEntry()) }

func (l *Lookup) Longest(limit time.Duration, _ int) time.Duration { return limit }

func (l *Lookup) Run(ctx context.Context, node Node) []results.Result {
	ctx, cancel := context.WithTimeout(ctx, node.Limit)
	defer cancel()
	return []results.Result{AskDNS(ctx, *l)}
}

// policyEntry is how a policy lists the lookup.
func (l *Lookup) policyEntry() string {
	if l.Server.IsValid() {
		return l.Name + " at " + l.Server.String()
	}
	return l.Name
}

// RecordTypes lists the record types that can be asked for.
func RecordTypes() []string {
	return []string{"A", "AAAA", "CNAME", "MX", "NS", "PTR", "SOA", "SRV", "SSHFP", "TXT", "CAA"}
}

// ParseDNSAnswer reads an expected answer as a zone file has it, and returns the form in which answers are compared.
func ParseDNSAnswer(recordType, text string) (string, error) {
	if recordType == "TXT" {
		return text, nil
	}
	record, err := dns.NewRR(". 0 IN " + recordType + " " + text)
	if err != nil || record == nil || strings.ContainsAny(text, "\n\r") {
		return "", fmt.Errorf("%q is not the data of a record of type %s; write it as in a zone file", text, recordType)
	}
	return answerText(record), nil
}

// ReverseName returns the name under which an address has its PTR record.
func ReverseName(ip netip.Addr) (string, error) { return dns.ReverseAddr(ip.String()) }

// answerText is the form in which answers are compared: lower case, except in TXT, and names without their final dot.
func answerText(record dns.RR) string {
	if a, ok := record.(*dns.A); ok && a.A != nil {
		return a.A.String()
	}
	if txt, ok := record.(*dns.TXT); ok {
		return unescape(strings.Join(txt.Txt, ""))
	}
	data := strings.TrimPrefix(record.String(), record.Header().String())
	fields := strings.Fields(strings.ToLower(data))
	for i, field := range fields {
		if field != "." {
			fields[i] = strings.TrimSuffix(field, ".")
		}
	}
	return strings.Join(fields, " ")
}

// unescape undoes the zone file's \" and \DDD, which the library leaves in TXT strings.
func unescape(text string) string {
	var plain []byte
	for i := 0; i < len(text); i++ {
		char := text[i]
		if char == '\\' && i+1 < len(text) {
			i++
			char = text[i]
			if char >= '0' && char <= '9' && i+2 < len(text) {
				char = (char-'0')*100 + (text[i+1]-'0')*10 + (text[i+2] - '0')
				i += 2
			}
		}
		plain = append(plain, char)
	}
	return string(plain)
}

// compare fails answers that are not the expected ones.
func (l *Lookup) compare(answers []string) error {
	if len(l.Expect) == 0 {
		return nil
	}
	missing := without(l.Expect, answers)
	extra := without(answers, l.Expect)
	var differences []string
	if len(missing) > 0 && l.Match != MatchWithin {
		differences = append(differences, "lacks "+strings.Join(missing, ", "))
	}
	if len(extra) > 0 && l.Match != MatchIncludes {
		differences = append(differences, "has the unexpected "+strings.Join(extra, ", "))
	}
	if len(differences) > 0 {
		message := fmt.Sprintf("the answer for %s %s", l.Name, strings.Join(differences, " and "))
		return fault.Fail(results.ReasonMismatch, phaseQuery, message)
	}
	return nil
}

// without returns the members of list that are not in others.
func without(list, others []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(member string) bool { return slices.Contains(others, member) })
}
