package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/process"
)

// This file learns how the user's own ssh would reach a host. It asks ssh
// itself, so that Match, Include and the system's file mean what they always do.

// Destination is a host as it is typed. An empty User or a zero Port is left to ssh's config.
type Destination struct {
	User, Host string
	Port       int
}

var alias = regexp.MustCompile(`^\w[\w.:%+-]*$`)

// ParseDestination reads [ssh://][USER@]HOST[:PORT].
func ParseDestination(text string) (to Destination, err error) {
	to.Host = strings.TrimPrefix(strings.TrimSpace(text), "ssh://")
	if at := strings.LastIndex(to.Host, "@"); at >= 0 {
		to.User, err = address.ParseUser(to.Host[:at])
		if err != nil {
			return to, err
		}
		to.Host = to.Host[at+1:]
	}
	if host, port, err := net.SplitHostPort(to.Host); err == nil {
		to.Host = host
		to.Port, err = strconv.Atoi(port)
		if err != nil || to.Port < 1 || to.Port > 65535 {
			return to, fmt.Errorf("%q does not end in a port from 1 to 65535", text)
		}
	}
	to.Host = strings.Trim(to.Host, "[]")
	if !alias.MatchString(strings.TrimLeft(to.Host, ":")) {
		return to, fmt.Errorf("%q names no host; write it as for ssh, as in canary@login.example.org", text)
	}
	return to, nil
}

// Route is the way to a login name.
type Route struct {
	// Hosts are the jump hosts and then the login name.
	Hosts []Acquaintance
	// Family is "any", "ipv4" or "ipv6".
	Family string
	// UsesProxyCommand means that only ssh itself can go this way.
	UsesProxyCommand bool
}

// ResolveRoute reads file in place of the usual ones, if it is set. Without ssh on PATH, ssh's defaults hold.
func ResolveRoute(ctx context.Context, to Destination, file string) (Route, error) {
	const mostHops = 8
	route := Route{Family: "any"}
	for ahead := []Destination{to}; len(ahead) > 0; {
		last := len(ahead) - 1
		asked := ahead[last]
		settings, err := ask(ctx, asked, file)
		if err != nil {
			return route, err
		}
		host, err := settings.host(asked)
		if err != nil {
			return route, err
		}
		route.Hosts = slices.Insert(route.Hosts, 0, host)
		if len(route.Hosts) > mostHops {
			return route, errors.New("ssh's config has jump hosts that lead in a circle; mend its ProxyJump lines")
		}
		if len(route.Hosts) == 1 {
			route.Family = settings.family
		}
		// Only the first of a list of jump hosts is reached in its own way.
		ahead = ahead[:last]
		if last == 0 {
			route.UsesProxyCommand = route.UsesProxyCommand || settings.proxyCommand != ""
			tokens := strings.NewReplacer("%%", "%", "%h", host.Host, "%n", asked.Host, "%p", strconv.Itoa(host.Port), "%r", host.User)
			ahead, err = parseJumps(tokens.Replace(settings.proxyJump))
			if err != nil {
				return route, err
			}
		}
	}
	return route, nil
}

func parseJumps(list string) (jumps []Destination, err error) {
	for text := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		jump, err := ParseDestination(text)
		if err != nil {
			return nil, fmt.Errorf("ssh's ProxyJump: %w", err)
		}
		jumps = append(jumps, jump)
	}
	return jumps, nil
}

// settings are the lines of ssh -G that matter here.
type settings struct {
	user, hostName, hostKeyAlias, agent, family, proxyJump, proxyCommand string
	port                                                                 int
	keys, certificates, knownHosts                                       []string
	onlyKeys                                                             bool
}

func ask(ctx context.Context, to Destination, file string) (settings, error) {
	if _, err := exec.LookPath("ssh"); err != nil && file != "" {
		return settings{}, errors.New("there is no ssh on PATH to read " + file + "; install the OpenSSH client")
	} else if err != nil {
		return parse("identityfile ~/.ssh/id_ed25519\nidentityfile ~/.ssh/id_ecdsa\nidentityfile ~/.ssh/id_rsa\n" +
			"userknownhostsfile ~/.ssh/known_hosts\nglobalknownhostsfile /etc/ssh/ssh_known_hosts\n"), nil
	}
	args := []string{"-G", "-T"}
	file = cmp.Or(file, configInOtherHome())
	if file != "" {
		args = append(args, "-F", file)
	}
	if to.User != "" {
		args = append(args, "-l", to.User)
	}
	if to.Port != 0 {
		args = append(args, "-p", strconv.Itoa(to.Port))
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute) // a Match line may run anything
	defer cancel()
	output, err := process.Run(ctx, process.Command{Path: "ssh", Args: append(args, "--", to.Host)})
	if err != nil || output.Code != 0 {
		return settings{}, errors.Join(fmt.Errorf("ssh cannot read its own config: %s; mend it, or pass --ssh-config %s", output.Complaint(), os.DevNull), err)
	}
	return parse(output.Stdout), nil
}

// homes returns the folder that ssh takes for the user's home, and $HOME, which hpcanary follows.
func homes() (ofAccount, ours string) {
	ours, _ = os.UserHomeDir()
	if account, err := user.Current(); err == nil {
		return account.HomeDir, cmp.Or(ours, account.HomeDir)
	}
	return ours, ours
}

func configInOtherHome() string {
	if ofAccount, ours := homes(); ofAccount != ours && exists(filepath.Join(ours, ".ssh", "config")) {
		return filepath.Join(ours, ".ssh", "config")
	}
	return ""
}

func exists(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// ssh prints a list of paths with spaces between them, and does not quote those inside one.
var startOfPath = regexp.MustCompile(` ([/~%])`)

func parse(listing string) settings {
	found := settings{family: "any", agent: "SSH_AUTH_SOCK"}
	for line := range strings.Lines(listing) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		if value == "none" && key != "user" && key != "hostname" {
			value = ""
		}
		switch key {
		case "user":
			found.user = value
		case "hostname":
			found.hostName = value
		case "port":
			found.port, _ = strconv.Atoi(value)
		case "hostkeyalias":
			found.hostKeyAlias = value
		case "identityagent":
			found.agent = value
		case "addressfamily":
			found.family = strings.NewReplacer("inet6", "ipv6", "inet", "ipv4").Replace(value)
		case "proxyjump":
			found.proxyJump = value
		case "proxycommand":
			found.proxyCommand = value
		case "identitiesonly":
			found.onlyKeys = value == "yes"
		case "identityfile":
			found.keys = append(found.keys, value)
		case "certificatefile":
			found.certificates = append(found.certificates, value)
		case "userknownhostsfile":
			found.knownHosts = append(splitPaths(value), found.knownHosts...)
		case "globalknownhostsfile":
			found.knownHosts = append(found.knownHosts, splitPaths(value)...)
		}
	}
	return found
}

func splitPaths(list string) []string {
	return strings.Split(startOfPath.ReplaceAllString(list, "\n$1"), "\n")
}

func (s settings) host(to Destination) (host Acquaintance, err error) {
	local := ""
	if account, err := user.Current(); err == nil {
		local = account.Username
	}
	host.Host, err = address.ParseHost(cmp.Or(s.hostName, to.Host))
	if err != nil {
		return host, err
	}
	host.User, err = address.ParseUser(cmp.Or(s.user, to.User, local))
	if err != nil {
		return host, fmt.Errorf("%w; name one, as in canary@%s", err, to.Host)
	}
	host.Port = cmp.Or(s.port, to.Port, address.SSHPort)
	host.HostKeyAlias = s.hostKeyAlias
	host.OnlyKeys = s.onlyKeys
	ofAccount, home := homes()
	here, _ := os.Hostname()
	shortHere, _, _ := strings.Cut(here, ".")
	tokens := strings.NewReplacer("%%", "%", "%d", home, "%h", host.Host, "%n", to.Host, "%k", cmp.Or(s.hostKeyAlias, to.Host), "%l", here, "%L", shortHere,
		"%p", strconv.Itoa(host.Port), "%r", host.User, "%u", local, "%i", strconv.Itoa(os.Getuid()))
	expand := func(path string) string {
		path = os.ExpandEnv(tokens.Replace(path))
		for _, start := range []string{"~/", ofAccount + "/.ssh/known_hosts"} { // ssh has expanded only the second
			if strings.HasPrefix(path, start) {
				return filepath.Join(home, strings.TrimPrefix(strings.TrimPrefix(path, "~"), ofAccount))
			}
		}
		return path
	}
	existing := func(paths []string) (found []string) {
		for _, path := range paths {
			if path, err := filepath.Abs(expand(path)); err == nil && exists(path) && !slices.Contains(found, path) {
				found = append(found, path)
			}
		}
		return found
	}
	host.Keys = existing(s.keys)
	host.Certificates = existing(s.certificates)
	host.KnownHosts = existing(s.knownHosts)
	host.AgentSocket = expand(s.agent)
	if s.agent == "SSH_AUTH_SOCK" {
		host.AgentSocket = os.Getenv(s.agent)
	}
	return host, nil
}
