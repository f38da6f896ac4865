package config

import (
	"net/netip"
	"os/user"
	"regexp"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
)

// DefaultBackoff keeps refused logins well under the five in ten minutes at which fail2ban bans.
const DefaultBackoff = 5 * time.Minute

// Login is the way in to a cluster.
type Login struct {
	SSHHost
	// Addresses, if any, are used in place of a lookup of Host.
	Addresses []address.Endpoint
	// Resolver, if valid, is asked for Host in place of the system's servers.
	Resolver netip.AddrPort
	// Family is "ipv4", "ipv6" or "any".
	Family string
	// Jumps are passed through in order.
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
	// AgentSocket is the ssh-agent to use in place of $SSH_AUTH_SOCK.
	AgentSocket string
	KnownHosts  []string
	// HostKeyAlias is the name to verify in place of Host.
	HostKeyAlias     string
	LegacyAlgorithms bool
	// Section places the problems that only other packages can find.
	Section *yamlfile.Section
}

func readLogin(section *yamlfile.Section) *Login {
	var defaults SSHHost
	if current, err := user.Current(); err == nil {
		defaults.User = current.Username
		defaults.UserIsDefault = true
	}
	login := &Login{
		SSHHost:  readSSHHost(section, defaults),
		Resolver: yamlfile.Value(section, "resolver", address.ParseDNSServer, netip.AddrPort{}),
		Family:   yamlfile.Value(section, "family", yamlfile.OneOf("any", "ipv4", "ipv6"), "any"),
		Backoff:  yamlfile.Value(section, "backoff", units.ParseDuration, DefaultBackoff),
	}
	login.Addresses = slices.Concat(yamlfile.NonEmptyList(section, "addresses", address.ListParser(login.Port))...)
	for _, jump := range section.Sections("jump", "host") {
		login.Jumps = append(login.Jumps, readSSHHost(jump, login.SSHHost))
		jump.Finish()
	}
	login.readSystemSSH(section)
	section.Finish()
	return login
}

func (l *Login) readSystemSSH(section *yamlfile.Section) {
	l.ControlSocket = yamlfile.Value(section, "control_socket", section.LocalPath, "")
	l.SSHOptions = yamlfile.List(section, "ssh_options", yamlfile.Matching(regexp.MustCompile(`^\w+[= ].+$`), "an option of ssh's, such as GSSAPIAuthentication=yes"))
	l.SystemSSH = yamlfile.Value(section, "system_ssh", yamlfile.Bool, l.ControlSocket != "")
	unused := []string{"control_socket", "ssh_options"}
	fix := "it is for the system's ssh; set system_ssh: true, or remove it"
	if l.SystemSSH {
		unused = []string{"jump", "passphrase_file", "certificate", "ssh_agent", "resolver", "family", "legacy_algorithms", "host_key_alias"}
		fix = "the system's ssh does not read it; say it in ssh's own words under ssh_options"
	}
	for _, key := range unused {
		if section.Has(key) {
			section.Reject(key, fix)
		}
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
	host.Endpoint = yamlfile.Value(section, "host", yamlfile.WithVariables(func(text string) (endpoint address.Endpoint, err error) {
		if at := strings.LastIndex(text, "@"); at >= 0 {
			defaults.User, err = address.ParseUser(text[:at])
			if err != nil {
				return endpoint, err
			}
			text = text[at+1:]
			defaults.UserIsDefault = false
		}
		return address.Parse(text, address.SSHPort)
	}), address.Endpoint{Port: address.SSHPort})
	if section.Has("key") {
		defaults.PassphraseFile = ""
		defaults.Certificate = ""
	}
	host.Port = yamlfile.Value(section, "port", yamlfile.WithVariables(yamlfile.Int(1, 65535)), host.Port)
	host.User = yamlfile.Value(section, "user", yamlfile.WithVariables(address.ParseUser), defaults.User)
	host.UserIsDefault = defaults.UserIsDefault && !section.Has("user")
	host.Key = yamlfile.Value(section, "key", section.LocalPath, defaults.Key)
	host.PassphraseFile = yamlfile.Value(section, "passphrase_file", section.LocalPath, defaults.PassphraseFile)
	host.Certificate = yamlfile.Value(section, "certificate", section.LocalPath, defaults.Certificate)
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
