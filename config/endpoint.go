package config

import (
	"errors"
	"net/url"
	"strings"

	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/yamlfile"
)

// Endpoint is an HTTP address to send to. Its path may be a secret, so only its host is ever shown.
type Endpoint struct {
	URL       string
	HiddenURL Secret
	Token     Secret
	Account
	Trust
}

func parseOpenURL(text string) (string, error) {
	parsed, err := address.ParseURL(text)
	if strings.Contains(text, "${") {
		err = errors.New("a variable is not expanded here; write the address out, or put all of it in one and use url_env")
	} else if err == nil && parsed.User != nil {
		err = errors.New("it holds an account, and a secret does not belong in the config; use user and password_file")
	}
	return text, err
}

// readEndpoints gives one for each of the listed URLs.
func (s *Outputs) readEndpoints(section *yamlfile.Section) (endpoints []Endpoint) {
	shared := Endpoint{Token: s.readSecret(section, "token"), Account: s.readAccount(section), Trust: s.readTrust(section)}
	if shared.Token.IsSet() && shared.User != "" {
		section.Reject("user", "a token is set too; keep one of the two")
	}
	for _, shared.URL = range yamlfile.NonEmptyList(section, "url", parseOpenURL) {
		endpoints = append(endpoints, shared)
	}
	switch hidden, key := readPlace(section, "url"); {
	case !section.Has(key):
		if !section.Has("url") {
			section.Reject("", "url is missing; add it, or url_file: FILE or url_env: VARIABLE if it is a secret")
		}
	case section.Has("url"):
		section.Reject(key, "url is set too; keep one of the two")
	case hidden.IsSet():
		shared.HiddenURL = hidden
		s.needs = append(s.needs, need{section, key, func() error { _, err := shared.ReadURL(); return err }})
		return []Endpoint{shared}
	}
	return endpoints
}

func (s *Outputs) readEndpoint(section *yamlfile.Section) (endpoint Endpoint) {
	for i, listed := range s.readEndpoints(section) {
		endpoint = listed
		if i == 1 {
			section.Reject("url", "it takes one URL; keep one of them")
		}
	}
	return endpoint
}

// ReadURL reads a URL that is a secret afresh.
func (e Endpoint) ReadURL() (_ *url.URL, err error) {
	if e.HiddenURL.IsSet() {
		e.URL, err = e.HiddenURL.Read()
		if err != nil {
			return nil, err
		}
	}
	return address.ParseURL(e.URL)
}

// Host is empty where the URL is a secret.
func (e Endpoint) Host() string {
	if parsed, err := address.ParseURL(e.URL); err == nil {
		return parsed.Host
	}
	return ""
}
