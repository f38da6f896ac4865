package config

import (
	"cmp"
	"net/netip"
	"os/user"
	"regexp"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/credential"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
)

// DefaultBackoff keeps refused logins well under five in ten minutes, which is when fail2ban bans a host.
const DefaultBackoff = 5 * time.Minute

// Login is the way in to a cluster.
type Login struct {
	SSHHost
	// Addresses, if any, are used in place of a lookup of Host.
	Addresses []address.Endpoint
	// Resolver, if valid, is the DNS server that looks up Host, in place of the system's.
	Resolver netip.AddrPort
	// Family is "ipv4", "ipv6" or "any".
	Family string
	// Jumps are the jump hosts, in the order in which a connection passes through them.
	Jumps []SSHHost
	// SystemSSH hands every connection to the ssh program, with its own config.
	SystemSSH bool
	// ControlSocket, if set, is the only way in that the ssh program may take.
	ControlSocket string
	// SSHOptions are passed to the ssh program, each after -o.
	SSHOptions []string
	// Backoff is the first pause after a refused login.
	Backoff time.Duration
}

// SSHHost is an ssh server and the credentials for it. Paths are absolute.
type SSHHost struct {
	address.Endpoint
	User string
	// UserIsDefault means that User is only the name of the account that runs the prober.
	UserIsDefault  bool
	Key            string
	PassphraseFile string
	Certificate    string
	// Renewal, if set, writes Key and its certificate. TOTP is set if the server asks for a one-time code.
	Renewal *credential.Renewal
	TOTP    *TOTP
	// AgentSocket is the ssh-agent to use in place of $SSH_AUTH_SOCK.
	AgentSocket string
	KnownHosts  []string
	// HostKeyAlias is the name to verify in place of Host.
	HostKeyAlias     string
	LegacyAlgorithms bool
	// Section lets other packages report a problem at its line in the file.
	Section *yamlfile.Section
}

// Hosts are the jump hosts and then the login name.
func (l *Login) Hosts() []SSHHost { return append(slices.Clip(l.Jumps), l.SSHHost) }

// NeedsPreparing reports whether a login may have to wait for a renewal or a one-time code.
func (l *Login) NeedsPreparing() bool {
	return slices.ContainsFunc(l.Hosts(), func(host SSHHost) bool { return host.Renewal != nil || host.TOTP != nil })
}

// CertificateBeside is where ssh looks for a key's certificate.
func CertificateBeside(keyFile string) string {
	return strings.TrimSuffix(keyFile, ".pub") + "-cert.pub"
}

func readLogin(section *yamlfile.Section) *Login {
	var defaults SSHHost
	current, err := user.Current()
	if err == nil {
		defaults.User = current.Username
		defaults.UserIsDefault = true
	}
	login := &Login{
		SSHHost:  readSSHHost(section, defaults),
		Resolver: yamlfile.Value(section, "resolver", address.ParseDNSServer, netip.AddrPort{}),
		Family:   yamlfile.Value(section, "family", yamlfile.OneOf("any", "ipv4", "ipv6"), "any"),
		Backoff:  yamlfile.Value(section, "backoff", units.ParseDuration, DefaultBackoff),
	}
	hostLists := yamlfile.NonEmptyList(section, "addresses", address.ListParser(login.Port))
	login.Addresses = slices.Concat(hostLists...)
	for _, jump := range section.Sections("jump", "host") {
		login.Jumps = append(login.Jumps, readSSHHost(jump, login.SSHHost))
		jump.Finish()
	}
	login.rejectSharedCodes()
	login.readSystemSSH(section)
	section.Finish()
	return login
}

func (l *Login) rejectSharedCodes() {
	var secrets []Secret
	for _, host := range l.Hosts() {
		if host.TOTP == nil {
			continue
		}
		if slices.Contains(secrets, host.TOTP.Secret) {
			host.Section.Reject("totp", "another host on the way has that secret, and one login may not use a code twice; "+
				"ask the site to ask only once")
		}
		secrets = append(secrets, host.TOTP.Secret)
	}
}

// These keys of a login work with only one of the two ssh clients: the system's program, or the one that is built in.
var (
	systemSSHKeys  = []string{"control_socket", "ssh_options"}
	builtInSSHKeys = []string{
		"jump", "passphrase_file", "certificate", "ssh_agent", "resolver", "family", "legacy_algorithms", "host_key_alias",
	}
)

// readSystemSSH reads which client is used, and rejects the keys that this client would ignore.
func (l *Login) readSystemSSH(section *yamlfile.Section) {
	l.ControlSocket = yamlfile.Value(section, "control_socket", section.LocalPath, "")
	parseOption := yamlfile.Matching(regexp.MustCompile(`^\w+[= ].+$`), "an option of ssh's, such as GSSAPIAuthentication=yes")
	l.SSHOptions = yamlfile.List(section, "ssh_options", parseOption)
	l.SystemSSH = yamlfile.Value(section, "system_ssh", yamlfile.Bool, l.ControlSocket != "")
	unused := systemSSHKeys
	fix := "it is for the system's ssh; set system_ssh: true, or remove it"
	if l.SystemSSH {
		unused = builtInSSHKeys
		fix = "the system's ssh does not read it; say it in ssh's own words under ssh_options"
	}
	for _, key := range unused {
		if section.Has(key) {
			section.Reject(key, fix)
		}
	}
	if l.SystemSSH && section.Has("totp") {
		section.Reject("totp", "only the built-in client answers for a code; remove system_ssh or totp")
	}
	if l.ControlSocket != "" && section.Has("addresses") {
		section.Reject("addresses", "a control socket leads to one node only; remove one of the two")
	}
}

// readSSHHost takes the account, the credentials and known_hosts from defaults
// where the section has none of its own.
func readSSHHost(section *yamlfile.Section, defaults SSHHost) SSHHost {
	section.Require("host", "login.example.org")
	host := SSHHost{Section: section}
	// parseHost reads [USER@]HOST[:PORT]. That user becomes the default, so the key user overrides it.
	parseHost := func(text string) (endpoint address.Endpoint, err error) {
		if at := strings.LastIndex(text, "@"); at >= 0 {
			defaults.User, err = address.ParseUser(text[:at])
			if err != nil {
				return endpoint, err
			}
			defaults.UserIsDefault = false
			text = text[at+1:]
		}
		return address.Parse(text, address.SSHPort)
	}
	host.Endpoint = yamlfile.Value(section, "host", yamlfile.WithVariables(parseHost), address.Endpoint{Port: address.SSHPort})
	if section.Has("key") { // the passphrase, the certificate and their renewal belong to the default key
		defaults.PassphraseFile = ""
		defaults.Certificate = ""
		defaults.Renewal = nil
	}
	parsePort := yamlfile.Int(1, 65535)
	host.Port = yamlfile.Value(section, "port", yamlfile.WithVariables(parsePort), host.Port)
	host.User = yamlfile.Value(section, "user", yamlfile.WithVariables(address.ParseUser), defaults.User)
	host.UserIsDefault = defaults.UserIsDefault && !section.Has("user")
	host.Key = yamlfile.Value(section, "key", section.LocalPath, defaults.Key)
	host.PassphraseFile = yamlfile.Value(section, "passphrase_file", section.LocalPath, defaults.PassphraseFile)
	host.Certificate = yamlfile.Value(section, "certificate", section.LocalPath, defaults.Certificate)
	var renewed []string
	if host.Key != "" {
		renewed = []string{host.Key, cmp.Or(host.Certificate, CertificateBeside(host.Key))}
	}
	host.Renewal = cmp.Or(ReadRenewal(section, renewed...), defaults.Renewal)
	host.TOTP = readTOTP(section)
	host.AgentSocket = yamlfile.Value(section, "ssh_agent", section.LocalPath, defaults.AgentSocket)
	host.HostKeyAlias = yamlfile.Value(section, "host_key_alias", address.ParseHost, "")
	host.LegacyAlgorithms = yamlfile.Value(section, "legacy_algorithms", yamlfile.Bool, false)
	host.KnownHosts = yamlfile.NonEmptyList(section, "known_hosts", section.LocalPath)
	if host.KnownHosts == nil {
		host.KnownHosts = defaults.KnownHosts
	}
	if host.User == "" {
		section.Require("user", "canary")
	}
	return host
}
