package alert

import (
	"slices"
	"time"

	"hpcanary/internal/lib/units"
	"hpcanary/internal/output"
	"hpcanary/internal/status"
	"hpcanary/results"
)

// storeMayFailFor is longer than another process may keep the database to itself.
const storeMayFailFor = 30 * time.Second

// addProber opens an alert for a prober that cannot store results, unless a blind alert has told of its trouble already.
func (s *receiverState) addProber(view status.View) {
	isDue := view.StoreFailure != nil && view.Now.Sub(view.StoreFailingSince) >= storeMayFailFor
	isTold := slices.ContainsFunc(s.Open, func(open openAlert) bool {
		return open.Kind == proberAlert || (open.Kind == blindAlert && open.Reason == results.ReasonProber)
	})
	if !isDue || isTold {
		return
	}
	vantage := view.Plan.Config.Vantage
	since := messageTime(view.StoreFailingSince)
	link := pageURL(view.Plan.Config, "/")
	opening := "The prober " + vantage + " has not been able to store results since " + clockTime(view, since) + ". " +
		"It goes on probing and alerting, but submits no job. This is not an outage."
	var details output.Facts
	details.Add("Why", view.StoreFailure.Error())
	s.open(openAlert{message: message{
		ID:      "store-" + since.Format("20060102-150405"),
		Event:   opened,
		Kind:    proberAlert,
		Vantage: vantage,
		Targets: []string{},
		Checks:  []string{},
		Finding: results.Finding{Status: results.Unknown, Reason: results.ReasonProber, Message: view.StoreFailure.Error()},
		Since:   since,
		wording: newWording("UNWELL: "+vantage+" cannot store results", opening, details, link),
		URL:     link,
	}})
}

func (s *receiverState) hasProberAlert() bool {
	return slices.ContainsFunc(s.Open, func(open openAlert) bool { return open.Kind == proberAlert })
}

// endProber returns the last message of that alert.
func (a *openAlert) endProber(view status.View) message {
	end := a.endAt(view.Now)
	opening := "The prober " + a.Vantage + " stores results again, after " + units.FormatWholeSeconds(end.period().Length()) + ". " +
		"Any that it has lost count as unknown time."
	end.wording = newWording("WELL AGAIN: "+a.Vantage+" stores results", opening, nil, "")
	return end
}
