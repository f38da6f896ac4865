package probes

import (
	"context"
	"crypto/x509"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health/baseline"
	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/httpclient"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/results"
)

// The values of an http check.
const (
	valueStatus    = "status"
	valueBytes     = "bytes"
	valueExpiresIn = "expires_in"
)

type httpProbe struct {
	check   *config.Check
	request httpclient.Request
	url     *url.URL
	body    *regexp.Regexp
	// warning is how long before a certificate expires to warn. Zero stands for the default.
	warning time.Duration
}

func readHTTP(check *config.Check) Probe {
	section := check.Section
	page := &httpProbe{
		check:   check,
		request: readRequest(section),
		url:     &url.URL{},
		body:    yamlfile.Value(section, "body", parsePattern, nil),
		warning: yamlfile.Value(section, "expiry_warning", units.ParseDuration, 0),
	}
	if parsed, err := address.ParseURL(page.request.URL); err == nil {
		page.url = parsed
	}
	checkRequestFiles(section, page.request)
	if slices.ContainsFunc(page.request.Names(), func(name string) bool { return name != httpclient.SecretName }) {
		section.Reject("url", "a variable is not expanded here, since the request is shown in reports; write it out, or use ${secret}")
	}
	probe := Probe{
		Subject:  page.url.Scheme + "://" + page.url.Host + page.url.Path,
		Tasks:    sparingPasswords(check, always(Task{SelfTimed: true, Run: page.observe}), page.request),
		defaults: defaults{every: time.Minute, timeout: 20 * time.Second},
		measures: measures{
			phases: []string{httpclient.PhaseResolve, results.PhaseConnect, httpclient.PhaseResponse, httpclient.PhaseTransfer},
			values: []value{{valueStatus, units.Count}, {valueBytes, units.Bytes}},
		},
		watched: []baseline.Measure{timeTaken(1)},
		reach:   reach{peers: []address.Endpoint{firstPeerOf(page.request)}},
		isCheap: true,
	}
	if page.url.Scheme != "http" {
		probe.measures.phases = append(probe.measures.phases, httpclient.PhaseTLS)
		probe.measures.values = append(probe.measures.values, value{valueExpiresIn, units.Seconds})
	}
	return probe
}

func (p *httpProbe) observe(ctx context.Context) Observation {
	page, err := httpclient.NewSession().Fetch(ctx, p.request, nil, p.check.Timeout)
	result := results.Result{Phases: page.Phases, Seconds: page.Seconds}
	if page.Status == 0 {
		return observed(result, err)
	}
	result.Values.Set(valueStatus, float64(page.Status))
	result.Values.Set(valueBytes, float64(len(page.Body)))
	result.Finding = fault.Pass(fmt.Sprintf("%s answered %d", p.url.Host, page.Status))
	if page.Warning != "" {
		result.Finding = fault.Warn(results.ReasonProber, page.Warning)
	}
	if page.Certificate != nil {
		p.judgeExpiry(page.Certificate, &result)
	}
	if err == nil && p.body != nil && !p.body.Match(page.Body) {
		message := fmt.Sprintf("the page from %s does not match %s", page.Host, p.body)
		err = fault.Fail(p.request.WrongPage(), httpclient.PhaseTransfer, message)
	}
	return observed(result, err)
}

// judgeExpiry warns by default from 14 days before the expiry, or in the last fifth of a shorter life.
func (p *httpProbe) judgeExpiry(first *x509.Certificate, result *results.Result) {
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
