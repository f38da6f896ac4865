package config

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/version"
	"hpcanary/internal/lib/yamlfile"
)

// Patience bounds one attempt to send, and LongestReply what is read in it.
const (
	Patience     = 20 * time.Second
	LongestReply = 256 << 10
)

// ErrContent marks a refusal that may be of the message, and not of the sender.
var ErrContent = errors.New("the message was turned down")

type contentError struct{ error }

func (contentError) Is(target error) bool { return target == ErrContent }

// OfContent marks the error, and keeps its words.
func OfContent(err error) error { return contentError{err} }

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
	if shared.Token.isSet() && shared.User != "" {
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
	case hidden.isSet():
		shared.HiddenURL = hidden
		s.needs = append(s.needs, need{section, key, func() error { _, err := shared.address(); return err }})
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

func (e Endpoint) address() (_ *url.URL, err error) {
	if e.HiddenURL.isSet() {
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

// Request is a GET if it has no Body.
type Request struct {
	// Route is added to a URL that does not end in it.
	Route          string
	Query          url.Values
	Type, Encoding string
	Body           []byte
}

// Send takes only a 2xx for delivery. It follows no redirect, which would turn a POST into a GET that
// succeeds, and quotes no reply, which may echo a secret.
func (e Endpoint) Send(ctx context.Context, message Request) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	request, err := e.build(ctx, message)
	if err != nil {
		return err
	}
	code, err := e.exchange(request)
	if err != nil || code/100 == 2 {
		return err
	}
	err = fmt.Errorf("%s answered %d %s; %s", request.URL.Host, code, http.StatusText(code), fixFor(code))
	if slices.Contains([]int{http.StatusBadRequest, http.StatusForbidden, http.StatusNotAcceptable, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity}, code) {
		return OfContent(err)
	}
	return err
}

// Knock shows that its server answers, without touching its path, where any request might count.
func (e Endpoint) Knock(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	request, err := e.build(ctx, Request{})
	if err == nil {
		request.Method = http.MethodOptions
		request.URL = &url.URL{Scheme: request.URL.Scheme, Host: request.URL.Host, Path: "/"}
		request.Header = http.Header{}
		_, err = e.exchange(request)
	}
	return err
}

func (e Endpoint) exchange(request *http.Request) (code int, err error) {
	settings, err := e.TLS()
	if err != nil {
		return 0, err
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: settings, DisableKeepAlives: true, MaxResponseHeaderBytes: LongestReply}
	defer transport.CloseIdleConnections() // a handshake outlives its request, and a silent server would keep it for ever
	client := http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	var answered atomic.Bool
	trace := &httptrace.ClientTrace{GotFirstResponseByte: func() { answered.Store(true) }}
	response, err := client.Do(request.WithContext(httptrace.WithClientTrace(request.Context(), trace)))
	if err != nil {
		return 0, fmt.Errorf("%s: %w", request.URL.Host, withoutQuotes(err, answered.Load()))
	}
	defer response.Body.Close()
	return response.StatusCode, nil
}

// withoutQuotes leaves out the URL, and the part of a bad reply that Go would repeat.
func withoutQuotes(err error, answered bool) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("no answer for %s", Patience)
	case answered:
		return errors.New("the answer is not HTTP; check the URL")
	}
	return err
}

func fixFor(code int) string {
	switch {
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return "check the token or the password"
	case code < http.StatusBadRequest || code == http.StatusNotFound || code == http.StatusMethodNotAllowed:
		return "check the URL"
	}
	return "see its log"
}

func (e Endpoint) build(ctx context.Context, message Request) (*http.Request, error) {
	target, err := e.address()
	if err != nil {
		return nil, err
	}
	if message.Route != "" {
		target.Path = strings.TrimSuffix(strings.TrimRight(target.Path, "/"), message.Route) + message.Route
		target.RawPath = ""
	}
	if len(message.Query) > 0 {
		target.RawQuery = strings.TrimPrefix(target.RawQuery+"&"+message.Query.Encode(), "&")
	}
	method := http.MethodPost
	if message.Body == nil {
		method = http.MethodGet
	}
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(message.Body))
	if err != nil {
		return nil, address.ErrNotURL
	}
	for name, value := range map[string]string{"User-Agent": "hpcanary/" + version.String(), "Content-Type": message.Type, "Content-Encoding": message.Encoding} {
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	var secret string
	if e.Token.isSet() {
		secret, err = e.Token.Read()
		request.Header.Set("Authorization", "Bearer "+secret)
	} else if e.User != "" {
		secret, err = e.Password.Read()
		request.SetBasicAuth(e.User, secret)
	}
	return request, err
}
