package remote

import (
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"hpcanary/config"
	"hpcanary/internal/lib/address"
)

// Destination is a host as it is typed. An empty User or a zero Port is left to ssh's config.
type Destination struct {
	User, Host string
	Port       int
}

var hostAlias = regexp.MustCompile(`^\w[\w.:%+-]*$`)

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
	if !hostAlias.MatchString(strings.TrimLeft(to.Host, ":")) {
		return to, fmt.Errorf("%q names no host; write it as for ssh, as in canary@login.example.org", text)
	}
	return to, nil
}

// Route is the way to a login name.
type Route struct {
	// Hosts are the jump hosts and then the login name.
	Hosts []RouteHost
	// Family is "any", "ipv4" or "ipv6".
	Family string
	// UsesProxyCommand means that only ssh itself can go this way.
	UsesProxyCommand bool
}

// RouteHost is a server as the user's own ssh knows it. Its Key is not yet chosen from its Keys.
type RouteHost struct {
	config.SSHHost
	Keys, Certificates []string
	// OnlyKeys means that an ssh-agent's other keys are not to be offered.
	OnlyKeys bool
}

// ResolveRoute learns how the user's own ssh would reach a host. It asks ssh itself, so that Match,
// Include and the system's file mean what they always do. If file is set, ssh reads it in place
// of its usual config. Without ssh on PATH, ssh's defaults hold.
func ResolveRoute(ctx context.Context, to Destination, file string) (Route, error) {
	const maxHops = 8
	route := Route{Family: "any"}
	// The route is built backwards, from the login name towards this host.
	remaining := []Destination{to}
	for len(remaining) > 0 {
		next := remaining[len(remaining)-1]
		remaining = remaining[:len(remaining)-1]
		settings, err := askSSH(ctx, next, file)
		if err != nil {
			return route, err
		}
		host, err := settings.host(next)
		if err != nil {
			return route, err
		}
		route.Hosts = slices.Insert(route.Hosts, 0, host)
		if len(route.Hosts) > maxHops {
			return route, errors.New("ssh's config has jump hosts that lead in a circle; mend its ProxyJump lines")
		}
		if len(route.Hosts) == 1 {
			route.Family = settings.family
		}
		if len(remaining) > 0 {
			continue // in a list of jump hosts, ssh follows the proxy settings of only the first
		}
		if settings.proxyCommand != "" {
			route.UsesProxyCommand = true
		}
		tokens := strings.NewReplacer("%%", "%", "%h", host.Host, "%n", next.Host, "%p", strconv.Itoa(host.Port), "%r", host.User)
		remaining, err = parseJumps(tokens.Replace(settings.proxyJump))
		if err != nil {
			return route, err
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
