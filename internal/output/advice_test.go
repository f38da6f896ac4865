package output

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"hpcanary/results"
)

func TestTheAdviceIsTheManuals(t *testing.T) {
	manual, err := os.ReadFile("../../docs/reasons.md")
	if err != nil {
		t.Fatal(err)
	}
	link := regexp.MustCompile(`\[([^\]]*)\]\([^)]*\)`)
	plain := link.ReplaceAllString(string(manual), "$1")
	plain = strings.ReplaceAll(plain, "`", "")
	for _, reason := range results.Reasons() {
		advice := WhatToLookAt("CHECK", results.Finding{Reason: reason})
		row := regexp.MustCompile(`\n\| ` + string(reason) + ` \| .* \| ` + regexp.QuoteMeta(advice) + ` \|\n`)
		if !row.MatchString(plain) {
			t.Errorf("%s: the manual does not say %q", reason, advice)
		}
		for phase, advice := range adviceByReason[reason].lookAtInPhase {
			row := regexp.MustCompile(`\n\| ` + string(reason) + ` \| [^|]*\b` + phase + `\b[^|]* \| ` + regexp.QuoteMeta(advice) + ` \|\n`)
			if !row.MatchString(plain) {
				t.Errorf("%s in %s: the manual does not say %q", reason, phase, advice)
			}
		}
	}
}

func TestAFixGoesByThePhaseAndThenByTheReason(t *testing.T) {
	expect := func(reason results.Reason, phase, want string) {
		t.Helper()
		if got := FixFor(reason, phase); !strings.HasPrefix(got, want) {
			t.Errorf("%s in %q: got %q", reason, phase, got)
		}
	}
	expect(results.ReasonTimeout, results.PhaseAuth, "look at the home file system")
	expect(results.ReasonTimeout, results.PhaseConnect, "a firewall may be dropping it")
	expect(results.ReasonCorrupt, "", "docs/reasons.md says what to look at for corrupt")
}
