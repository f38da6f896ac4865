package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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

// sshSettings are the lines of ssh -G that matter here.
type sshSettings struct {
	user         string
	hostName     string
	port         int
	hostKeyAlias string
	family       string
	proxyJump    string
	proxyCommand string
	agent        string
	onlyKeys     bool
	keys         []string
	certificates []string
	knownHosts   []string
}

// defaultSettings stand in for ssh -G on a host without ssh.
const defaultSettings = `identityfile ~/.ssh/id_ed25519
identityfile ~/.ssh/id_ecdsa
identityfile ~/.ssh/id_rsa
userknownhostsfile ~/.ssh/known_hosts
globalknownhostsfile /etc/ssh/ssh_known_hosts
`

// askSSH runs ssh -G, which prints its settings for a host and connects to nothing.
func askSSH(ctx context.Context, to Destination, file string) (sshSettings, error) {
	if _, err := exec.LookPath("ssh"); err != nil {
		if file != "" {
			return sshSettings{}, errors.New("there is no ssh on PATH to read " + file + "; install the OpenSSH client")
		}
		return parseSettings(defaultSettings), nil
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
		failure := fmt.Errorf("ssh cannot read its own config: %s; mend it, or pass --ssh-config %s", output.Complaint(), os.DevNull)
		return sshSettings{}, errors.Join(failure, err)
	}
	return parseSettings(output.Stdout), nil
}

// homes returns the account's home folder, which ssh uses, and $HOME, which hpcanary uses.
func homes() (accountHome, ourHome string) {
	ourHome, _ = os.UserHomeDir()
	account, err := user.Current()
	if err != nil {
		return ourHome, ourHome
	}
	return account.HomeDir, cmp.Or(ourHome, account.HomeDir)
}

// configInOtherHome returns the ssh config under $HOME, if there is one that ssh would not find by itself.
func configInOtherHome() string {
	accountHome, ourHome := homes()
	file := filepath.Join(ourHome, ".ssh", "config")
	if accountHome != ourHome && isRegularFile(file) {
		return file
	}
	return ""
}

func isRegularFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func parseSettings(listing string) sshSettings {
	found := sshSettings{family: "any", agent: "SSH_AUTH_SOCK"}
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

var startOfPath = regexp.MustCompile(` ([/~%])`)

// splitPaths splits only at a space before the start of a path, because ssh does not quote the spaces inside one.
func splitPaths(list string) []string {
	return strings.Split(startOfPath.ReplaceAllString(list, "\n$1"), "\n")
}

// host fills in ssh's defaults, and keeps only the files that exist.
func (s sshSettings) host(to Destination) (host RouteHost, err error) {
	localUser := ""
	if account, err := user.Current(); err == nil {
		localUser = account.Username
	}
	host.Host, err = address.ParseHost(cmp.Or(s.hostName, to.Host))
	if err != nil {
		return host, err
	}
	host.User, err = address.ParseUser(cmp.Or(s.user, to.User, localUser))
	if err != nil {
		return host, fmt.Errorf("%w; name one, as in canary@%s", err, to.Host)
	}
	host.Port = cmp.Or(s.port, to.Port, address.SSHPort)
	host.HostKeyAlias = s.hostKeyAlias
	host.OnlyKeys = s.onlyKeys

	paths := newPathExpander(host, to, localUser)
	host.Keys = paths.existing(s.keys)
	host.Certificates = paths.existing(s.certificates)
	host.KnownHosts = paths.existing(s.knownHosts)
	host.AgentSocket = paths.expand(s.agent)
	if s.agent == "SSH_AUTH_SOCK" {
		host.AgentSocket = os.Getenv(s.agent)
	}
	return host, nil
}

// pathExpander expands what ssh -G leaves in a path: the % tokens, variables and ~.
type pathExpander struct {
	tokens               *strings.Replacer
	accountHome, ourHome string
}

func newPathExpander(host RouteHost, to Destination, localUser string) pathExpander {
	accountHome, ourHome := homes()
	localHost, _ := os.Hostname()
	shortLocalHost, _, _ := strings.Cut(localHost, ".")
	tokens := strings.NewReplacer(
		"%%", "%",
		"%d", ourHome,
		"%h", host.Host,
		"%n", to.Host,
		"%k", cmp.Or(host.HostKeyAlias, to.Host),
		"%l", localHost,
		"%L", shortLocalHost,
		"%p", strconv.Itoa(host.Port),
		"%r", host.User,
		"%u", localUser,
		"%i", strconv.Itoa(os.Getuid()),
	)
	return pathExpander{tokens: tokens, accountHome: accountHome, ourHome: ourHome}
}

func (e pathExpander) expand(path string) string {
	path = os.ExpandEnv(e.tokens.Replace(path))
	// ssh has already expanded the ~ of its default known_hosts, but to the account's home.
	isInHome := strings.HasPrefix(path, "~/") || strings.HasPrefix(path, e.accountHome+"/.ssh/known_hosts")
	if !isInHome {
		return path
	}
	path = strings.TrimPrefix(path, "~")
	path = strings.TrimPrefix(path, e.accountHome)
	return filepath.Join(e.ourHome, path)
}

// existing returns the absolute path of each file that exists, once.
func (e pathExpander) existing(paths []string) (found []string) {
	for _, path := range paths {
		absolute, err := filepath.Abs(e.expand(path))
		if err == nil && isRegularFile(absolute) && !slices.Contains(found, absolute) {
			found = append(found, absolute)
		}
	}
	return found
}
