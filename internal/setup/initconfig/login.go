package initconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"hpcanary/config"
	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/credential"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/remote"
	"hpcanary/results"
)

// findLogin finds the way in, and keeps it as the keys of the cluster's login.
func (w *writer) findLogin(ctx context.Context) error {
	route, err := remote.ResolveRoute(ctx, w.To, w.SSHConfig)
	if err != nil {
		return err
	}
	last := &route.Hosts[len(route.Hosts)-1]
	w.name = cmp.Or(w.Cluster, clusterName(w.To.Host))
	_, err = netip.ParseAddr(last.Host)
	isName := err != nil
	if isName && !route.UsesProxyCommand {
		w.query = last.Host
	}
	if err := w.renewFirst(ctx); err != nil {
		return err
	}
	if w.Key != "" {
		for i := range route.Hosts {
			route.Hosts[i].Keys = slices.Insert(route.Hosts[i].Keys, 0, w.Key)
		}
		last.Keys = []string{w.Key}
		last.OnlyKeys = true
	}
	if w.SystemSSH || route.UsesProxyCommand {
		return w.useSystemSSH(last.User)
	}
	introduction := remote.FirstLogin{
		Hosts:               route.Hosts,
		Family:              route.Family,
		Timeout:             loginTimeout,
		Memory:              w.state,
		RetryNow:            w.RetryLogin,
		TrustedFingerprints: w.HostKeys,
		Confirm:             w.Confirm,
	}
	met, err := introduction.Run(ctx)
	if err != nil {
		return explainLogin(err)
	}
	if len(route.Hosts) > 1 && met.Addresses[0].Address == last.Short(address.SSHPort) {
		w.query = "" // only the jump host knows the name
	}
	return w.describeLogin(met, route.Family)
}

// renewFirst is for the first logins, which are made without a config.
func (w *writer) renewFirst(ctx context.Context) error {
	if w.Renew == "" {
		return nil
	}
	if w.Key == "" {
		return errors.New("--renew needs --key, with the key that the command writes or has signed")
	}
	renewal := &credential.Renewal{Command: w.Renew, Folder: filepath.Dir(w.Path), Timeout: config.DefaultRenewTimeout}
	renewal.Files = []string{w.Key, config.CertificateBeside(w.Key)}
	_, err := remote.Renew(ctx, config.SSHHost{Key: w.Key, Renewal: renewal})
	return err
}

func explainLogin(err error) error {
	failure, classified := errors.AsType[*fault.Error](err)
	switch {
	case !classified:
		return err
	case failure.Held:
		return fmt.Errorf("%w; once it is mended, add --retry-login", err)
	case failure.Reason == results.ReasonAuth:
		return fmt.Errorf("%w; check the user's name, install the key with ssh-copy-id, or name another with --key. "+
			"For Kerberos, add --system-ssh", err)
	case failure.Reason == results.ReasonMFA:
		return fmt.Errorf("%w; init answers no question, so see docs/restricted-account.md "+
			"for a key without a second factor, or docs/logins.md for one-time codes", err)
	case failure.Reason == results.ReasonHostKey:
		return fmt.Errorf("%w; ask the site whether the key has changed, and if so remove the old one with ssh-keygen -R", err)
	}
	return fmt.Errorf("%w; check that ssh itself can log in there from this host", err)
}

func (w *writer) useSystemSSH(user string) error {
	if w.SSHConfig != "" {
		return errors.New("this login needs the system's ssh, which will read only its usual config; " +
			"put the host there, and leave out --ssh-config")
	}
	if _, err := address.ParseHost(w.To.Host); err != nil {
		return err
	}
	w.login = fields{}.with("host", w.To.Host).with("user", user)
	w.login = w.login.with("key", w.portablePath(w.Key)).with("renew", w.Renew).with("system_ssh", "true")
	if w.To.Port != 0 {
		w.login = w.login.with("port", strconv.Itoa(w.To.Port))
	}
	w.Facts.Addresses = []string{w.To.Host}
	w.note("Logins go through the system's ssh, which picks one node. To test each, list them under the login's addresses.")
	return nil
}

func (w *writer) describeLogin(met remote.FirstLoginResult, family string) (err error) {
	confirmed := ""
	if met.KnownHosts != nil {
		confirmed, err = w.writeBeside("known_hosts", strings.Join(met.KnownHosts, "\n")+"\n")
		if err != nil {
			return err
		}
	}
	var hops []fields
	for _, host := range met.Hosts {
		keys, err := w.describeHost(host, confirmed)
		if err != nil {
			return err
		}
		hops = append(hops, keys)
	}
	w.login = hops[len(hops)-1]
	if len(hops) > 1 {
		var jumps []string
		for _, jump := range hops[:len(hops)-1] {
			inherited := func(own field) bool { return own.key == "known_hosts" && slices.Contains(w.login, own) }
			jumps = append(jumps, slices.DeleteFunc(jump, inherited).inline())
		}
		w.login = w.login.withYAML("jump", "["+strings.Join(jumps, ", ")+"]")
	}
	if lacksIPv6(met.Addresses) {
		family = "ipv4"
		met.Addresses = slices.DeleteFunc(met.Addresses, hasNoRoute)
		w.note("This host cannot reach the login name's IPv6 addresses, so they are not tested.")
	}
	if family != "any" {
		w.login = w.login.with("family", family)
	}
	for _, greeting := range met.Addresses {
		w.Facts.Addresses = append(w.Facts.Addresses, greeting.Address)
	}
	return nil
}

// hasNoRoute reports whether the address is one of IPv6 that this host cannot reach.
func hasNoRoute(greeting remote.AddressLogin) bool {
	return greeting.IsIPv6 && greeting.Failure != nil && greeting.Failure.Reason == results.ReasonProber
}

// lacksIPv6 reports whether there are IPv6 addresses, and this host has a route to none of them.
func lacksIPv6(greetings []remote.AddressLogin) bool {
	hasRoute := func(greeting remote.AddressLogin) bool { return greeting.IsIPv6 && !hasNoRoute(greeting) }
	return slices.ContainsFunc(greetings, hasNoRoute) && !slices.ContainsFunc(greetings, hasRoute)
}

// describeHost gives the keys for a login or a jump host. confirmed, if set, is the file of newly confirmed host keys.
func (w *writer) describeHost(host remote.VerifiedHost, confirmed string) (keys fields, err error) {
	if host.PublicKey != "" { // it picks the one key out of the agent's, so that no other is ever offered
		host.Key, err = w.writeBeside("pub", host.PublicKey)
		if err != nil {
			return nil, err
		}
	}
	keys = keys.with("host", host.Host)
	if host.Port != address.SSHPort {
		keys = keys.with("port", strconv.Itoa(host.Port))
	}
	keys = keys.with("user", host.User)
	keys = keys.with("key", w.portablePath(host.Key))
	keys = keys.with("certificate", w.portablePath(host.Certificate))
	if host.Key == w.Key {
		keys = keys.with("renew", w.Renew)
	}
	keys = keys.with("host_key_alias", host.HostKeyAlias)
	if host.NeedsAgent {
		w.note("The key is in your ssh-agent, which a daemon will not have. Before you leave one running, give it a key of its own.")
	}
	if host.NeedsAgent && host.AgentSocket != os.Getenv("SSH_AUTH_SOCK") {
		keys = keys.with("ssh_agent", w.portablePath(host.AgentSocket))
	}
	var files []string
	for _, file := range append(host.KnownHosts, confirmed) {
		if file != "" {
			files = append(files, w.portablePath(file))
		}
	}
	return keys.withList("known_hosts", files...), nil
}
