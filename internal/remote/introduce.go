package remote

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"hpcanary/config"
	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// Acquaintance is a server as the user's own ssh knows it. Its Key is not yet chosen.
type Acquaintance struct {
	config.SSHHost
	Keys, Certificates []string
	// OnlyKeys means that an ssh-agent's other keys are not to be offered.
	OnlyKeys bool
}

// Stranger is a host key for whose name known_hosts has no entry.
type Stranger struct{ Name, Peer, Type, Fingerprint string }

// Introduction is a first login to each address of a cluster, for which there is no config yet.
type Introduction struct {
	// Hosts are the jump hosts and then the login name.
	Hosts   []Acquaintance
	Family  string
	Timeout time.Duration
	Memory  store.Memory
	// RetryNow logs in even during a back-off.
	RetryNow bool
	// Vouched are the fingerprints that the user has named. Confirm is asked about any other stranger, and its error ends the introduction.
	Vouched []string
	Confirm func(Stranger) error

	// meetings are in the order of Hosts.
	meetings []*meeting
}

// Introduced is what an Introduction learned.
type Introduced struct {
	Hosts     []IntroducedHost
	Addresses []Greeting
	// KnownHosts are the lines that the user's own files lack.
	KnownHosts []string
}

// IntroducedHost has the Key and Certificate that the server took.
type IntroducedHost struct {
	config.SSHHost
	// NeedsAgent means that an ssh-agent signed. PublicKey is then set for a plain key that has no file.
	NeedsAgent bool
	PublicKey  string
}

// Greeting is how the login to one address went.
type Greeting struct {
	Address string
	IsIPv6  bool
	Failure *fault.Error
}

// meeting is what has been learned of one hop.
type meeting struct {
	vouched *[]string
	// lines hold every host key that was verified, and isNew means that some were only vouched for.
	lines    []string
	isNew    bool
	stranger *Stranger
	accepted ssh.PublicKey
}

func (m *meeting) adjust(shake *handshake) {
	// Ed25519 is the key that ssh would show, and that sites publish.
	others := slices.DeleteFunc(shake.algorithms.HostKeys, func(name string) bool { return name == ssh.KeyAlgoED25519 })
	shake.algorithms.HostKeys = slices.Insert(others, 0, ssh.KeyAlgoED25519)
	if m.accepted != nil { // the others would only be refused again
		shake.signers = slices.DeleteFunc(slices.Clone(shake.signers), func(signer ssh.Signer) bool { return !sameKey(signer.PublicKey(), m.accepted) })
	}
	byKnownHosts := shake.verify
	shake.verify = func(key ssh.PublicKey) error { return m.see(shake.trust.name, key, shake.peer, byKnownHosts(key)) }
	shake.onLogin = func(accepted ssh.PublicKey) { m.accepted = accepted }
}

// see lets a vouched fingerprint stand in for a missing entry, and never for one that differs or is revoked.
func (m *meeting) see(name address.Endpoint, key ssh.PublicKey, peer string, verdict error) error {
	if certificate, ok := key.(*ssh.Certificate); ok {
		key = certificate.Key
	}
	if failure := fault.From(verdict); failure != nil && failure.Status == results.Unknown {
		if fingerprint := ssh.FingerprintSHA256(key); !slices.Contains(*m.vouched, fingerprint) {
			m.stranger = &Stranger{Name: name.Short(address.SSHPort), Peer: peer, Type: key.Type(), Fingerprint: fingerprint}
			return verdict
		}
		m.isNew, verdict = true, nil
	}
	if line := knownhosts.Line([]string{name.String()}, key); verdict == nil && !slices.Contains(m.lines, line) {
		m.lines = append(m.lines, line)
	}
	return verdict
}

// Run takes the addresses one at a time. It stops at the first refusal, since some sites ban at the third.
func (i *Introduction) Run(ctx context.Context) (found Introduced, err error) {
	access, err := i.access()
	if err != nil {
		return found, err
	}
	nodes, err := (&Cluster{access: access}).Nodes(ctx, i.Timeout)
	if err != nil {
		return found, err
	}
	var first *fault.Error
	for _, node := range nodes {
		failure, err := i.greet(ctx, access, node)
		if err != nil {
			return found, err
		}
		ip, _ := netip.ParseAddr(node.endpoint.Host) // a name behind a jump host has none
		found.Addresses = append(found.Addresses, Greeting{node.String(), ip.Is6(), failure})
		isRefusal := failure != nil && failure.Phase == phaseAuth && failure.Reason != results.ReasonNoLogin && failure.Reason != results.ReasonTimeout
		switch {
		case failure == nil && found.Hosts == nil:
			found.Hosts = i.introduced(access)
		case isRefusal && found.Hosts != nil:
			return found, errors.New(failure.Message + ", which another address took; have the site mend that node, or give init the name of one that works")
		case failure == nil || found.Hosts != nil:
		case isRefusal, failure.Phase == phaseJump, ctx.Err() != nil:
			return found, failure
		case first == nil:
			first = failure
		}
	}
	if found.Hosts == nil {
		return found, first
	}
	for _, meeting := range i.meetings {
		if meeting.isNew {
			found.KnownHosts = append(found.KnownHosts, meeting.lines...)
		}
	}
	return found, nil
}

func (i *Introduction) access() (*Access, error) {
	access := &Access{login: &config.Login{SSHHost: i.Hosts[len(i.Hosts)-1].SSHHost, Family: i.Family}}
	for at, host := range i.Hosts {
		if at < len(i.Hosts)-1 {
			access.login.Jumps = append(access.login.Jumps, host.SSHHost)
		}
		host.KnownHosts = append(slices.Clip(host.KnownHosts), os.DevNull) // a new user has no file yet
		meeting := &meeting{vouched: &i.Vouched}
		hop := &hop{
			SSHHost: host.SSHHost, knownHosts: watchKnownHosts(host.SSHHost), adjust: meeting.adjust,
			identity: &reloading[identity]{paths: host.Keys, build: func() (identity, error) { return loadChoices(host) }},
		}
		_, _, identityErr := hop.identity.get()
		_, _, knownErr := hop.knownHosts.get()
		if err := errors.Join(identityErr, knownErr); err != nil {
			return nil, err
		}
		access.hops = append(access.hops, hop)
		i.meetings = append(i.meetings, meeting)
	}
	return access, nil
}

// greet asks about a stranger between two connections, so that nobody has to answer within a timeout.
func (i *Introduction) greet(ctx context.Context, access *Access, node Node) (failure *fault.Error, err error) {
	for range len(access.hops) + 1 {
		failure = fault.From(i.login(ctx, access, node))
		at := slices.IndexFunc(i.meetings, func(meeting *meeting) bool { return meeting.stranger != nil })
		if at < 0 {
			break
		}
		stranger := *i.meetings[at].stranger
		if err := i.Confirm(stranger); err != nil {
			return nil, err
		}
		i.Vouched = append(i.Vouched, stranger.Fingerprint)
		i.meetings[at].stranger = nil
	}
	return failure, nil
}

// login has a back-off of its own, which a change of host keys does not end and which leaves a daemon's alone.
func (i *Introduction) login(ctx context.Context, access *Access, node Node) error {
	ctx, cancel := context.WithTimeout(ctx, i.Timeout)
	defer cancel()
	gate := openGate(i.Memory, "first login/"+access.login.Host, RetryOnce)
	keys := sha256.New()
	for _, hop := range access.hops {
		_, stamp, _ := hop.identity.get()
		fmt.Fprintln(keys, hop.User, hop.Endpoint, stamp)
	}
	gate.stamp = func() string { return fmt.Sprintf("%.8x", keys.Sum(nil)) }
	if i.RetryNow {
		gate.insistence = RetryNow
	}
	var watch units.Stopwatch
	return gate.pass(ctx, attempt{door: node.String(), complete: true, watch: &watch}, func() error {
		conn, err := access.dial(ctx, gate, node, &watch)
		if err == nil {
			conn.close()
		}
		return err
	})
}

func (i *Introduction) introduced(access *Access) (hosts []IntroducedHost) {
	for n, hop := range access.hops {
		host := IntroducedHost{SSHHost: hop.SSHHost, NeedsAgent: true}
		accepted := i.meetings[n].accepted
		host.KnownHosts = host.KnownHosts[:len(host.KnownHosts)-1]
		id, _, _ := hop.identity.get() // it has just been used
		at := slices.IndexFunc(id.choices, func(choice choice) bool { return accepted == nil || choice.is(accepted) })
		if at >= 0 {
			host.Key = id.choices[at].key
			host.Certificate = id.choices[at].certificate
			host.NeedsAgent = id.choices[at].signer == nil
		} else if !strings.Contains(accepted.Type(), "-cert-") { // a certificate will be renewed
			host.PublicKey = string(ssh.MarshalAuthorizedKey(accepted))
		}
		hosts = append(hosts, host)
	}
	return hosts
}
