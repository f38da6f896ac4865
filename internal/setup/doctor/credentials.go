package doctor

import (
	"time"

	"hpcanary/config"
	"hpcanary/internal/lib/credential"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// examineCredentials reports on the cluster's credentials that expire.
func (c *clusterExam) examineCredentials() {
	now := time.Now()
	c.examineCertificates(now)
	for _, element := range c.settings.Elements {
		c.examineElementCredential(element, now)
	}
}

func (c *clusterExam) examineCertificates(now time.Time) {
	access := c.plan.Access[c.settings]
	if access == nil {
		return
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

func (c *clusterExam) examineElementCredential(element *config.Element, now time.Time) {
	files := credential.Files{Cert: element.Cert, Key: element.Key, Token: element.TokenFile}
	found, err := files.Current()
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
