package httpclient

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/credential"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

const longestBody = 4 << 20

// The phases of a request, beside results.PhaseConnect.
const (
	PhaseResolve  = "resolve"
	PhaseTLS      = "tls"
	PhaseResponse = "response"
	PhaseTransfer = "transfer"
)

// Session is the requests of one user. They share cookies, without which a portal's redirects go in circles.
// It is for one goroutine.
type Session struct {
	jar http.CookieJar
	// hidden are the texts that no message may have.
	hidden []string
	// hasReplacedToken means that a refusal has led to a renewal, which the next does not.
	hasReplacedToken bool
}

// NewSession has no cookies yet.
func NewSession() *Session {
	jar, _ := cookiejar.New(nil) // it has no error
	return &Session{jar: jar}
}

// SetCookies makes a Session a http.CookieJar.
func (s *Session) SetCookies(page *url.URL, cookies []*http.Cookie) {
	for _, cookie := range cookies {
		s.HideIfLong(cookie.Value)
	}
	s.jar.SetCookies(page, cookies)
}

// Cookies makes a Session a http.CookieJar.
func (s *Session) Cookies(page *url.URL) []*http.Cookie { return s.jar.Cookies(page) }

// HideIfLong is for a value that may be a secret.
func (s *Session) HideIfLong(value string) {
	const shortestSecret = 8
	if len(value) >= shortestSecret {
		s.hide(value)
	}
}

func (s *Session) hide(secret string) {
	for _, form := range []string{secret, url.QueryEscape(secret), url.PathEscape(secret), escapeJSON(secret), html.EscapeString(secret)} {
		if form != "" && !slices.Contains(s.hidden, form) {
			s.hidden = append(s.hidden, form)
		}
	}
	slices.SortFunc(s.hidden, func(a, b string) int { return len(b) - len(a) })
}

// Redact takes the secrets out of a text. It must come before the text is cut.
func (s *Session) Redact(text string) string {
	var pairs []string
	for _, secret := range s.hidden {
		pairs = append(pairs, secret, "[hidden]")
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// Page is what a request has brought. Status is zero if there was no whole answer.
type Page struct {
	Status int
	// Host gave the answer, after any redirects.
	Host string
	Body []byte
	// IsCut means that Body is only the beginning.
	IsCut   bool
	Phases  results.Measures
	Seconds float64
	// Certificate is the first to expire of those on the way, or nil.
	Certificate *x509.Certificate
	// Warning is set if our token still holds, but could not be renewed.
	Warning string
}

// Renew does ahead of time what Fetch would do first.
func (r Request) Renew(ctx context.Context) (warning string, _ error) {
	return r.Renewal.Ensure(ctx, func() (time.Time, error) { return r.Secrets()[0].End() })
}

// Fetch gives a classified error unless the status is one that passes. The limit does not count the time of a renewal.
func (s *Session) Fetch(ctx context.Context, request Request, values Lookup, limit time.Duration) (Page, error) {
	warning, err := request.Renew(ctx)
	if err != nil {
		return Page{}, err
	}
	replaced := s.replacementOf(request)
	page, err := s.fetchOnce(ctx, request, values, limit)
	if err != nil && page.Status == http.StatusUnauthorized && replaced != nil {
		s.hasReplacedToken = true
		if _, err := request.Renewal.Ensure(ctx, replaced); err != nil {
			return Page{}, err
		}
		page, err = s.fetchOnce(ctx, request, values, limit)
	}
	page.Warning = warning
	if err != nil {
		failure := fault.From(err)
		failure.Message = s.Redact(failure.Message)
		return page, failure
	}
	return page, nil
}

// replacementOf is for a token that does not tell its end, which only a refusal can show. It takes the token that is there now for spent.
func (s *Session) replacementOf(request Request) credential.EndReader {
	if request.Renewal == nil || s.hasReplacedToken {
		return nil
	}
	token := request.Secrets()[0]
	if end, _ := token.End(); !end.IsZero() { // it has just been read
		return nil
	}
	spent := request.Renewal.WrittenAt()
	return func() (time.Time, error) {
		if request.Renewal.WrittenAt().Equal(spent) {
			return time.Time{}, errors.New("the token is still the one that was refused")
		}
		return token.End()
	}
}

// ReadRoots gives nil, which stands for the system's, for an empty path.
func ReadRoots(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil //nolint:nilnil // that is how the library is told so
	}
	authorities, err := credential.ReadAuthorities(path)
	if err != nil {
		return nil, err
	}
	return authorities.Roots, nil
}

func (s *Session) fetchOnce(ctx context.Context, request Request, values Lookup, limit time.Duration) (page Page, _ error) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	roots, rootsErr := ReadRoots(request.CA)
	filled, err := request.fill(values)
	if err := cmp.Or(rootsErr, err); err != nil {
		return page, err
	}
	for _, secret := range filled.secrets {
		s.hide(secret)
	}
	visit := &visit{roots: roots, request: filled, cookies: s}
	response, err := visit.get(ctx)
	if err == nil {
		defer response.Body.Close()
		visit.watch.Begin(PhaseTransfer)
		page.Body, err = io.ReadAll(io.LimitReader(response.Body, longestBody))
		page.IsCut = len(page.Body) == longestBody
		err = cmp.Or(err, ctx.Err()) // a server may end its page cleanly when it sees us hang up
	}
	phase := visit.watch.Current()
	page.Phases = visit.watch.Stop()
	page.Seconds = units.Elapsed(time.Since(began))
	if err != nil {
		return page, visit.classify(ctx, err, phase)
	}
	last, certificates := visit.seen()
	page.Status = response.StatusCode
	page.Host = response.Request.URL.Host
	if len(certificates) > 0 {
		page.Certificate = firstToExpire(certificates)
	}
	return page, judgeStatus(request, response, last.proxy)
}

// judgeStatus takes a nil proxy for a direct connection.
func judgeStatus(request Request, response *http.Response, proxy *url.URL) error {
	status := response.StatusCode
	answered := response.Request.URL.Host + " answered " + response.Status
	if proxy != nil {
		answered += " through the proxy " + proxy.Host
	}
	if server, _ := Server(request.URL); len(request.Secrets()) > 0 && server != nil && !isSameServer(server, response.Request.URL) {
		answered += ", after a redirect from " + server.Host + ", whose secret is sent to no other server"
	}
	passes := status/100 == 2
	if request.Statuses != nil {
		passes = slices.Contains(request.Statuses, status)
	}
	switch {
	case proxy != nil && status == http.StatusProxyAuthRequired:
		return proxyFault(proxy, "it answered "+response.Status)
	case passes:
		return nil
	case status == http.StatusTooManyRequests:
		return fault.Unknown(results.ReasonProber, PhaseResponse, answered+"; run the check less often, or have our address exempted")
	case (status == http.StatusUnauthorized || status == http.StatusForbidden) && len(request.Secrets()) > 0:
		return fault.Fail(results.ReasonAuth, PhaseResponse, answered)
	case status < http.StatusBadRequest:
		return fault.Fail(request.WrongPage(), PhaseResponse, answered)
	}
	return fault.Fail(results.ReasonMismatch, PhaseResponse, answered)
}

// Complaint quotes a server's own words about an error. A page that is no error is never quoted, since it may hold a new secret.
func (s *Session) Complaint(page Page) string {
	const longest = 300
	if page.Status < http.StatusBadRequest {
		return ""
	}
	words := s.Redact(jsonEscapes.ReplaceAllStringFunc(s.Redact(string(page.Body)), unescapeJSON))
	words = markup.ReplaceAllString(words, " ")
	if words = plaintext.Line(s.Redact(html.UnescapeString(words)), longest); words == "" {
		return ""
	}
	return `: "` + words + `"`
}

var markup = regexp.MustCompile(`(?is)<(head|script|style)\b.*?</(head|script|style)>|<[a-z/!?][^>]*>`)

// jsonEscapes differ from one server to the next, so a secret that comes back in JSON is found only without them.
var jsonEscapes = regexp.MustCompile(`(\\u[0-9a-fA-F]{4}|\\["\\/])+`)

func unescapeJSON(escapes string) (text string) {
	_ = json.Unmarshal([]byte(`"`+escapes+`"`), &text) // they are all valid
	return text
}
