package remote

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// FuzzDestinationsAndListings starts no ssh. It checks that nothing which is read could be taken for one of ssh's options.
func FuzzDestinationsAndListings(f *testing.F) {
	f.Add("ssh://canary@[2001:db8::1]:2222", "user u\nhostname h\nport 22\nproxyjump a@b:1,[::1]:2\n"+
		"identityfile ~/%h/${HOME}\nuserknownhostsfile /a b ~/c\nidentityagent none\n")
	f.Add("hawk", "addressfamily inet6\nidentitiesonly yes\nhostkeyalias k\n")
	f.Fuzz(func(t *testing.T, typed, listing string) {
		settings := parseSettings(listing)
		destinations, _ := parseJumps(settings.proxyJump)
		if to, err := ParseDestination(typed); err == nil {
			destinations = append(destinations, to)
		}
		for _, to := range destinations {
			looksLikeOption := strings.HasPrefix(to.Host, "-") || strings.HasPrefix(to.User, "-")
			hasShellSyntax := strings.ContainsAny(to.Host+to.User, " \n'\"`;")
			if to.Host == "" || looksLikeOption || hasShellSyntax || to.Port < 0 || to.Port > 65535 {
				t.Errorf("got %+v", to)
			}
			host, err := settings.host(to)
			hasRelativeKey := slices.ContainsFunc(host.Keys, func(key string) bool { return !filepath.IsAbs(key) })
			if err == nil && (host.Host == "" || host.User == "" || hasRelativeKey) {
				t.Errorf("got %+v", host)
			}
		}
	})
}
