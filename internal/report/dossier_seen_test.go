package report

import (
	"slices"
	"testing"
	"time"

	"hpcanary/internal/health"
	"hpcanary/results"
)

func TestOnlyChecksThatRanDuringAnIncidentWereStillUp(t *testing.T) {
	f := newFixture(t, "login", "hourly", "lucky", "often")
	for at := time.Duration(0); at < 4*hour; at += time.Minute {
		status := results.Pass
		if at >= 70*time.Minute && at < 80*time.Minute {
			status = results.Fail
		}
		f.add("login", status, at, at+2*time.Minute)
		f.add("often", results.Pass, at, at+2*time.Minute)
		if at%hour == 0 {
			f.add("hourly", results.Pass, at, at+2*hour)
		}
		if at%hour == 15*time.Minute {
			f.add("lucky", results.Pass, at, at+2*hour)
		}
	}
	f.must(f.Store.Flush())
	history, err := f.Open(nil, results.Period{})
	f.must(err)
	dossier, err := history.Dossier(history.Incidents[0], nil)
	f.must(err)
	if !slices.Equal(dossier.Working, []string{"lucky", "often"}) {
		t.Errorf("got %v", dossier.Working)
	}
	if brief := history.Brief(history.Incidents[0], health.State{}); !slices.Equal(brief.Working, []string{"often"}) {
		t.Errorf("without raw results, got %v", brief.Working)
	}
}

func TestADossierShowsALaterFailureOfAnotherKind(t *testing.T) {
	dossier := Dossier{Pruned: true}
	dossier.Reason = results.ReasonECC
	for _, reason := range []results.Reason{results.ReasonECC, results.ReasonMissing} {
		failure := results.Result{Target: "c2", Finding: results.Finding{Status: results.Fail, Reason: reason, Message: string(reason)}}
		dossier.addRound([]results.Result{failure}, results.Result{}, map[string]bool{})
	}
	if dossier.Error != "c2: ecc" || dossier.Latest.Message != "c2: missing" {
		t.Errorf("got %q, and then %+v", dossier.Error, dossier.Latest)
	}
}
