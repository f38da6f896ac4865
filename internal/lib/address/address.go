// Package address reads host names, addresses, ports and URLs.
package address

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"hpcanary/internal/lib/hostlist"
)

// These are the usual ports, which a target's name leaves out.
const (
	SSHPort = 22
	DNSPort = 53
)

// Endpoint is a host name or an IP address, with a port.
type Endpoint struct {
	Host string
	Port int
}

func (e Endpoint) String() string { return net.JoinHostPort(e.Host, strconv.Itoa(e.Port)) }

// Short leaves out the port if it is the usual one.
func (e Endpoint) Short(usualPort int) string {
	if e.Port == usualPort {
		return e.Host
	}
	return e.String()
}

// From converts an IP address and port to an Endpoint.
func From(ip netip.AddrPort) Endpoint {
	return Endpoint{Host: ip.Addr().Unmap().String(), Port: int(ip.Port())}
}

var (
	hostName      = regexp.MustCompile(`^(?:\w[\w-]*\.)*\w[\w-]*\.?$`)
	userName      = regexp.MustCompile(`^\w[\w.@\\$-]*$`)
	digitsAndDots = regexp.MustCompile(`^[\d.]+$`)
)

// ParseUser reads the name of an account on an ssh server.
func ParseUser(text string) (string, error) {
	if !userName.MatchString(text) {
		return "", fmt.Errorf("%q is not an account name", text)
	}
	return text, nil
}

// ParseHost reads an IP address or a host name, and returns it in lower case.
func ParseHost(text string) (string, error) {
	const longestName, longestLabel = 254, 63
	ip, err := netip.ParseAddr(text)
	hasValidZone := ip.Zone() == "" || hostName.MatchString(ip.Zone()) // the library takes any text for a zone
	if err == nil && hasValidZone {
		return ip.Unmap().String(), nil
	}
	labels := strings.Split(text, ".")
	hasLongLabel := slices.ContainsFunc(labels, func(label string) bool { return len(label) > longestLabel })
	isTooLong := len(text) > longestName || hasLongLabel
	if isTooLong || !hostName.MatchString(text) || digitsAndDots.MatchString(text) {
		return "", fmt.Errorf("%q is neither a host name nor an IP address", text)
	}
	return strings.ToLower(text), nil
}

// Parse reads HOST or HOST:PORT. If defaultPort is 0, the port must be written.
func Parse(text string, defaultPort int) (Endpoint, error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		if defaultPort == 0 {
			return Endpoint{}, fmt.Errorf("%q is not HOST:PORT, such as licence.example.org:27000 or \"[2001:db8::1]:443\"", text)
		}
		host = strings.Trim(text, "[]")
		port = strconv.Itoa(defaultPort)
	}
	number, isValid := parsePort(port)
	if !isValid {
		return Endpoint{}, fmt.Errorf("%q is not HOST:PORT with a port from 1 to 65535", text)
	}
	host, err = ParseHost(host)
	return Endpoint{Host: host, Port: number}, err
}

func parsePort(text string) (port int, isValid bool) {
	number, err := strconv.ParseUint(text, 10, 16)
	return int(number), err == nil && number != 0
}

// ListParser returns a reader of endpoints that may be written as a host list,
// as in licence[1-3]:27000.
func ListParser(defaultPort int) func(string) ([]Endpoint, error) {
	return func(text string) (endpoints []Endpoint, err error) {
		names := []string{text}
		isIPv6 := strings.HasPrefix(text, "[") // any other bracket starts a range
		if !isIPv6 {
			names, err = hostlist.Expand(text)
			if err != nil {
				return nil, err
			}
		}
		if len(names) == 0 {
			return nil, fmt.Errorf("%q names no host", text)
		}
		for _, name := range names {
			endpoint, err := Parse(name, defaultPort)
			if err != nil {
				return nil, err
			}
			endpoints = append(endpoints, endpoint)
		}
		return endpoints, nil
	}
}

// ParseDNSServer reads an IP address with an optional port. A name is refused,
// because looking it up would test some other server too.
func ParseDNSServer(text string) (netip.AddrPort, error) {
	if endpoint, err := Parse(text, DNSPort); err == nil {
		if server, err := netip.ParseAddrPort(endpoint.String()); err == nil {
			return server, nil
		}
	}
	return netip.AddrPort{}, fmt.Errorf("%q is not a DNS server's IP address, such as 192.0.2.53 or 192.0.2.53:5353", text)
}

// ErrNotURL does not quote the text, which may be a secret.
var ErrNotURL = errors.New("it is not an http or https URL; write it as in https://host.example.org/path")

// ParseURL reads the address of a web server. Its errors never quote the text.
func ParseURL(text string) (*url.URL, error) {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Hostname() == "" || (parsed.Scheme != "http" && parsed.Scheme != "https") {
		return nil, ErrNotURL
	}
	if _, isValid := parsePort(parsed.Port()); parsed.Port() != "" && !isValid {
		return nil, errors.New("its port is not one from 1 to 65535; write it as in https://host.example.org:8443/path")
	}
	return parsed, nil
}
