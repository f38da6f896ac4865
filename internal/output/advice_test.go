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
		advice := LookAt("CHECK", reason)
		row := regexp.MustCompile(`\n\| ` + string(reason) + ` \| .* \| ` + regexp.QuoteMeta(advice) + ` \|\n`)
		if !row.MatchString(plain) {
			t.Errorf("%s: the manual does not say %q", reason, advice)
		}
	}
}
