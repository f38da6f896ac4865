package config

import (
	"errors"
	"net/http"
	"net/url"
	"strings"

	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/yamlfile"
)

// Endpoint is an HTTP address to send to, with its credentials. Its path may be a secret, so only its host is ever shown.
type Endpoint struct {
	// Either URL or SecretURL is set.
	URL       string
	SecretURL Secret
	// Token is a bearer token. It is never set together with an Account.
	Token Secret
	Account
	Trust
}

// ReadURL returns the address. It reads a SecretURL afresh at each call.
func (e Endpoint) ReadURL() (*url.URL, error) {
	if !e.SecretURL.IsSet() {
		return address.ParseURL(e.URL)
	}
	text, err := e.SecretURL.Read()
	if err != nil {
		return nil, err
	}
	return address.ParseURL(text)
}

// Authorise adds the token or the account to a request. It reads their secrets afresh at each call.
func (e Endpoint) Authorise(request *http.Request) error {
	switch {
	case e.Token.IsSet():
		token, err := e.Token.Read()
		if err != nil {
			return err
		}
		request.Header.Set("Authorization", "Bearer "+token)
	case e.User != "":
		password, err := e.Password.Read()
		if err != nil {
			return err
		}
		request.SetBasicAuth(e.User, password)
	}
	return nil
}

// Host is empty where the URL is a secret.
func (e Endpoint) Host() string {
	parsed, err := address.ParseURL(e.URL)
	if err != nil {
		return ""
	}
	return parsed.Host
}

// ReadEndpoints returns one endpoint for each URL that is listed under url, or else the one that url_file or url_env names.
// They share the section's token, account and authorities.
func (s *Secrets) ReadEndpoints(section *yamlfile.Section) []Endpoint {
	endpoint := Endpoint{
		Token:   s.ReadSecret(section, "token"),
		Account: s.ReadAccount(section),
		Trust:   s.ReadTrust(section),
	}
	if endpoint.Token.IsSet() && endpoint.User != "" {
		section.Reject("user", "a token is set too; keep one of the two")
	}
	urls := yamlfile.NonEmptyList(section, "url", parsePlainURL)
	secretURL, secretKey := readFileOrVariable(section, "url")
	switch {
	case !section.Has("url") && !section.Has(secretKey):
		section.Reject("", "url is missing; add it, or url_file: FILE or url_env: VARIABLE if it is a secret")
	case section.Has("url") && section.Has(secretKey):
		section.Reject(secretKey, "url is set too; keep one of the two")
	case secretURL.IsSet():
		endpoint.SecretURL = secretURL
		s.tryLater(section, secretKey, func() error {
			_, err := endpoint.ReadURL()
			return err
		})
		return []Endpoint{endpoint}
	}
	var endpoints []Endpoint
	for _, listed := range urls {
		endpoint.URL = listed
		endpoints = append(endpoints, endpoint)
	}
	return endpoints
}

// readEndpoint is ReadEndpoints for an output that takes only one URL.
func (s *Secrets) readEndpoint(section *yamlfile.Section) Endpoint {
	endpoints := s.ReadEndpoints(section)
	if len(endpoints) == 0 {
		return Endpoint{}
	}
	if len(endpoints) > 1 {
		section.Reject("url", "it takes one URL; keep one of them")
	}
	return endpoints[0]
}

// parsePlainURL reads a URL that is written out in the config, and so may hold no account.
func parsePlainURL(text string) (string, error) {
	if strings.Contains(text, "${") {
		return "", errors.New("a variable is not expanded here; write the address out, or put all of it in one and use url_env")
	}
	parsed, err := address.ParseURL(text)
	if err != nil {
		return "", err
	}
	if parsed.User != nil {
		return "", errors.New("it holds an account, and a secret does not belong in the config; use user and password_file")
	}
	return text, nil
}
