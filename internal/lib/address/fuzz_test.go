package address

import (
	"strings"
	"testing"
)

// FuzzEndpoints checks that what is read can be written and read again, and is safe as a target and as an argument to ssh.
func FuzzEndpoints(f *testing.F) {
	for _, seed := range []string{
		"Login.example.org.", "licence[1-3]:27000", "[2001:db8::1]:443",
		"::ffff:192.0.2.1", "fe80::1%eth0", "fe80::1%a b", "https://h:1/p",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		endpoints, _ := ListParser(SSHPort)(text)
		if one, err := Parse(text, SSHPort); err == nil {
			endpoints = append(endpoints[:min(len(endpoints), 10)], one)
		}
		for _, endpoint := range endpoints[:min(len(endpoints), 11)] {
			again, err := Parse(endpoint.String(), 0)
			isUnsafe := endpoint.Host[0] == '-' || strings.ContainsAny(endpoint.Host, " \n\"'$;/")
			if err != nil || again != endpoint || isUnsafe {
				t.Errorf("%+v became %+v: %v", endpoint, again, err)
			}
		}
		if server, err := ParseDNSServer(text); err == nil && (!server.IsValid() || server.Port() == 0) {
			t.Errorf("got the server %v", server)
		}
		if parsed, err := ParseURL(text); err == nil && parsed.Host == "" {
			t.Errorf("got the URL %v", parsed)
		}
	})
}
