package doctor

import (
	"regexp"
	"strings"
)

// fixOpenings are the words with which hpcanary's own errors begin their advice.
var fixOpenings = []string{
	"add", "allow", "as root", "build", "check", "choose", "did you mean", "fill", "for an account", "give",
	"if it is wanted", "if that is meant", "if those are", "install", "it must", "it needs", "keep", "log in", "make",
	"mend", "move", "name", "put", "raise", "remove", "renew", "run", "see", "set", "start", "use", "write",
}

var ownFix = regexp.MustCompile(`; ((?:` + strings.Join(fixOpenings, "|") + `)\b.*)`)

// splitFix separates a message from the advice at its end, since a finding has no field for that. It skips quoted
// words, which are a cluster's. It decides only how a step is laid out, and never its status.
func splitFix(message string) (cause, fix string) {
	for from := 0; ; {
		at := ownFix.FindStringSubmatchIndex(message[from:])
		if at == nil {
			return message, ""
		}
		cause = message[:from+at[0]]
		isQuoted := strings.Count(cause, `"`)%2 == 1
		if !isQuoted {
			return cause, message[from+at[2]:]
		}
		from += at[2]
	}
}
