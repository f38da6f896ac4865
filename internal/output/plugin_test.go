package output

import (
	"errors"
	"strings"
	"testing"

	"hpcanary/internal/health"
	"hpcanary/results"
)

func TestBusyIsOKWithItsText(t *testing.T) {
	isBusy := results.Finding{Status: results.Warn, Reason: results.ReasonBusy, Message: "busy, not down"}
	busy := health.State{Verdict: results.Result{Check: "batch", Finding: isBusy}}
	passing := health.State{Verdict: results.Result{Check: "scratch", Finding: results.Finding{Status: results.Pass}}}
	plugin := Plugin{States: []health.State{passing, busy}}
	if plugin.Status() != results.Pass {
		t.Errorf("the status is %s", plugin.Status())
	}
	var text strings.Builder
	if err := errors.Join(plugin.WriteNagios(&text), plugin.WriteCheckmk(&text)); err != nil {
		t.Fatal(err)
	}
	got := text.String()
	if !strings.HasPrefix(got, "HPCANARY OK: 1 warn, 1 pass; batch: busy, not down") {
		t.Error("for Nagios: ", got)
	}
	if !strings.Contains(got, "\n0 \"hpcanary batch\" - busy, not down\n") {
		t.Error("for Checkmk: ", got)
	}
}
