package probes

import (
	"cmp"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"hpcanary/config"
	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/httpclient"
	"hpcanary/internal/lib/yamlfile"
)

// readRequest reads the keys that an http check and a journey's step share. It opens no secret.
func readRequest(section *yamlfile.Section) httpclient.Request {
	section.Require("url", "https://portal.example.org/")
	var secrets config.Secrets
	account := secrets.ReadAccount(section)
	request := httpclient.Request{
		URL:      string(yamlfile.Value(section, "url", parseURL, "")),
		Headers:  readHeaders(section.Section("headers")),
		Send:     yamlfile.Value(section, "send", yamlfile.Text, ""),
		Statuses: yamlfile.NonEmptyList(section, "status", yamlfile.Int(100, 599)),
		CA:       yamlfile.Value(section, "ca", section.LocalPath, ""),
		Token:    secrets.ReadSecret(section, "token"),
		User:     account.User,
		Password: account.Password,
		Secret:   secrets.ReadSecret(section, httpclient.SecretName),
	}
	method := http.MethodGet
	if request.Send != "" {
		method = http.MethodPost
	}
	request.Method = yamlfile.Value(section, "method", parseMethod, method)
	first := cmp.Or(request.Token, request.Password, request.Secret)
	request.Renewal = config.ReadRenewal(section, first.File)
	rejectMisplacedSecrets(section, request)
	return request
}

func rejectMisplacedSecrets(section *yamlfile.Section, request httpclient.Request) {
	usesSecret := slices.Contains(request.Names(), httpclient.SecretName)
	switch {
	case request.Token.IsSet() && request.User != "":
		section.Reject("user", "a token is set too; keep one of the two")
	case slices.Contains(httpclient.NamesIn(request.URL), httpclient.SecretName):
		section.Reject("url", "servers and proxies log an address, so it takes no secret; put that in headers or send")
	case usesSecret && !request.Secret.IsSet():
		section.Reject("", "it uses ${secret}, and does not say where that is; add secret_file: FILE or secret_env: VARIABLE")
	case !usesSecret && request.Secret.IsSet():
		section.Reject("secret_file", "nothing uses the secret; write ${secret} in headers or send")
	}
	server, err := httpclient.Server(request.URL)
	if err == nil && len(request.Secrets()) > 0 && address.CrossesNetworkInClear(server) {
		section.Warn("url", "the secret would cross the network unencrypted; use https")
	}
}

// checkRequestFiles is for a request that this host makes. A secret only gives a warning, since a report needs none.
func checkRequestFiles(section *yamlfile.Section, request httpclient.Request) {
	if _, err := httpclient.ReadRoots(request.CA); err != nil {
		section.Reject("ca", err.Error())
	}
	for _, secret := range request.Secrets() {
		if _, err := secret.Read(); err != nil && request.Renewal == nil {
			section.Warn("", err.Error())
		}
	}
}

func parseMethod(text string) (string, error) {
	return yamlfile.Matching(regexp.MustCompile(`^[A-Z]{3,20}$`), "a method such as GET or POST")(strings.ToUpper(text))
}

// requestURL is a Stringer, which is how a URL counts towards a check's digest.
type requestURL string

func (u requestURL) String() string { return string(u) }

// parseURL allows a placeholder only after the server, which the config alone may name.
func parseURL(text string) (requestURL, error) {
	start, _, hasPlaceholder := strings.Cut(text, "${")
	parsed, err := address.ParseURL(start)
	switch {
	case err != nil && hasPlaceholder:
		return "", errors.New("a variable is not expanded in the server's name, which is shown in reports; write it out")
	case err != nil:
		return "", err
	case !hasPlaceholder:
		return requestURL(parsed.String()), nil
	}
	return requestURL(text), nil
}

func readHeaders(section *yamlfile.Section) (headers []httpclient.Header) {
	for _, name := range slices.Sorted(slices.Values(section.Keys())) {
		value := yamlfile.Value(section, name, yamlfile.Text, "")
		switch {
		case !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value):
			section.Reject(name, "it is not a header; write it as in Accept: application/json, on one line")
		case strings.EqualFold(name, "Authorization") && httpclient.NamesIn(value) == nil:
			section.Reject(name, "a secret does not belong in the config; use token_file, or write ${secret} and add secret_file")
		}
		headers = append(headers, httpclient.Header{Name: name, Value: value})
	}
	return headers
}

// firstPeerOf is the host that a request connects to, which may be a proxy.
func firstPeerOf(request httpclient.Request) address.Endpoint {
	server, err := httpclient.Server(request.URL)
	if err != nil {
		return address.Endpoint{}
	}
	proxy, _ := httpclient.ProxyFor(server) // the check reports a proxy that is wrong
	return peerOf(cmp.Or(proxy, server))
}
