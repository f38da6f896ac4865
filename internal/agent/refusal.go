package agent

import (
	"errors"
	"fmt"
	"log/syslog"
	"os"
	"strings"
	"syscall"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

// OnlyRequests is what the agent says to anything but a prober.
const OnlyRequests = "this is the cluster side of hpcanary, and it takes only requests from a prober"

// refuseNonRequest ends a session that brought no request. On a restricted account it lets the
// command "exit" succeed, because that is what an ssh check with "proof: exit" runs.
func refuseNonRequest(policy *Policy, restricted bool) error {
	asked := os.Getenv("SSH_ORIGINAL_COMMAND")
	if restricted && asked == "exit" {
		return nil
	}
	if restricted {
		logRefusal(policy.logPath(), fmt.Sprintf("a session without a request, which asked to run %q", asked))
	}
	return errors.New(OnlyRequests)
}

// refuse logs a refusal by the policy, and returns its fault.
func refuse(log, why string) *fault.Error {
	logRefusal(log, why)
	return fault.Unknown(results.ReasonPolicy, "", why)
}

// logRefusal writes to syslog, and to the policy's log file until that is large.
// It ignores errors, because the refusal stands whether or not it is logged.
func logRefusal(log, why string) {
	const longestLine, largestFile = 600, 16 << 20
	client, _, _ := strings.Cut(os.Getenv("SSH_CONNECTION"), " ")
	line := fmt.Sprintf("refused uid=%d from=%s: %s", os.Getuid(), client, why)
	line = plaintext.Line(line, longestLine)
	if system, err := syslog.New(syslog.LOG_AUTHPRIV|syslog.LOG_WARNING, "hpcanary"); err == nil {
		_ = system.Warning(line)
		_ = system.Close()
	}
	file, err := os.OpenFile(log, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() < largestFile {
		fmt.Fprintln(file, time.Now().UTC().Format(time.RFC3339), line)
	}
}
