package output

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"hpcanary/internal/health"
	"hpcanary/results"
)

func TestBusyIsOKWithItsText(t *testing.T) {
	busy := health.State{Verdict: results.Result{Check: "batch", Finding: results.Finding{Status: results.Warn, Reason: results.ReasonBusy, Message: "busy, not down"}}}
	passing := health.State{Verdict: results.Result{Check: "scratch", Finding: results.Finding{Status: results.Pass}}}
	plugin := Plugin{States: []health.State{passing, busy}}
	var text strings.Builder
	_, _ = plugin.WriteNagios(&text), plugin.WriteCheckmk(&text)
	if got := text.String(); plugin.Status() != results.Pass || !strings.HasPrefix(got, "HPCANARY OK: 1 warn, 1 pass; batch: busy, not down") || !strings.Contains(got, "\n0 \"hpcanary batch\" - busy, not down\n") {
		t.Error(got)
	}
}

func TestTheAdviceIsTheManuals(t *testing.T) {
	manual, err := os.ReadFile("../../docs/reasons.md")
	if err != nil {
		t.Fatal(err)
	}
	plain := strings.ReplaceAll(regexp.MustCompile(`\[([^\]]*)\]\([^)]*\)`).ReplaceAllString(string(manual), "$1"), "`", "")
	for _, reason := range results.Reasons() {
		if advice := LookAt("CHECK", reason); !regexp.MustCompile(`\n\| ` + string(reason) + ` \| .* \| ` + regexp.QuoteMeta(advice) + ` \|\n`).MatchString(plain) {
			t.Errorf("%s: the manual does not say %q", reason, advice)
		}
	}
}
