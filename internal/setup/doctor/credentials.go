package doctor

import (
	"context"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// examineCredentials reports on the cluster's credentials that expire.
func (c *clusterExam) examineCredentials(ctx context.Context) {
	now := time.Now()
	c.examineCertificates(ctx, now)
	for _, element := range c.settings.Elements {
		c.examineElementCredential(ctx, element, now)
	}
}

func (c *clusterExam) examineCertificates(ctx context.Context, now time.Time) {
	access := c.plan.Access[c.settings]
	if access == nil {
		return
	}
	login := c.settings.Login
	if slices.ContainsFunc(login.Hosts(), func(host config.SSHHost) bool { return host.Renewal != nil }) {
		c.examineRenewal(login.Host, func() (string, error) { return access.Renew(ctx) })
	}
	for _, certificate := range access.Certificates(now) {
		step := expiring(certificate.Host, certificate.Warning)
		switch {
		case certificate.Until.Before(now):
			step.Status = results.Fail
			step.Message = "our ssh certificate expired at " + certificate.Until.UTC().Format(time.RFC3339)
		case certificate.Warning == "":
			left := units.FormatWholeSeconds(certificate.Until.Sub(now))
			step = passed("credentials", certificate.Host, "our ssh certificate holds for "+left)
		}
		c.add(step)
	}
}

func (c *clusterExam) examineElementCredential(ctx context.Context, element *config.Element, now time.Time) {
	if element.Renewal != nil {
		c.examineRenewal(element.Name, func() (string, error) { return element.Renew(ctx) })
		return
	}
	found, err := element.Credential().Current()
	if err != nil {
		c.add(failed("credentials", element.Name, err))
		return
	}
	warning := found.Warning(now)
	left, expires := found.Remaining(now)
	if warning != "" {
		c.add(expiring(element.Name, warning))
	} else if expires {
		c.add(passed("credentials", element.Name, "ours for "+element.Name+" holds for "+units.FormatWholeSeconds(left)))
	}
}

func (c *clusterExam) examineRenewal(subject string, renew func() (warning string, _ error)) {
	switch warning, err := renew(); {
	case err != nil:
		c.add(failed("credentials", subject, err))
	case warning != "":
		c.add(expiring(subject, warning))
	default:
		c.add(passed("credentials", subject, "ours for "+subject+" holds, and is renewed by its command"))
	}
}
