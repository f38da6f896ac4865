package remote

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"hpcanary/config"
)

// Access is a cluster's credentials, loaded and ready.
type Access struct {
	login *config.Login
	// hops are the jump hosts and then the login node. There are none if the system's ssh is used.
	hops []*hop

	jumps    jumpSharing
	startups startups
}

// hop is a server on the way, with the files that a login to it needs.
type hop struct {
	config.SSHHost
	identity   *reloading[identity]
	knownHosts *reloading[*knownHosts]
	// codes is nil unless the server asks for a one-time code.
	codes *oneTimeCodes
	// adjust, if set, may change each handshake before it starts.
	adjust func(*handshake)
}

// load returns what the hop's files hold now.
func (h *hop) load() (identity, *knownHosts, error) {
	id, _, identityErr := h.identity.get()
	known, _, knownErr := h.knownHosts.get()
	return id, known, errors.Join(identityErr, knownErr)
}

// LoadAccess reads the files that the login names, and records what is wrong
// with them in its section of the config. A nil login gives a nil Access.
func LoadAccess(login *config.Login) *Access {
	if login == nil {
		return nil
	}
	access := &Access{login: login}
	if login.SystemSSH {
		if _, err := exec.LookPath("ssh"); err != nil {
			login.Section.Reject("system_ssh", "there is no ssh on PATH; install the OpenSSH client")
		}
		return access
	}
	for _, host := range login.Hosts() {
		hop := &hop{SSHHost: host, identity: watchIdentity(host), knownHosts: watchKnownHosts(host), codes: newOneTimeCodes(host.TOTP)}
		hop.reportProblems()
		access.hops = append(access.hops, hop)
	}
	return access
}

func (h *hop) reportProblems() {
	_, _, identityErr := h.identity.get()
	if h.Renewal != nil { // the first login has it written
		identityErr = nil
	}
	if h.codes != nil && h.codes.Secret.IsSet() {
		if _, err := h.codes.readSecret(); err != nil {
			h.Section.Reject("totp", err.Error())
		}
	}
	known, _, knownErr := h.knownHosts.get()
	for _, err := range []error{identityErr, knownErr} {
		if problem, ok := errors.AsType[configError](err); ok {
			h.Section.Reject(problem.key, problem.message)
		}
	}
	if known != nil && len(known.damaged) > 0 {
		h.Section.Warn("known_hosts", known.damaged[0]+" cannot be read, and is skipped; mend or remove it")
	}
}

// configError is a problem with the value of one key of the config. An empty key stands for the whole section.
type configError struct{ key, message string }

func (e configError) Error() string { return e.message }

func badConfig(key, message string) error { return configError{key: key, message: message} }

func (a *Access) loginHop() *hop { return a.hops[len(a.hops)-1] }

func (a *Access) jumpHops() []*hop { return a.hops[:len(a.hops)-1] }

// PublicKey returns the key that logs in to the login nodes, as authorized_keys has it.
func (a *Access) PublicKey() (string, bool) {
	if len(a.hops) == 0 {
		return "", false
	}
	key := a.loginHop().publicKey()
	return key, key != ""
}

// JumpKey is PublicKey for one of the jump hosts, or "".
func (a *Access) JumpKey(number int) string { return a.hops[number].publicKey() }

func (h *hop) publicKey() string {
	id, _, err := h.identity.get()
	if err != nil || id.public == nil {
		return ""
	}
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(id.public)))
}

// LoginAddresses are those that a login is made to now, as HOST:PORT.
func (a *Access) LoginAddresses(ctx context.Context) (addresses []string, _ error) {
	nodes, err := loginNodes(ctx, a.login, 20*time.Second)
	for _, node := range nodes {
		addresses = append(addresses, node.endpoint.String())
	}
	return addresses, err
}

// Certificate is an ssh certificate that expires. Warning is set if it does so soon.
type Certificate struct {
	Host, Warning string
	Until         time.Time
}

// Certificates lists those that are in files and are not renewed. One that an ssh-agent holds is seen only during a login.
func (a *Access) Certificates(now time.Time) (found []Certificate) {
	for _, hop := range a.hops {
		id, _, err := hop.identity.get()
		if err != nil || id.certificate == nil || hop.Renewal != nil {
			continue
		}
		if _, until, expires := validity(id.certificate); expires {
			found = append(found, Certificate{Host: hop.Host, Until: until, Warning: expiryWarning(id.certificate, now)})
		}
	}
	return found
}

// stamp changes when the credentials do, which is a reason to try a refused login again. A renewal is none.
func (a *Access) stamp() string {
	hash := sha256.New()
	if login := a.login; login.SystemSSH {
		keyStamp := stampUnlessRenewed(login.SSHHost, stampFiles(login.Key))
		fmt.Fprintln(hash, login.User, login.Endpoint, login.SSHOptions, keyStamp, stampFiles(login.KnownHosts...))
	}
	for _, hop := range a.hops {
		_, identityStamp, _ := hop.identity.get()
		_, hostsStamp, _ := hop.knownHosts.get()
		fmt.Fprintln(hash, hop.User, hop.Endpoint, hop.HostKeyAlias, stampUnlessRenewed(hop.SSHHost, identityStamp), hostsStamp)
		if hop.TOTP != nil {
			fmt.Fprintln(hash, hop.TOTP.Prompt, stampFiles(hop.TOTP.Secret.File))
		}
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

func stampUnlessRenewed(host config.SSHHost, stamp string) string {
	if host.Renewal != nil {
		return host.Renewal.Command
	}
	return stamp
}
