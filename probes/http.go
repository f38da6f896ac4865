package probes

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptrace"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"hpcanary/config"
	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/credential"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/version"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/results"
)

const (
	longestBody   = 4 << 20
	mostRedirects = 10
)

// The phases and values of an http check, beside results.PhaseConnect and phaseResponse.
const (
	phaseResolve   = "resolve"
	phaseTLS       = "tls"
	phaseTransfer  = "transfer"
	valueStatus    = "status"
	valueBytes     = "bytes"
	valueExpiresIn = "expires_in"
)

type httpProbe struct {
	url *url.URL
	// statuses are those that pass. Without any, 200 to 299 do.
	statuses []int
	body     *regexp.Regexp
	// warning is how long before a certificate expires to warn. Zero stands for the default.
	warning time.Duration
	// ca is read afresh each time, so that a renewed one needs no reload.
	ca string
}

func readHTTP(check *config.Check) Probe {
	section := check.Section
	section.Require("url", "https://portal.example.org/")
	page := &httpProbe{
		url:      yamlfile.Value(section, "url", parseURL, &url.URL{}),
		statuses: yamlfile.NonEmptyList(section, "status", yamlfile.Int(100, 599)),
		body:     yamlfile.Value(section, "body", parsePattern, nil),
		warning:  yamlfile.Value(section, "expiry_warning", units.ParseDuration, 0),
		ca:       yamlfile.Value(section, "ca", section.LocalPath, ""),
	}
	if _, err := readRoots(page.ca); err != nil {
		section.Reject("ca", err.Error())
	}
	probe := Probe{
		Subject:  page.url.Scheme + "://" + page.url.Host + page.url.Path,
		Tasks:    always(Task{Run: page.observe}),
		defaults: defaults{every: time.Minute, timeout: 20 * time.Second},
		measures: measures{
			phases: []string{phaseResolve, results.PhaseConnect, phaseResponse, phaseTransfer},
			values: []value{{valueStatus, units.Count}, {valueBytes, units.Bytes}},
		},
		reach:   reach{peers: []address.Endpoint{peerOf(page.url)}},
		isCheap: true,
	}
	if page.url.Scheme != "http" {
		probe.measures.phases = append(probe.measures.phases, phaseTLS)
		probe.measures.values = append(probe.measures.values, value{valueExpiresIn, units.Seconds})
	}
	return probe
}

func parseURL(text string) (*url.URL, error) {
	if strings.Contains(text, "${") {
		return nil, errors.New("a variable is not expanded here, since the address is shown in reports; write it out")
	}
	return address.ParseURL(text)
}

// readRoots gives nil, which stands for the system's, for an empty path.
func readRoots(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil //nolint:nilnil // that is how the library is told so
	}
	authorities, err := credential.ReadAuthorities(path)
	if err != nil {
		return nil, err
	}
	return authorities.Roots, nil
}

func (p *httpProbe) observe(ctx context.Context) Observation {
	var watch units.Stopwatch
	var result results.Result
	err := p.fetch(ctx, &watch, &result)
	phase := watch.Current()
	result.Phases = watch.Stop()
	_, isClassified := errors.AsType[*fault.Error](err)
	if err != nil && !isClassified {
		err = p.classify(ctx, err, phase)
	}
	return observed(result, err)
}

// classify makes a finding of an error from the HTTP client.
func (p *httpProbe) classify(ctx context.Context, err error, phase string) *fault.Error {
	host := p.url.Host
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		last, parseErr := url.Parse(wrapped.URL)
		if parseErr == nil && last.Host != "" {
			host = last.Host // a redirect may have led elsewhere
		}
		err = wrapped.Err // its text would repeat the URL, with any secret in it
	}
	failure := fault.Network(ctx, err, phase, host)
	if phase == phaseTLS && failure.Reason == results.ReasonProtocol {
		failure.Reason = results.ReasonTLS
	}
	return failure
}

func (p *httpProbe) fetch(ctx context.Context, watch *units.Stopwatch, result *results.Result) error {
	roots, err := readRoots(p.ca)
	if err != nil {
		return fault.From(err)
	}
	transport := &http.Transport{
		DisableKeepAlives:      true,
		TLSClientConfig:        &tls.Config{RootCAs: roots},
		MaxResponseHeaderBytes: 1 << 20,
	}
	defer transport.CloseIdleConnections() // a TLS handshake outlives its request, for as long as the server stays silent
	watch.Begin(results.PhaseConnect)
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		DNSStart:          func(httptrace.DNSStartInfo) { watch.Begin(phaseResolve) },
		ConnectStart:      func(string, string) { watch.Begin(results.PhaseConnect) },
		TLSHandshakeStart: func() { watch.Begin(phaseTLS) },
		GotConn:           func(httptrace.GotConnInfo) { watch.Begin(phaseResponse) },
	})
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.url.String(), nil)
	if err != nil {
		return fault.From(err)
	}
	request.Header.Set("User-Agent", "hpcanary/"+version.String())
	var chain []*x509.Certificate
	onRedirect := func(next *http.Request, via []*http.Request) error {
		chain = append(chain, chainOf(next.Response)...)
		if slices.Contains(p.statuses, next.Response.StatusCode) {
			return http.ErrUseLastResponse
		}
		if len(via) > mostRedirects {
			return fmt.Errorf("it redirects more than %d times", mostRedirects)
		}
		return nil
	}
	cookies, _ := cookiejar.New(nil) // a portal's redirects go in circles without them
	client := http.Client{Transport: transport, Jar: cookies, CheckRedirect: onRedirect}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	watch.Begin(phaseTransfer)
	body, err := io.ReadAll(io.LimitReader(response.Body, longestBody))
	err = cmp.Or(err, ctx.Err()) // a server may end its page cleanly when it sees us hang up
	if err != nil {
		return err
	}
	result.Values.Set(valueStatus, float64(response.StatusCode))
	result.Values.Set(valueBytes, float64(len(body)))
	result.Finding = fault.Pass(fmt.Sprintf("%s answered %d", p.url.Host, response.StatusCode))
	p.judgeExpiry(append(chain, chainOf(response)...), result)
	return p.judgePage(response, body)
}

func (p *httpProbe) judgePage(response *http.Response, body []byte) error {
	host := response.Request.URL.Host
	hasRightStatus := response.StatusCode/100 == 2
	if p.statuses != nil {
		hasRightStatus = slices.Contains(p.statuses, response.StatusCode)
	}
	switch {
	case !hasRightStatus:
		return fault.Fail(results.ReasonMismatch, phaseResponse, host+" answered "+response.Status)
	case p.body != nil && !p.body.Match(body):
		return fault.Fail(results.ReasonMismatch, phaseTransfer, fmt.Sprintf("the page from %s does not match %s", host, p.body))
	}
	return nil
}

// chainOf gives the chain that will hold longest. With a cross-signed authority there are several, and any one serves.
func chainOf(response *http.Response) []*x509.Certificate {
	if response.TLS == nil || len(response.TLS.VerifiedChains) == 0 {
		return nil
	}
	byFirstExpiry := func(a, b []*x509.Certificate) int { return byExpiry(firstToExpire(a), firstToExpire(b)) }
	return slices.MaxFunc(response.TLS.VerifiedChains, byFirstExpiry)
}

func byExpiry(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }

func firstToExpire(chain []*x509.Certificate) *x509.Certificate {
	return slices.MinFunc(chain, byExpiry)
}

// judgeExpiry warns by default from 14 days before the first expiry, or in the last fifth of a shorter life.
func (p *httpProbe) judgeExpiry(chain []*x509.Certificate, result *results.Result) {
	if len(chain) == 0 {
		return
	}
	first := firstToExpire(chain)
	left := time.Until(first.NotAfter).Round(time.Second)
	warning := p.warning
	if warning == 0 {
		warning = min(14*24*time.Hour, first.NotAfter.Sub(first.NotBefore)/5)
	}
	result.Values.Set(valueExpiresIn, left.Seconds())
	if left < warning {
		message := fmt.Sprintf("a certificate of %s expires in %s", p.url.Host, units.FormatDuration(left))
		result.Finding = fault.Warn(results.ReasonTLS, message)
	}
}
