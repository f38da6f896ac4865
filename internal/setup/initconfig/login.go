package initconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/remote"
	"hpcanary/results"
)

// introduce finds the way in, and writes it as the login's keys.
func (s *start) introduce(ctx context.Context) error {
	route, err := remote.ResolveRoute(ctx, s.To, s.SSHConfig)
	if err != nil {
		return err
	}
	last := &route.Hosts[len(route.Hosts)-1]
	s.name = cmp.Or(s.Cluster, clusterName(s.To.Host))
	if _, err := netip.ParseAddr(last.Host); err != nil && !route.UsesProxyCommand {
		s.query = last.Host
	}
	if s.Key != "" {
		for i := range route.Hosts {
			route.Hosts[i].Keys = slices.Insert(route.Hosts[i].Keys, 0, s.Key)
		}
		last.Keys = []string{s.Key}
		last.OnlyKeys = true
	}
	if s.SystemSSH || route.UsesProxyCommand {
		return s.useSystemSSH(last.User)
	}
	introduction := remote.Introduction{
		Hosts: route.Hosts, Family: route.Family, Timeout: loginTimeout, Memory: s.state, RetryNow: s.RetryLogin, Vouched: s.HostKeys, Confirm: s.Confirm,
	}
	met, err := introduction.Run(ctx)
	if err != nil {
		return explainLogin(err)
	}
	if len(route.Hosts) > 1 && met.Addresses[0].Address == last.Short(address.SSHPort) {
		s.query = "" // only the jump host knows the name
	}
	return s.describeLogin(met, route.Family)
}

func explainLogin(err error) error {
	failure, classified := errors.AsType[*fault.Error](err)
	switch {
	case !classified:
		return err
	case failure.Held:
		return fmt.Errorf("%w; once it is mended, add --retry-login", err)
	case failure.Reason == results.ReasonAuth:
		return fmt.Errorf("%w; check the user's name, install the key with ssh-copy-id, or name another with --key. For Kerberos, add --system-ssh", err)
	case failure.Reason == results.ReasonMFA:
		return fmt.Errorf("%w; a prober cannot answer, so see docs/restricted-account.md for a key without a second factor, or a control socket", err)
	case failure.Reason == results.ReasonHostKey:
		return fmt.Errorf("%w; ask the site whether the key has changed, and if so remove the old one with ssh-keygen -R", err)
	}
	return fmt.Errorf("%w; check that ssh itself can log in there from this host", err)
}

func (s *start) useSystemSSH(user string) error {
	if s.SSHConfig != "" {
		return errors.New("this login needs the system's ssh, which will read only its usual config; put the host there, and leave out --ssh-config")
	}
	if _, err := address.ParseHost(s.To.Host); err != nil {
		return err
	}
	s.login = fields{}.with("host", s.To.Host).with("user", user).with("key", s.local(s.Key)).with("system_ssh", "true")
	if s.To.Port != 0 {
		s.login = s.login.with("port", strconv.Itoa(s.To.Port))
	}
	s.Facts.Addresses = []string{s.To.Host}
	s.note("Logins go through the system's ssh, which picks one node. To test each, list them under the login's addresses.")
	return nil
}

func (s *start) describeLogin(met remote.Introduced, family string) (err error) {
	confirmed := ""
	if met.KnownHosts != nil {
		confirmed, err = s.writeBeside("known_hosts", strings.Join(met.KnownHosts, "\n")+"\n")
		if err != nil {
			return err
		}
	}
	var hops []fields
	for _, host := range met.Hosts {
		keys, err := s.describeHost(host, confirmed)
		if err != nil {
			return err
		}
		hops = append(hops, keys)
	}
	s.login = hops[len(hops)-1]
	if len(hops) > 1 {
		var jumps []string
		for _, jump := range hops[:len(hops)-1] {
			inherited := func(own field) bool { return own.key == "known_hosts" && slices.Contains(s.login, own) }
			jumps = append(jumps, slices.DeleteFunc(jump, inherited).inline())
		}
		s.login = s.login.withYAML("jump", "["+strings.Join(jumps, ", ")+"]")
	}
	hasNoRoute := func(greeting remote.Greeting) bool {
		return greeting.IsIPv6 && greeting.Failure != nil && greeting.Failure.Reason == results.ReasonProber
	}
	if slices.ContainsFunc(met.Addresses, hasNoRoute) && !slices.ContainsFunc(met.Addresses, func(greeting remote.Greeting) bool { return greeting.IsIPv6 && !hasNoRoute(greeting) }) {
		family = "ipv4"
		met.Addresses = slices.DeleteFunc(met.Addresses, hasNoRoute)
		s.note("This host cannot reach the login name's IPv6 addresses, so they are not tested.")
	}
	if family != "any" {
		s.login = s.login.with("family", family)
	}
	for _, greeting := range met.Addresses {
		s.Facts.Addresses = append(s.Facts.Addresses, greeting.Address)
	}
	return nil
}

func (s *start) describeHost(host remote.IntroducedHost, confirmed string) (keys fields, err error) {
	if host.PublicKey != "" { // it picks the one key out of the agent's, so that no other is ever offered
		host.Key, err = s.writeBeside("pub", host.PublicKey)
		if err != nil {
			return nil, err
		}
	}
	keys = keys.with("host", host.Host)
	if host.Port != address.SSHPort {
		keys = keys.with("port", strconv.Itoa(host.Port))
	}
	keys = keys.with("user", host.User).with("key", s.local(host.Key)).with("certificate", s.local(host.Certificate)).with("host_key_alias", host.HostKeyAlias)
	if host.NeedsAgent {
		s.note("The key is in your ssh-agent, which a daemon will not have. Before you leave one running, give it a key of its own.")
	}
	if host.NeedsAgent && host.AgentSocket != os.Getenv("SSH_AUTH_SOCK") {
		keys = keys.with("ssh_agent", s.local(host.AgentSocket))
	}
	var files []string
	for _, file := range append(host.KnownHosts, confirmed) {
		if file != "" {
			files = append(files, s.local(file))
		}
	}
	return keys.withList("known_hosts", files...), nil
}

// local writes a path so that the config can be moved with the files beside it.
func (s *start) local(path string) string {
	if path != "" && filepath.Dir(path) == filepath.Dir(s.Path) {
		return filepath.Base(path)
	}
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path, home+"/.ssh/") {
		return "~" + path[len(home):]
	}
	return path
}

// writeBeside makes a new file that is named after the config.
func (s *start) writeBeside(ending, text string) (path string, err error) {
	const mostTries = 100
	stem := strings.TrimSuffix(s.Path, filepath.Ext(s.Path))
	path = stem + "." + ending
	for try := 2; try < mostTries; try++ {
		err = s.create(path, text)
		if !errors.Is(err, fs.ErrExist) {
			break
		}
		path = fmt.Sprint(stem, ".", try, ".", ending)
	}
	return path, err
}

// create never replaces a file, and follows no link.
func (s *start) create(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	s.Files = append(s.Files, path)
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
