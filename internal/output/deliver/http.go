package deliver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"hpcanary/config"
	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/version"
)

// Request is sent as a POST, or as a GET if it has no Body.
type Request struct {
	// Route is added to the endpoint's path, unless the path already ends in it.
	Route string
	// InPlaceOf is another route, which the endpoint's path may end in.
	InPlaceOf       string
	Query           url.Values
	ContentType     string
	ContentEncoding string
	Body            []byte
	// IdempotencyKey lets the server drop a message that comes twice.
	IdempotencyKey string
	// QuotesRefusal is for a server that answers a refusal with one word, which says why.
	QuotesRefusal bool
}

// contentRefusals are the codes with which a server, or a filter in front of it, may turn down a message for what it says.
var contentRefusals = []int{
	http.StatusBadRequest,
	http.StatusForbidden,
	http.StatusNotAcceptable,
	http.StatusRequestEntityTooLarge,
	http.StatusUnprocessableEntity,
}

// Send makes one attempt, and counts only a 2xx answer as a delivery.
// Its errors name the host alone, because the path may be a secret and the reply may echo one.
func Send(ctx context.Context, to config.Endpoint, message Request) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	request, err := newRequest(ctx, to, message)
	if err != nil {
		return err
	}
	got, err := exchange(request, to.Trust)
	if err != nil || got.code/100 == 2 {
		return err
	}
	said := http.StatusText(got.code)
	fix := fixFor(got.code)
	if message.QuotesRefusal && isSafeToQuote(got.beginning, request) {
		said += " (" + got.beginning + ")"
		fix = "see the receiver's settings for this URL"
	}
	err = fmt.Errorf("%s answered %d %s; %s", request.URL.Host, got.code, said, fix)
	switch {
	case got.retryAfter > 0:
		return pauseError{error: err, pause: got.retryAfter}
	case slices.Contains(contentRefusals, got.code):
		return ContentError(err)
	}
	return err
}

var refusalWord = regexp.MustCompile(`^[a-z]+(_[a-z]+)+$`)

// isSafeToQuote is true of one word, as in channel_is_archived, that echoes none of the request's secrets.
func isSafeToQuote(reply string, request *http.Request) bool {
	_, password, _ := request.BasicAuth()
	secrets := request.URL.String() + request.Header.Get("Authorization") + password
	return refusalWord.MatchString(reply) && !strings.Contains(secrets, reply)
}

// answer is what is read of a server's reply.
type answer struct {
	code       int
	retryAfter time.Duration
	// beginning is that of the body of a refusal.
	beginning string
}

func readAnswer(response *http.Response) answer {
	got := answer{code: response.StatusCode}
	if got.code/100 == 2 {
		return got
	}
	beginning, _ := io.ReadAll(io.LimitReader(response.Body, 64)) // the code says enough without it
	got.beginning = strings.TrimSpace(string(beginning))
	asked := response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(asked, 10, 31); err == nil {
		got.retryAfter = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(asked); err == nil {
		got.retryAfter = time.Until(at)
	}
	return got
}

// Ping shows that the endpoint's server answers. It leaves the endpoint's path alone, because any request there might count as a message.
func Ping(ctx context.Context, to config.Endpoint) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	request, err := newRequest(ctx, to, Request{})
	if err != nil {
		return err
	}
	request.Method = http.MethodOptions
	request.URL = &url.URL{Scheme: request.URL.Scheme, Host: request.URL.Host, Path: "/"}
	request.Header = http.Header{}
	_, err = exchange(request, to.Trust)
	return err
}

func newRequest(ctx context.Context, to config.Endpoint, message Request) (*http.Request, error) {
	target, err := to.ReadURL()
	if err != nil {
		return nil, err
	}
	if message.Route != "" {
		base := strings.TrimRight(target.Path, "/")
		base = strings.TrimSuffix(base, message.InPlaceOf)
		target.Path = strings.TrimSuffix(base, message.Route) + message.Route
		target.RawPath = ""
	}
	if len(message.Query) > 0 {
		joined := target.RawQuery + "&" + message.Query.Encode()
		target.RawQuery = strings.TrimPrefix(joined, "&")
	}
	method := http.MethodPost
	if message.Body == nil {
		method = http.MethodGet
	}
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(message.Body))
	if err != nil {
		return nil, address.ErrNotURL
	}
	request.Header.Set("User-Agent", "hpcanary/"+version.String())
	if message.ContentType != "" {
		request.Header.Set("Content-Type", message.ContentType)
	}
	if message.ContentEncoding != "" {
		request.Header.Set("Content-Encoding", message.ContentEncoding)
	}
	if message.IdempotencyKey != "" {
		request.Header.Set("Idempotency-Key", strconv.Quote(message.IdempotencyKey))
	}
	return request, to.Authorise(request)
}

// exchange sends the request on a connection of its own.
func exchange(request *http.Request, trust config.Trust) (answer, error) {
	tlsConfig, err := trust.TLS()
	if err != nil {
		return answer{}, err
	}
	transport := &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		TLSClientConfig:        tlsConfig,
		DisableKeepAlives:      true,
		MaxResponseHeaderBytes: MaxReplyBytes,
	}
	// A TLS handshake outlives its request, and a silent server would keep it open for ever.
	defer transport.CloseIdleConnections()
	client := http.Client{Transport: transport, CheckRedirect: refuseRedirect}

	var answered atomic.Bool
	trace := &httptrace.ClientTrace{GotFirstResponseByte: func() { answered.Store(true) }}
	traced := httptrace.WithClientTrace(request.Context(), trace)
	response, err := client.Do(request.WithContext(traced))
	if err != nil {
		return answer{}, fmt.Errorf("%s: %w", request.URL.Host, withoutSecrets(err, answered.Load()))
	}
	defer response.Body.Close()
	return readAnswer(response), nil
}

// refuseRedirect is needed because a redirect turns a POST into a GET, which may succeed and deliver nothing.
func refuseRedirect(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// withoutSecrets drops what Go's errors quote: the URL, and the part of a reply that could not be parsed.
func withoutSecrets(err error, answered bool) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("no answer for %s", Timeout)
	case answered:
		return errors.New("the answer is not HTTP; check the URL")
	}
	return err
}

func fixFor(code int) string {
	switch {
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return "check the token or the password"
	case code < http.StatusBadRequest || code == http.StatusNotFound || code == http.StatusMethodNotAllowed || code == http.StatusGone:
		return "check the URL"
	}
	return "see its log"
}
