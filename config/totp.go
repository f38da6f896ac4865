package config

import (
	"regexp"
	"time"

	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
)

// TOTP says how to answer a server's question for a one-time code, by RFC 6238.
type TOTP struct {
	Secret Secret
	// Prompt matches the one question that is answered.
	Prompt *regexp.Regexp
	Period time.Duration
	Digits int
}

// usualPrompt fits Google's PAM module, pam_oath and their like, but no question that also wants a password.
var usualPrompt = regexp.MustCompile(`(?i)^\s*(verification code|t?otp( code)?|one-time password \(OATH\) for \S+):?\s*$`)

func readTOTP(parent *yamlfile.Section) (found *TOTP) {
	for _, section := range parent.Sections("totp", "secret_file") {
		if found != nil {
			section.Reject("", "a login answers one question; keep one of these")
		}
		section.Require("secret_file", "/etc/hpcanary/totp")
		found = &TOTP{
			Secret: Secret{File: yamlfile.Value(section, "secret_file", section.LocalPath, "")},
			Prompt: yamlfile.Value(section, "prompt", regexp.Compile, usualPrompt),
			Period: yamlfile.Value(section, "period", units.ParseDuration, 30*time.Second),
			Digits: yamlfile.Value(section, "digits", yamlfile.Int(6, 8), 6),
		}
		if found.Prompt.MatchString("Password: ") {
			section.Reject("prompt", "it also matches a question for a password, which a code would get wrong; make it stricter")
		}
		if found.Period < time.Second || found.Period > 5*time.Minute || found.Period%time.Second != 0 {
			section.Reject("period", "it must be whole seconds, from 1s to 5m")
		}
		section.Finish()
	}
	return found
}

// CodePeriod is the least time between two logins, or zero if none needs a one-time code. The login may be nil.
func (l *Login) CodePeriod() (period time.Duration) {
	if l == nil {
		return 0
	}
	for _, host := range l.Hosts() {
		if host.TOTP != nil {
			period = max(period, host.TOTP.Period)
		}
	}
	return period
}
