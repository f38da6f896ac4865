package health

import (
	"encoding/json"
	"fmt"
	"math"
	"testing"

	"hpcanary/config"
)

func TestTheRulesSayWhatScheduledAndUnknownTimeCountAs(t *testing.T) {
	// That is 60 up, 10 down, 20 scheduled and 10 unknown.
	tally := Tally{TimeUp: 50, TimeBusy: 4, TimeDegraded: 6, TimeDown: 10, TimeScheduled: 20, TimeUnknown: 3, TimeMissing: 7}
	for _, test := range []struct {
		scheduled, unknown config.Treatment
		want               string
	}{
		{scheduled: config.CountAsDown, unknown: config.CountAsExcluded, want: "60/90 60/70"},
		{scheduled: config.CountAsExcluded, unknown: config.CountAsExcluded, want: "60/70 60/70"},
		{scheduled: config.CountAsUp, unknown: config.CountAsExcluded, want: "80/90 60/70"},
		{scheduled: config.CountAsDown, unknown: config.CountAsDown, want: "60/100 60/80"},
		{scheduled: config.CountAsDown, unknown: config.CountAsUp, want: "70/100 70/80"},
	} {
		rules := config.Rules{Scheduled: test.scheduled, Unknown: test.unknown}
		availability := tally.Availability(rules)
		reliability := tally.Reliability(rules)
		got := fmt.Sprintf("%d/%d %d/%d", availability.Part, availability.Whole, reliability.Part, reliability.Whole)
		if got != test.want {
			t.Errorf("scheduled %s, unknown %s: want %s, got %s", test.scheduled, test.unknown, test.want, got)
		}
	}
	argo := config.DefaultRules()
	worst := tally.Supposing(TimeDown).Availability(argo)
	best := tally.Supposing(TimeUp).Availability(argo)
	if got := fmt.Sprint(worst, best, tally.Coverage()); got != "60% 70% 90%" {
		t.Errorf("the worst case, the best case and the coverage are %s", got)
	}
}

func TestExcusedTimeIsLeftOutOfTheRatiosAndIsCovered(t *testing.T) {
	tally := Tally{TimeUp: 3, TimeDown: 1, TimeExcused: 6}
	rules := config.DefaultRules()
	if got := fmt.Sprint(tally.Availability(rules), tally.Reliability(rules), tally.Coverage()); got != "75% 75% 100%" {
		t.Errorf("got %s", got)
	}
}

func TestARatioIsNeverRoundedUp(t *testing.T) {
	for _, test := range []struct {
		ratio      Ratio
		text, json string
	}{
		{ratio: Ratio{Part: 2, Whole: 3}, text: "66.66666%", json: "0.666666666666666"},
		{ratio: Ratio{Part: math.MaxInt64 - 1, Whole: math.MaxInt64}, text: "99.99999%", json: "0.999999999999999"},
		{ratio: Ratio{Part: 995, Whole: 1000}, text: "99.5%", json: "0.995"},
		{ratio: Ratio{Part: 1, Whole: 10}, text: "10%", json: "0.1"},
		{ratio: Ratio{Part: 7, Whole: 7}, text: "100%", json: "1"},
		{ratio: Ratio{Part: 0, Whole: 7}, text: "0%", json: "0"},
		{ratio: Ratio{}, text: "-", json: "null"},
	} {
		encoded, err := json.Marshal(test.ratio)
		if err != nil || string(encoded) != test.json || test.ratio.String() != test.text {
			t.Errorf("want %s and %s, got %s and %s, %v", test.text, test.json, test.ratio, encoded, err)
		}
		if test.ratio.Whole > 0 && fmt.Sprint(test.ratio.Float()) != test.json {
			t.Errorf("want %s, got %v", test.json, test.ratio.Float())
		}
	}
}

func TestATargetIsMetExactlyOnItAndMissedByAMillisecond(t *testing.T) {
	const year = 365 * 86_400_000
	for perMille := int64(1); perMille <= 1000; perMille++ {
		target := float64(perMille) / 1000
		up := year / 1000 * perMille
		if !(Ratio{Part: up, Whole: year}).Reaches(target) || (Ratio{Part: up - 1, Whole: year}).Reaches(target) {
			t.Errorf("the edge of %v is in the wrong place", target)
		}
	}
	if (Ratio{}).Reaches(0) {
		t.Error("a period in which nothing was seen met a target")
	}
}
