package web

import (
	"os"
	"strings"
	"testing"
	"time"

	"hpcanary/config"
	"hpcanary/internal/trial"
)

func verifyRelease1Bundle(t *testing.T) trial.Verified {
	t.Helper()
	bundle, err := os.Open("../../../testdata/releases/1/bundle.tar.gz")
	if err != nil {
		t.Fatal(err)
	}
	defer bundle.Close()
	verified, _, err := trial.Verify(bundle, "", trial.Signing{}, 1<<30, WriteTrialHTML)
	if err != nil {
		t.Fatal(err)
	}
	return verified
}

func TestTheReportInABundleOfRelease1IsMadeAgainExactly(t *testing.T) {
	if !verifyRelease1Bundle(t).HasSameReports {
		t.Error("the report differs from the one in the bundle")
	}
}

func TestABundleOfRelease1KeepsItsWayOfWritingTimes(t *testing.T) {
	verdict := verifyRelease1Bundle(t).Verdict
	verdict.Figures.From = verdict.Figures.From.In(time.FixedZone("CST", 8*3600))
	var page strings.Builder
	if err := WriteTrialHTML(&page, verdict); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(page.String(), " CST to ") || strings.Contains(page.String(), "UTC+8") {
		t.Error(&page)
	}
}

func TestAReportLoadsNothingAndRunsNoScript(t *testing.T) {
	verdict := verifyRelease1Bundle(t).Verdict
	verdict.Figures.Rules.Edition = config.DefaultRules().Edition
	var trialHTML, reportHTML strings.Builder
	if err := WriteTrialHTML(&trialHTML, verdict); err != nil {
		t.Fatal(err)
	}
	if err := WriteReportHTML(&reportHTML, verdict.Figures); err != nil {
		t.Fatal(err)
	}
	for _, page := range []string{trialHTML.String(), reportHTML.String()} {
		if !strings.Contains(page, reportStyle()) || !strings.Contains(page, "default-src 'none'") {
			t.Errorf("the style or the policy is missing from\n%s", page)
		}
		page = strings.ReplaceAll(page, "url(#", "") // which refers to a pattern in the same file
		for _, forbidden := range []string{"<script", "<link", "src=", "href=", "@import", "url("} {
			if strings.Contains(page, forbidden) {
				t.Errorf("a report has %s", forbidden)
			}
		}
	}
}
