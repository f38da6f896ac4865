package probes

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health/baseline"
	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/credential"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/results"
)

const longestBody = 4 << 20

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
	proxy, _ := proxyFor(page.url) // the check reports a proxy that is wrong
	probe := Probe{
		Subject:  page.url.Scheme + "://" + page.url.Host + page.url.Path,
		Tasks:    always(Task{Run: page.observe}),
		defaults: defaults{every: time.Minute, timeout: 20 * time.Second},
		measures: measures{
			phases: []string{phaseResolve, results.PhaseConnect, phaseResponse, phaseTransfer},
			values: []value{{valueStatus, units.Count}, {valueBytes, units.Bytes}},
		},
		watched: []baseline.Measure{timeTaken(1)},
		reach:   reach{peers: []address.Endpoint{peerOf(cmp.Or(proxy, page.url))}},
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
	roots, err := readRoots(p.ca)
	if err != nil {
		return observed(results.Result{}, fault.From(err))
	}
	visit := &httpVisit{roots: roots, finalStatuses: p.statuses}
	var result results.Result
	err = p.fetch(ctx, visit, &result)
	phase := visit.watch.Current()
	result.Phases = visit.watch.Stop()
	if err != nil {
		err = visit.classify(ctx, err, phase)
	}
	return observed(result, err)
}

func (p *httpProbe) fetch(ctx context.Context, visit *httpVisit, result *results.Result) error {
	response, err := visit.get(ctx, p.url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	visit.watch.Begin(phaseTransfer)
	body, err := io.ReadAll(io.LimitReader(response.Body, longestBody))
	err = cmp.Or(err, ctx.Err()) // a server may end its page cleanly when it sees us hang up
	if err != nil {
		return err
	}
	last, certificates := visit.seen()
	result.Values.Set(valueStatus, float64(response.StatusCode))
	result.Values.Set(valueBytes, float64(len(body)))
	result.Finding = fault.Pass(fmt.Sprintf("%s answered %d", p.url.Host, response.StatusCode))
	p.judgeExpiry(certificates, result)
	return p.judgePage(response, body, last.proxy)
}

// judgePage takes a nil proxy for a direct connection.
func (p *httpProbe) judgePage(response *http.Response, body []byte, proxy *url.URL) error {
	host := response.Request.URL.Host
	answered := host + " answered " + response.Status
	if proxy != nil {
		answered += " through the proxy " + proxy.Host
	}
	hasRightStatus := response.StatusCode/100 == 2
	if p.statuses != nil {
		hasRightStatus = slices.Contains(p.statuses, response.StatusCode)
	}
	switch {
	case proxy != nil && response.StatusCode == http.StatusProxyAuthRequired:
		return proxyFault(proxy, "it answered "+response.Status)
	case !hasRightStatus && response.StatusCode == http.StatusTooManyRequests:
		return fault.Unknown(results.ReasonProber, phaseResponse, answered+"; run the check less often, or have our address exempted")
	case !hasRightStatus:
		return fault.Fail(results.ReasonMismatch, phaseResponse, answered)
	case p.body != nil && !p.body.Match(body):
		return fault.Fail(results.ReasonMismatch, phaseTransfer, fmt.Sprintf("the page from %s does not match %s", host, p.body))
	}
	return nil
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
