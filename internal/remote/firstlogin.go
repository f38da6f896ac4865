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

// FirstLogin logs in to each address of a cluster that has no config yet, to learn what the config should say.
type FirstLogin struct {
	// Hosts are the jump hosts and then the login name.
	Hosts   []RouteHost
	Family  string
	Timeout time.Duration
	Memory  store.Memory
	// RetryNow logs in even during a back-off.
	RetryNow bool
	// TrustedFingerprints are the fingerprints of the host keys that the user has said to trust.
	TrustedFingerprints []string
	// Confirm asks the user about any other unknown host key. If it returns an error, Run stops.
	Confirm func(UnknownHostKey) error

	// observers are in the order of Hosts.
	observers []*hopObserver
}

// UnknownHostKey is a host key that a server showed, under a name for which known_hosts has no entry.
type UnknownHostKey struct{ Name, Peer, Type, Fingerprint string }

// FirstLoginResult is what the first logins have shown.
type FirstLoginResult struct {
	Hosts     []VerifiedHost
	Addresses []AddressLogin
	// KnownHosts are the lines that the user's own files lack.
	KnownHosts []string
}

// VerifiedHost is a host with the Key and Certificate that it accepted.
type VerifiedHost struct {
	config.SSHHost
	// NeedsAgent means that an ssh-agent signed. PublicKey is then set for a plain key that has no file.
	NeedsAgent bool
	PublicKey  string
}

// AddressLogin is how the login to one address went.
type AddressLogin struct {
	Address string
	IsIPv6  bool
	Failure *fault.Error
}

// Run tries the addresses one at a time. It stops at the first refusal, since some sites ban at the third.
func (f *FirstLogin) Run(ctx context.Context) (found FirstLoginResult, err error) {
	access, err := f.loadAccess()
	if err != nil {
		return found, err
	}
	nodes, err := loginNodes(ctx, access.login, f.Timeout)
	if err != nil {
		return found, err
	}
	var firstFailure *fault.Error
	for _, node := range nodes {
		failure, err := f.loginAndConfirm(ctx, access, node)
		if err != nil {
			return found, err
		}
		ip, _ := netip.ParseAddr(node.endpoint.Host) // a name behind a jump host has none
		found.Addresses = append(found.Addresses, AddressLogin{Address: node.String(), IsIPv6: ip.Is6(), Failure: failure})

		anotherWorked := found.Hosts != nil
		switch {
		case failure == nil && !anotherWorked:
			found.Hosts = f.describeHosts(access)
		case anotherWorked && refusesKey(failure):
			const fix = "have the site mend that node, or give init the name of one that works"
			return found, errors.New(failure.Message + ", which another address took; " + fix)
		case anotherWorked:
			// Any other failure of this address is only listed.
		case refusesKey(failure) || failure.Phase == phaseJump || ctx.Err() != nil:
			return found, failure
		case firstFailure == nil:
			firstFailure = failure
		}
	}
	if found.Hosts == nil {
		return found, firstFailure
	}
	for _, observer := range f.observers {
		if observer.hasNewKey {
			found.KnownHosts = append(found.KnownHosts, observer.knownHostsLines...)
		}
	}
	return found, nil
}

func refusesKey(failure *fault.Error) bool {
	if failure == nil || failure.Phase != phaseAuth {
		return false
	}
	return failure.Reason != results.ReasonNoLogin && failure.Reason != results.ReasonTimeout
}

func (f *FirstLogin) loadAccess() (*Access, error) {
	last := len(f.Hosts) - 1
	login := &config.Login{SSHHost: f.Hosts[last].SSHHost, Family: f.Family}
	for _, jump := range f.Hosts[:last] {
		login.Jumps = append(login.Jumps, jump.SSHHost)
	}
	access := &Access{login: login}
	for _, host := range f.Hosts {
		// At least one file is needed, and a new user has none yet.
		host.KnownHosts = append(slices.Clip(host.KnownHosts), os.DevNull)
		observer := &hopObserver{trusted: &f.TrustedFingerprints}
		hop := &hop{
			SSHHost:    host.SSHHost,
			identity:   &reloading[identity]{paths: host.Keys, build: func() (identity, error) { return loadCandidates(host) }},
			knownHosts: watchKnownHosts(host.SSHHost),
			adjust:     observer.attachTo,
		}
		if _, _, err := hop.load(); err != nil {
			return nil, err
		}
		access.hops = append(access.hops, hop)
		f.observers = append(f.observers, observer)
	}
	return access, nil
}

// loginAndConfirm logs in again after each unknown host key that the user confirms.
// It asks between two connections, so that the user does not have to answer within a timeout.
func (f *FirstLogin) loginAndConfirm(ctx context.Context, access *Access, node Node) (failure *fault.Error, err error) {
	for range len(access.hops) + 1 {
		failure = fault.From(f.login(ctx, access, node))
		i := slices.IndexFunc(f.observers, func(observer *hopObserver) bool { return observer.unknownKey != nil })
		if i < 0 {
			break
		}
		observer := f.observers[i]
		if err := f.Confirm(*observer.unknownKey); err != nil {
			return nil, err
		}
		f.TrustedFingerprints = append(f.TrustedFingerprints, observer.unknownKey.Fingerprint)
		observer.unknownKey = nil
	}
	return failure, nil
}

// login has a back-off of its own, so that it leaves a daemon's alone. A change of host keys does not end this one.
func (f *FirstLogin) login(ctx context.Context, access *Access, node Node) error {
	ctx, cancel := context.WithTimeout(ctx, f.Timeout)
	defer cancel()
	retry := RetryOnce
	if f.RetryNow {
		retry = RetryNow
	}
	hash := sha256.New()
	for _, hop := range access.hops {
		_, identityStamp, _ := hop.identity.get()
		fmt.Fprintln(hash, hop.User, hop.Endpoint, identityStamp)
	}
	stamp := fmt.Sprintf("%.8x", hash.Sum(nil))
	backoff := newBackoff(f.Memory, "first login/"+access.login.Host, retry)
	backoff.credentialsStamp = func() string { return stamp }

	var watch units.Stopwatch
	return backoff.do(ctx, attempt{server: node.String(), opensSession: true, watch: &watch}, func() error {
		conn, err := access.dial(ctx, backoff, node, &watch)
		if err == nil {
			conn.close()
		}
		return err
	})
}

// describeHosts says, after a login that worked, which key each hop accepted.
func (f *FirstLogin) describeHosts(access *Access) (hosts []VerifiedHost) {
	for i, hop := range access.hops {
		host := VerifiedHost{SSHHost: hop.SSHHost, NeedsAgent: true}
		host.KnownHosts = host.KnownHosts[:len(host.KnownHosts)-1] // without the empty file that loadAccess added
		accepted := f.observers[i].acceptedKey
		id, _, _ := hop.identity.get() // it has just been used
		match := slices.IndexFunc(id.candidates, func(candidate candidateKey) bool {
			return accepted == nil || candidate.matches(accepted) // a server that asked for no key takes any
		})
		if match >= 0 {
			candidate := id.candidates[match]
			host.Key = candidate.keyFile
			host.Certificate = candidate.certificateFile
			host.NeedsAgent = candidate.signer == nil
		} else if !strings.Contains(accepted.Type(), "-cert-") { // a certificate will be renewed, so it is not recorded
			host.PublicKey = string(ssh.MarshalAuthorizedKey(accepted))
		}
		hosts = append(hosts, host)
	}
	return hosts
}

// hopObserver watches the handshakes with one hop, and keeps what they show.
type hopObserver struct {
	// trusted points to the fingerprints that the user has named or confirmed so far.
	trusted *[]string

	// knownHostsLines has a line for every host key that was verified.
	knownHostsLines []string
	// hasNewKey means that some of those are not in the user's known_hosts.
	hasNewKey bool
	// unknownKey is a host key that the user has yet to be asked about.
	unknownKey *UnknownHostKey
	// acceptedKey is our key that the hop accepted.
	acceptedKey ssh.PublicKey
}

func (o *hopObserver) attachTo(shake *handshake) {
	// Prefer Ed25519, which is the host key that ssh would show and that sites publish.
	others := slices.DeleteFunc(shake.algorithms.HostKeys, func(name string) bool { return name == ssh.KeyAlgoED25519 })
	shake.algorithms.HostKeys = slices.Insert(others, 0, ssh.KeyAlgoED25519)
	if o.acceptedKey != nil { // the other keys would only be refused again
		isOther := func(signer ssh.Signer) bool { return !sameKey(signer.PublicKey(), o.acceptedKey) }
		shake.auth.unoffered = slices.DeleteFunc(shake.auth.unoffered, isOther)
	}
	verifyByKnownHosts := shake.verify
	shake.verify = func(key ssh.PublicKey) error {
		verdict := verifyByKnownHosts(key)
		return o.reviewHostKey(shake.trust.name, key, shake.peer, verdict)
	}
	shake.onLogin = func(accepted ssh.PublicKey) { o.acceptedKey = accepted }
}

// reviewHostKey takes the verdict of known_hosts. A trusted fingerprint makes up
// for a missing entry, but never for an entry that differs or is revoked.
func (o *hopObserver) reviewHostKey(name address.Endpoint, key ssh.PublicKey, peer string, verdict error) error {
	key = withoutCertificate(key)
	if verdict != nil {
		hasNoEntry := fault.From(verdict).Status == results.Unknown
		if !hasNoEntry {
			return verdict
		}
		fingerprint := ssh.FingerprintSHA256(key)
		if !slices.Contains(*o.trusted, fingerprint) {
			o.unknownKey = &UnknownHostKey{Name: name.Short(address.SSHPort), Peer: peer, Type: key.Type(), Fingerprint: fingerprint}
			return verdict
		}
		o.hasNewKey = true
	}
	line := knownhosts.Line([]string{name.String()}, key)
	if !slices.Contains(o.knownHostsLines, line) {
		o.knownHostsLines = append(o.knownHostsLines, line)
	}
	return nil
}
