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
		"hawk":                         {Host: "hawk"},
		"me@ad.example.org@login:2222": {User: "me@ad.example.org", Host: "login", Port: 2222},
		"ssh://me@[2001:db8::1]:22":    {User: "me", Host: "2001:db8::1", Port: 22},
		"::1":                          {Host: "::1"},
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

const sampleSSHConfig = `
Host hawk
  HostName Login.invalid
  IdentityFile ~/.ssh/%h-%r
  IdentityFile ~/.ssh/absent
  IdentitiesOnly yes
  IdentityAgent none
  AddressFamily inet
  UserKnownHostsFile "HOME/.ssh/known hosts" /absent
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
`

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
	files := map[string]string{
		"login.invalid-me": "",
		"known hosts":      "",
		"config":           strings.ReplaceAll(sampleSSHConfig, "HOME", home),
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(home, ".ssh", name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	route, err := ResolveRoute(t.Context(), Destination{Host: "hawk"}, "")
	var hops []string
	for _, host := range route.Hosts {
		hops = append(hops, fmt.Sprint(host.User, "@", host.Endpoint, " ", host.AgentSocket))
	}
	const wantHops = "me@outer:22 /run/agent, me@first:22 /run/agent, you@second:2222 /run/agent, me@login.invalid:22 "
	if got := strings.Join(hops, ", "); err != nil || route.Family != "ipv4" || got != wantHops {
		t.Fatalf("got %s, %s, %v", got, route.Family, err)
	}
	last := route.Hosts[3]
	wantFiles := fmt.Sprintf("[%s/.ssh/login.invalid-me] [%[1]s/.ssh/known hosts] true", home)
	if fmt.Sprint(last.Keys, last.KnownHosts, last.OnlyKeys) != wantFiles {
		t.Errorf("got %+v", last)
	}
	route, err = ResolveRoute(t.Context(), Destination{User: "you", Host: "behind"}, "")
	if err != nil || route.Hosts[0].User+"@"+route.Hosts[0].Host != "you@gate.behind" {
		t.Errorf("got %+v, %v", route, err)
	}
	route, err = ResolveRoute(t.Context(), Destination{Host: "piped"}, "")
	if err != nil || !route.UsesProxyCommand {
		t.Errorf("got %+v, %v", route, err)
	}
	_, err = ResolveRoute(t.Context(), Destination{Host: "circle"}, "")
	if err == nil || !strings.Contains(err.Error(), "circle") {
		t.Errorf("got %v", err)
	}
	t.Setenv("PATH", home)
	route, err = ResolveRoute(t.Context(), Destination{User: "me", Host: "hawk"}, "")
	if err != nil || route.Hosts[0].String() != "hawk:22" {
		t.Errorf("without ssh: got %+v, %v", route, err)
	}
}
