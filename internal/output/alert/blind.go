package alert

import (
	"slices"
	"time"

	"hpcanary/internal/status"
	"hpcanary/results"
)

// addBlind makes one alert of all the checks that went blind together, however long each of them takes to show it.
// It reports whether a check has joined an alert that was already open.
func (s *receiverState) addBlind(view status.View, checks []string) (changed bool) {
	// unreported are the blind checks that belong to no open alert. An alert for them all is due once
	// any of them has been blind for long enough. Of those, the one that went blind earliest comes first.
	var unreported []string
	earliest := view.Now.Add(time.Second)
	isDue := false
	for _, check := range checks {
		alarm := view.Alarms[check]
		if alarm.BlindSince.IsZero() || s.isInBlindAlert(check) {
			continue
		}
		verdict := view.State(check).Verdict
		isProbersFault := verdict.Reason == results.ReasonProber
		if isProbersFault && s.hasProberAlert() {
			continue
		}
		sinceProbeBegan := results.Period{From: verdict.Start, To: view.Now.Add(time.Second)}
		if isProbersFault && sinceProbeBegan.Holds(s.BlindEndedAt) {
			continue // a slow probe is only now reporting the blindness that has already ended
		}
		open := s.blindAlertFor(view, check)
		switch {
		case open == nil && alarm.IsBlind && alarm.BlindSince.Before(earliest):
			unreported = slices.Insert(unreported, 0, check)
			earliest = alarm.BlindSince
			isDue = true
		case open == nil:
			unreported = append(unreported, check)
		case alarm.IsBlind || isProbersFault:
			open.addActiveCheck(check)
			changed = true
		}
	}
	if isDue {
		s.open(openAlert{message: blindMessage(view, unreported, earliest), ActiveChecks: unreported})
	}
	return changed
}

func (s *receiverState) isInBlindAlert(check string) bool {
	return slices.ContainsFunc(s.Open, func(open openAlert) bool {
		return open.Kind == blindAlert && slices.Contains(open.ActiveChecks, check)
	})
}

// blindAlertFor returns the open alert that the check went blind together with, or nil.
func (s *receiverState) blindAlertFor(view status.View, check string) *openAlert {
	since := view.Alarms[check].BlindSince
	for i := range s.Open {
		open := &s.Open[i]
		if open.Kind == blindAlert && view.History.Record.WentBlindWith(check, since, open.Since) {
			return open
		}
	}
	return nil
}

// seesAgain reports whether the prober can judge the check again. The check may well be failing.
func (a *openAlert) seesAgain(view status.View, check string) bool {
	return a.hasNewVerdict(view, check) && view.Alarms[check].Sees
}

// endBlind returns the last message of a blind alert. It names the checks that opened the alert, and those that were the last to see again.
func (a *openAlert) endBlind(view status.View, lastActive []string) message {
	checks := stillConfigured(view, slices.Concat(a.Checks, lastActive))
	slices.Sort(checks)
	a.Checks = slices.Compact(checks)
	return a.blindRecovery(view)
}
