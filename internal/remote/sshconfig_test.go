package remote

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestParseDestination(t *testing.T) {
	for text, want := range map[string]Destination{
		"hawk": {"", "hawk", 0}, "me@ad.example.org@login:2222": {"me@ad.example.org", "login", 2222},
		"ssh://me@[2001:db8::1]:22": {"me", "2001:db8::1", 22}, "::1": {"", "::1", 0},
	} {
		if got, err := ParseDestination(text); err != nil || got != want {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "me@", "@hawk", "-oProxyCommand=x", "hawk:0", "hawk:ssh", "a b", "-l@hawk", "hawk;id"} {
		if got, err := ParseDestination(text); err == nil {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

// ssh -G contacts nothing.
func TestResolveFollowsTheRealSSH(t *testing.T) {
	if _, err := exec.LookPath("ssh"); err != nil {
		t.Skip("this test needs the OpenSSH client")
	}
	home := filepath.Join(t.TempDir(), "my home")
	t.Setenv("HOME", home)
	t.Setenv("SSH_AUTH_SOCK", "/run/agent")
	if err := os.MkdirAll(home+"/.ssh", 0o700); err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{"login.invalid-me": "", "known hosts": "", "config": `
Host hawk
  HostName Login.invalid
  IdentityFile ~/.ssh/%h-%r
  IdentityFile ~/.ssh/absent
  IdentitiesOnly yes
  IdentityAgent none
  AddressFamily inet
  UserKnownHostsFile "` + home + `/.ssh/known hosts" /absent
  ProxyJump first,you@second:2222
Host first
  ProxyJump outer
Host second
  ProxyJump ignored
Host circle
  ProxyJump round
Host round
  ProxyJump circle
Host behind
  ProxyJump %r@gate.%h
Host piped
  ProxyCommand nc %h %p
Host *
  User me
  GlobalKnownHostsFile /absent
`} {
		if err := os.WriteFile(filepath.Join(home, ".ssh", name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	route, err := ResolveRoute(t.Context(), Destination{Host: "hawk"}, "")
	var hops []string
	for _, host := range route.Hosts {
		hops = append(hops, fmt.Sprint(host.User, "@", host.Endpoint, " ", host.AgentSocket))
	}
	if got := strings.Join(hops, ", "); err != nil || route.Family != "ipv4" || got != "me@outer:22 /run/agent, me@first:22 /run/agent, you@second:2222 /run/agent, me@login.invalid:22 " {
		t.Fatalf("got %s, %s, %v", got, route.Family, err)
	}
	if last := route.Hosts[3]; fmt.Sprint(last.Keys, last.KnownHosts, last.OnlyKeys) != fmt.Sprintf("[%s/.ssh/login.invalid-me] [%[1]s/.ssh/known hosts] true", home) {
		t.Errorf("got %+v", last)
	}
	if route, err := ResolveRoute(t.Context(), Destination{User: "you", Host: "behind"}, ""); err != nil || route.Hosts[0].User+"@"+route.Hosts[0].Host != "you@gate.behind" {
		t.Errorf("got %+v, %v", route, err)
	}
	if route, err := ResolveRoute(t.Context(), Destination{Host: "piped"}, ""); err != nil || !route.UsesProxyCommand {
		t.Errorf("got %+v, %v", route, err)
	}
	if _, err := ResolveRoute(t.Context(), Destination{Host: "circle"}, ""); err == nil || !strings.Contains(err.Error(), "circle") {
		t.Errorf("got %v", err)
	}
	t.Setenv("PATH", home)
	if route, err := ResolveRoute(t.Context(), Destination{User: "me", Host: "hawk"}, ""); err != nil || route.Hosts[0].String() != "hawk:22" {
		t.Errorf("without ssh: got %+v, %v", route, err)
	}
}
