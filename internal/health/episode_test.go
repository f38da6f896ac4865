package health

import (
	"testing"
	"time"

	"hpcanary/results"
)

func TestAnEpisodeOfTheVerdictIsLeftOutOnlyWhileATargetHasItsReason(t *testing.T) {
	var episodes Episodes
	add := func(at int, target string, letter rune) {
		result := verdictAt(at, letter)
		result.Target = target
		episodes.Add(result)
	}
	add(0, "n1", 'l')
	add(0, "", 'l')
	add(1, "n1", '.')
	add(1, "", '.')
	add(2, "", 'l')
	got := episodes.List()
	if len(got) != 2 || got[0].Target != "n1" || !got[0].Until.Equal(minute(1)) || !got[1].Start.Equal(minute(2)) {
		t.Errorf("got %+v", got)
	}
}

func TestNoEpisodeLastsThroughADayOfSilence(t *testing.T) {
	var episodes Episodes
	for _, at := range []int{0, 600, 3000} {
		episodes.Add(verdictAt(at, 'x'))
	}
	got := episodes.List()
	if len(got) != 2 || !got[0].HasEnded || !got[0].Until.Equal(minute(602)) || got[1].HasEnded {
		t.Errorf("got %+v", got)
	}
}

func TestSinceGoesBackToTheLastBetterVerdict(t *testing.T) {
	expect := func(minutes string, status results.Status, want time.Time) {
		t.Helper()
		if got := Since(runsOf(minutes), status); !got.Equal(want) {
			t.Errorf("%q: want %v, got %v", minutes, want, got)
		}
	}
	expect("w.wwxw?w", results.Warn, minute(2))
	expect("xwxl  ?x", results.Fail, minute(2))
	expect(".??x", results.Fail, minute(3))
	expect("wqw", results.Warn, minute(2))
	expect("?x?p", results.Unknown, minute(2))
	expect("xx.", results.Fail, time.Time{})
	expect("", results.Fail, time.Time{})
}

func TestAnImportedFaultKeepsItsStartOnceItsTargetIsNamed(t *testing.T) {
	expect := func(imported, target string, want ...int) {
		t.Helper()
		check := script{name: "a", targets: []string{target, "     ....."}}
		record := recordOf(check)
		record.Runs["a"] = InOrder(append(runsOf(imported), record.Runs["a"]...))
		var got []time.Time
		for _, incident := range record.Incidents(justAfter(check)) {
			got = append(got, incident.FirstBad)
		}
		if len(got) != len(want) || !got[len(got)-1].Equal(minute(want[len(want)-1])) {
			t.Errorf("%q, then %q: want the minutes %v, got %v", imported, target, want, got)
		}
	}
	expect(".wwww", "     wwwww", 1)
	expect(".ww?w", "     wwwww", 1)
	expect(".wwww", "     mmmmm", 1, 5)
	expect(".wwww", "     .wwww", 1, 6)
}
