package httpclient

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/http/httpproxy"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/version"
	"hpcanary/results"
)

const mostRedirects = 50

// visit fetches one page, and accepts of a server what curl accepts.
type visit struct {
	// roots is nil for the system's authorities.
	roots   *x509.CertPool
	request filledRequest
	cookies http.CookieJar
	watch   units.Stopwatch

	// mu guards the rest, since the library connects on goroutines of its own.
	mu   sync.Mutex
	last hop
	// certificates has the verified chain of each server on the way.
	certificates []*x509.Certificate
}

// hop is one request of a visit. Each redirect begins another.
type hop struct {
	page, proxy *url.URL
	// isConnected means that the first host has taken the connection. That is the proxy, if there is one.
	isConnected      bool
	wantsCertificate bool
}

// ProxyFor reads the variables that curl reads, in its order. It returns nil for a direct connection.
func ProxyFor(page *url.URL) (*url.URL, error) {
	variable := func(name string) string { return cmp.Or(os.Getenv(name), os.Getenv(strings.ToUpper(name))) }
	settings := httpproxy.Config{
		HTTPProxy:  cmp.Or(variable("http_proxy"), variable("all_proxy")),
		HTTPSProxy: cmp.Or(variable("https_proxy"), variable("all_proxy")),
		NoProxy:    variable("no_proxy"),
	}
	return settings.ProxyFunc()(page)
}

// get prefers HTTP/2, and asks again with HTTP/1.1 if the server demands that, as one does that has to renegotiate.
func (v *visit) get(ctx context.Context) (*http.Response, error) {
	response, err := v.getWith(ctx, true)
	if err != nil && strings.Contains(err.Error(), "HTTP_1_1_REQUIRED") {
		return v.getWith(ctx, false)
	}
	return response, err
}

func (v *visit) getWith(ctx context.Context, offersHTTP2 bool) (*http.Response, error) {
	transport := &http.Transport{
		Proxy:                  v.beginHop,
		OnProxyConnectResponse: judgeTunnel,
		TLSClientConfig:        v.tlsSettings(),
		ForceAttemptHTTP2:      offersHTTP2,
		DisableKeepAlives:      true,
		MaxResponseHeaderBytes: 1 << 20,
	}
	defer transport.CloseIdleConnections() // a TLS handshake outlives its request, for as long as the server stays silent
	v.watch.Begin(results.PhaseConnect)
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		DNSStart:          func(httptrace.DNSStartInfo) { v.watch.Begin(PhaseResolve) },
		ConnectStart:      func(string, string) { v.watch.Begin(results.PhaseConnect) },
		ConnectDone:       func(_, _ string, err error) { v.note(func() { v.last.isConnected = v.last.isConnected || err == nil }) },
		TLSHandshakeStart: func() { v.watch.Begin(PhaseTLS) },
		GotConn:           func(httptrace.GotConnInfo) { v.watch.Begin(PhaseResponse) },
	})
	request, err := http.NewRequestWithContext(ctx, v.request.method, v.request.url.String(), strings.NewReader(v.request.body))
	if err != nil {
		return nil, fault.From(err)
	}
	request.Header.Set("User-Agent", "hpcanary/"+version.String())
	request.Header.Set("Accept", "*/*") // firewalls for web applications refuse a request without it
	// A copy in a proxy's cache says nothing about the server. The server's own caches are part of what users see.
	if proxy, _ := ProxyFor(request.URL); proxy != nil {
		request.Header.Set("Cache-Control", "no-cache")
	}
	maps.Copy(request.Header, v.request.header)
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	client := http.Client{Transport: transport, Jar: v.cookies, CheckRedirect: v.checkRedirect}
	return client.Do(request)
}

// note makes a change under the lock.
func (v *visit) note(change func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	change()
}

func (v *visit) seen() (last hop, certificates []*x509.Certificate) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.last, v.certificates
}

// beginHop is called before each request, and returns its proxy.
func (v *visit) beginHop(request *http.Request) (*url.URL, error) {
	proxy, err := ProxyFor(request.URL)
	v.note(func() { v.last = hop{page: request.URL, proxy: proxy} })
	if proxy != nil && !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, proxy.Scheme) {
		message := "the proxy " + proxy.Host + " speaks " + proxy.Scheme + "; name one that speaks http, https or socks5"
		return nil, fault.Unknown(results.ReasonProber, results.PhaseConnect, message)
	}
	return proxy, err
}

func (v *visit) checkRedirect(next *http.Request, via []*http.Request) error {
	if slices.Contains(v.request.statuses, next.Response.StatusCode) {
		return http.ErrUseLastResponse
	}
	if len(via) > mostRedirects {
		return fmt.Errorf("it redirects more than %d times", mostRedirects)
	}
	method := via[len(via)-1].Method
	if method != next.Method && method != http.MethodPost && next.Response.StatusCode != http.StatusSeeOther {
		return fault.Fail(results.ReasonMismatch, PhaseResponse, v.request.url.Host+" redirects the "+method+", and has not carried it out")
	}
	hasLeft := func(request *http.Request) bool { return !isSameServer(v.request.url, request.URL) }
	if !hasLeft(next) && !slices.ContainsFunc(via, hasLeft) {
		return nil
	}
	if next.Body != nil && next.Body != http.NoBody {
		message := v.request.url.Host + " redirects to " + next.URL.Host + ", which is not sent the request's body; name that address"
		return fault.Fail(results.ReasonMismatch, PhaseResponse, message)
	}
	for name := range v.request.header {
		if name != "Accept" && name != "User-Agent" {
			next.Header.Del(name)
		}
	}
	next.Header.Del("Referer")
	return nil
}

// isSameServer also allows the usual step from http to https.
func isSameServer(first, next *url.URL) bool {
	isUpgrade := next.Scheme == "https" && first.Port() == "" && next.Port() == ""
	return strings.EqualFold(first.Host, next.Host) && (first.Scheme == next.Scheme || isUpgrade)
}

// judgeTunnel tells a proxy that cannot reach the server from one that will not serve us.
func judgeTunnel(_ context.Context, proxy *url.URL, request *http.Request, answer *http.Response) error {
	switch {
	case answer.StatusCode == http.StatusOK:
		return nil
	case answer.StatusCode >= http.StatusInternalServerError:
		message := fmt.Sprintf("the proxy %s cannot reach %s: %s", proxy.Host, request.Host, answer.Status)
		return fault.Fail(results.ReasonUnreachable, results.PhaseConnect, message)
	}
	return proxyFault(proxy, "it answered "+answer.Status)
}

func proxyFault(proxy *url.URL, cause string) *fault.Error {
	const format = "our proxy %s is no use: %s; mend the proxy's variable, or list the server in no_proxy"
	return fault.Unknown(results.ReasonProber, results.PhaseConnect, fmt.Sprintf(format, proxy.Host, cause))
}

func (v *visit) tlsSettings() *tls.Config {
	var suites []uint16
	for _, suite := range slices.Concat(tls.CipherSuites(), tls.InsecureCipherSuites()) {
		if !strings.Contains(suite.Name, "RC4") && !strings.Contains(suite.Name, "3DES") {
			suites = append(suites, suite.ID)
		}
	}
	return &tls.Config{
		CipherSuites:       suites,
		Renegotiation:      tls.RenegotiateFreelyAsClient,
		InsecureSkipVerify: true, // verify does that work
		VerifyConnection:   v.verify,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			v.note(func() { v.last.wantsCertificate = true })
			return new(tls.Certificate), nil
		},
	}
}

// verify differs from the library's own check in one thing: a certificate that lists no names is good for its common name.
func (v *visit) verify(state tls.ConnectionState) error {
	last, _ := v.seen()
	leaf := *state.PeerCertificates[0]
	if len(leaf.DNSNames) == 0 && len(leaf.IPAddresses) == 0 {
		name := leaf.Subject.CommonName
		if ip := net.ParseIP(name); ip != nil {
			leaf.IPAddresses = []net.IP{ip}
		} else {
			leaf.DNSNames = []string{name}
		}
	}
	options := x509.VerifyOptions{
		DNSName:       cmp.Or(state.ServerName, last.page.Hostname()), // an address is not sent as the server's name
		Roots:         v.roots,
		Intermediates: x509.NewCertPool(),
	}
	for _, certificate := range state.PeerCertificates[1:] {
		options.Intermediates.AddCert(certificate)
	}
	chains, err := leaf.Verify(options)
	if err != nil {
		return fmt.Errorf("its certificate is not valid: %w", err)
	}
	v.note(func() { v.certificates = append(v.certificates, longestLived(chains)...) })
	return nil
}

// longestLived gives the chain that will hold longest. With a cross-signed authority there are several, and any one serves.
func longestLived(chains [][]*x509.Certificate) []*x509.Certificate {
	byFirstExpiry := func(a, b []*x509.Certificate) int { return byExpiry(firstToExpire(a), firstToExpire(b)) }
	return slices.MaxFunc(chains, byFirstExpiry)
}

func byExpiry(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }

func firstToExpire(chain []*x509.Certificate) *x509.Certificate {
	return slices.MinFunc(chain, byExpiry)
}

// beyondOurClient are the library's words for answers that it refuses, and that curl or a browser takes.
var beyondOurClient = []string{"transfer encoding", "failed to parse Location header", "malformed MIME header"}

// classify makes a finding of an error from the HTTP client.
func (v *visit) classify(ctx context.Context, err error, phase string) *fault.Error {
	if failure, isClassified := errors.AsType[*fault.Error](err); isClassified {
		return failure
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // its text would repeat the URL, with any secret in it
	}
	last, _ := v.seen()
	if last.page == nil { // no request was made
		return fault.From(err)
	}
	host := last.page.Host
	failure := fault.Network(ctx, err, phase, host)
	operation := new(net.OpError)
	errors.As(err, &operation)
	isAlert := operation.Op == "remote error"
	says := func(words string) bool { return strings.Contains(err.Error(), words) }
	switch {
	case failure.Reason == results.ReasonUntested:
	case last.proxy != nil && (!last.isConnected || operation.Op == "proxyconnect"):
		return proxyFault(last.proxy, fault.Network(ctx, err, phase, "it").Message)
	case isAlert && last.wantsCertificate:
		return fault.Unknown(results.ReasonAuth, PhaseTLS, host+" wants a client certificate, and we have none; use a tcp check for it")
	case isAlert && (says("handshake failure") || says("insufficient security")):
		const format = "%s takes none of our ciphers (%v); if curl gets the page, have the site allow ECDHE or TLS 1.3"
		return fault.Unknown(results.ReasonTLS, PhaseTLS, fmt.Sprintf(format, host, operation.Err))
	case v.roots == nil && errors.As(err, new(x509.UnknownAuthorityError)) && hasNoSystemRoots():
		return fault.Unknown(results.ReasonProber, PhaseTLS, "this host trusts no authority at all; install ca-certificates, or set ca")
	case slices.ContainsFunc(beyondOurClient, says):
		return fault.Unknown(results.ReasonProtocol, phase, failure.Message+"; other clients may take that, so try curl in a command check")
	case phase == PhaseTLS && failure.Reason == results.ReasonProtocol:
		failure.Reason = results.ReasonTLS
	}
	return failure
}

func hasNoSystemRoots() bool {
	roots, err := x509.SystemCertPool()
	return err != nil || roots.Equal(x509.NewCertPool())
}
