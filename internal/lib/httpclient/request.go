// Package httpclient makes a check's HTTP requests. It accepts of a server what curl accepts, says whose fault a failure is,
// and lets no secret reach another server or a message.
package httpclient

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"hpcanary/internal/lib/credential"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// Request says what to ask. It holds no secret, only where each one is. Its URL, Headers and Send may have placeholders.
type Request struct {
	Method  string   `json:"method,omitempty"`
	URL     string   `json:"url,omitempty"`
	Headers []Header `json:"headers,omitempty"`
	Send    string   `json:"send,omitempty"`
	// Statuses are those that pass, and are not followed. Without any, 200 to 299 pass.
	Statuses []int `json:"status,omitempty"`
	// CA is read afresh each time, so that a renewed one needs no reload. Without it, the system's are trusted.
	CA string `json:"ca,omitempty"`
	// Token is a bearer token, and Password that of User. Secret fills the placeholder SecretName.
	Token    credential.Secret `json:"token,omitzero"`
	User     string            `json:"user,omitempty"`
	Password credential.Secret `json:"password,omitzero"`
	Secret   credential.Secret `json:"secret,omitzero"`
	// Renewal renews the first of the Secrets.
	Renewal *credential.Renewal `json:"renew,omitempty"`
}

// Header is one line of a request's head.
type Header struct {
	Name  string `json:"name,omitempty"`
	Value string `json:"value,omitempty"`
}

// SecretName is the placeholder for a Request's Secret.
const SecretName = "secret"

// Secrets lists those that are set.
func (r Request) Secrets() []credential.Secret {
	return slices.DeleteFunc([]credential.Secret{r.Token, r.Password, r.Secret}, isUnset)
}

// Passwords are the Secrets that may have an account to lock, which a bearer token has not.
func (r Request) Passwords() []credential.Secret {
	return slices.DeleteFunc([]credential.Secret{r.Password, r.Secret}, isUnset)
}

func isUnset(secret credential.Secret) bool { return !secret.IsSet() }

var placeholder = regexp.MustCompile(`\$\{([A-Za-z_]\w*)\}`)

// NamesIn lists the placeholders in some texts.
func NamesIn(texts ...string) (names []string) {
	for _, match := range placeholder.FindAllStringSubmatch(strings.Join(texts, "\n"), -1) {
		names = append(names, match[1])
	}
	return names
}

// Names lists its placeholders.
func (r Request) Names() []string {
	texts := []string{r.URL, r.Send}
	for _, header := range r.Headers {
		texts = append(texts, header.Value)
	}
	return NamesIn(texts...)
}

// WrongPage is the reason for a page that is not the one expected. A form that is sent a wrong password often just comes back.
func (r Request) WrongPage() results.Reason {
	if slices.Contains(NamesIn(r.Send), SecretName) {
		return results.ReasonAuth
	}
	return results.ReasonMismatch
}

// Lookup gives the value of a placeholder.
type Lookup func(name string) string

// Fill replaces each placeholder, once, with its escaped value.
func (l Lookup) Fill(text string, escape func(string) string) string {
	return placeholder.ReplaceAllStringFunc(text, func(match string) string { return escape(l(match[2 : len(match)-1])) })
}

// filledRequest is a Request with its secrets and values in place.
type filledRequest struct {
	method   string
	url      *url.URL
	header   http.Header
	body     string
	statuses []int
	// secrets are in each form in which it has them.
	secrets []string
}

func (r Request) fill(values Lookup) (filled filledRequest, err error) {
	token, tokenErr := readCurrent(r.Token)
	password, passwordErr := readCurrent(r.Password)
	secret, secretErr := readCurrent(r.Secret)
	if err := cmp.Or(tokenErr, passwordErr, secretErr); err != nil {
		return filled, fault.Unknown(results.ReasonProber, "", err.Error())
	}
	basic := base64.StdEncoding.EncodeToString([]byte(r.User + ":" + password))
	filled = filledRequest{method: r.Method, header: http.Header{}, statuses: r.Statuses, secrets: []string{token, password, secret}}
	withSecret := Lookup(func(name string) string {
		if name == SecretName {
			return secret
		}
		return values(name)
	})
	switch {
	case r.Token.IsSet():
		filled.header.Set("Authorization", "Bearer "+token)
	case r.Password.IsSet():
		filled.header.Set("Authorization", "Basic "+basic)
		filled.secrets = append(filled.secrets, basic)
	}
	for _, header := range r.Headers {
		value := withSecret.Fill(header.Value, asItIs)
		if !httpguts.ValidHeaderFieldValue(value) {
			return filled, fault.Fail(results.ReasonMismatch, "", "a value for the header "+header.Name+" is not text on one line")
		}
		filled.header.Set(header.Name, value)
	}
	if r.Send != "" {
		contentType := cmp.Or(filled.header.Get("Content-Type"), typeOf(r.Send))
		filled.header.Set("Content-Type", contentType)
		filled.body = withSecret.Fill(r.Send, escaperFor(contentType))
	}
	filled.url, err = fillURL(r.URL, values)
	return filled, err
}

// readCurrent gives "" for a secret that is not set. A token that has expired would only earn a refusal.
func readCurrent(secret credential.Secret) (string, error) {
	if !secret.IsSet() {
		return "", nil
	}
	if end, _ := secret.End(); !end.IsZero() && time.Since(end) >= 0 { // Read reports any error
		return "", fmt.Errorf("our token expired %s ago; renew it, or set renew", units.FormatWholeSeconds(time.Since(end)))
	}
	return secret.Read()
}

// Server is the start of a URL, before its path and any placeholder.
func Server(address string) (*url.URL, error) {
	start, _, _ := strings.Cut(address, "${")
	parsed, err := url.Parse(start)
	if err != nil {
		return nil, errors.New("it is not a URL")
	}
	return &url.URL{Scheme: parsed.Scheme, Host: parsed.Host}, nil
}

// fillURL lets a value have several parts of the path. It cannot add to the query, or change the server.
func fillURL(address string, values Lookup) (*url.URL, error) {
	path, query, hasQuery := strings.Cut(address, "?")
	text := values.Fill(path, func(value string) string { return strings.ReplaceAll(url.PathEscape(value), "%2F", "/") })
	if hasQuery {
		text += "?" + values.Fill(query, url.QueryEscape)
	}
	server, serverErr := Server(address)
	filled, err := url.Parse(text)
	if serverErr != nil || err != nil || filled.Host != server.Host || (climbs(filled.Path) && !climbs(path)) {
		return nil, fault.Fail(results.ReasonMismatch, "", "a value that an earlier step has kept is not a path on the step's server")
	}
	return filled, nil
}

func climbs(path string) bool { return slices.Contains(strings.Split(path, "/"), "..") }

const formType, jsonType = "application/x-www-form-urlencoded", "application/json"

// typeOf is the type of a body whose headers give none.
func typeOf(body string) string {
	if strings.HasPrefix(body, "{") || strings.HasPrefix(body, "[") {
		return jsonType
	}
	return formType
}

func escaperFor(contentType string) func(string) string {
	switch {
	case strings.HasPrefix(contentType, formType):
		return url.QueryEscape
	case strings.Contains(contentType, "json"):
		return escapeJSON
	case strings.Contains(contentType, "xml"):
		return html.EscapeString
	}
	return asItIs
}

func asItIs(text string) string { return text }

func escapeJSON(text string) string {
	quoted, _ := json.Marshal(text) // any text can be
	return string(quoted[1 : len(quoted)-1])
}
