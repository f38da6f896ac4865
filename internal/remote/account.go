package remote

import (
	"fmt"
	"regexp"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

// accountLapses are what sshd, PAM's modules and shells say when only our own account is at fault. Each pattern holds to
// the start of a line or to a program's exact words, so that a site's banner which merely speaks of accounts does not match.
var accountLapses = []struct {
	pattern *regexp.Regexp
	fix     string
}{
	{
		pattern: regexp.MustCompile(`(?im)^(warning: )?(your )?password (has )?expired\b.*|^You are required to change your password.*`),
		fix:     "change its password, or have the site exempt it from ageing with chage -M -1",
	},
	{
		pattern: regexp.MustCompile(`(?im)^((your|the|user) )?account (has been |has |is |temporarily )?(expired|locked|disabled)\b.*`),
		fix:     "ask the site to renew or unlock it",
	},
	{
		pattern: regexp.MustCompile(`This account is currently not available\.`),
		fix:     "ask the site to give it a shell",
	},
	{
		pattern: regexp.MustCompile(`(?i)too many logins for '.*`),
		fix:     "end its other logins, or ask the site to raise its maxlogins",
	},
	{
		// sshd could start the shell, so the node as a whole has not run out of processes.
		pattern: regexp.MustCompile(`fork: (retry: )?Resource temporarily unavailable`),
		fix:     "end its other processes, or ask the site to raise its limit on them",
	},
}

// accountLapse returns nil unless what a server said shows that the fault is with our own account.
func accountLapse(peer, phase, said string) error {
	for _, lapse := range accountLapses {
		words := lapse.pattern.FindString(said)
		if words != "" {
			message := fmt.Sprintf("our own account cannot be used on %s: %s; %s", peer, plaintext.Quote(words), lapse.fix)
			return fault.Unknown(results.ReasonAuth, phase, message)
		}
	}
	return nil
}

func closedToLogins(peer, phase, notice string) error {
	const longest = 300
	message := fmt.Sprintf(`%s is closed to logins: "%s"`, peer, plaintext.Line(notice, longest))
	return fault.Fail(results.ReasonNoLogin, phase, message)
}
