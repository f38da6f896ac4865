package report

import (
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/results"
)

// charge is a time in which a check's downtime is put down to an incident.
type charge struct {
	results.Period
	incident *health.Incident
}

// charges returns a check's charges, oldest first. It takes the check's own incidents, and those that took it down.
func (h *History) charges(check string, incidents []*health.Incident) (found []charge) {
	for _, incident := range incidents {
		own, shadows := incident.Charges(h.Rules)
		if incident.Check == check {
			for _, period := range own {
				found = append(found, charge{Period: period, incident: incident})
			}
			continue
		}
		for _, shadow := range shadows {
			found = append(found, charge{Period: h.untilRetried(check, shadow), incident: incident})
		}
	}
	slices.SortStableFunc(found, func(a, b charge) int { return a.From.Compare(b.From) })
	return found
}

// untilRetried lengthens the shadow of another check's incident. The check's last failure in it holds until it is tried again.
func (h *History) untilRetried(check string, shadow results.Period) results.Period {
	for _, run := range health.During(h.Record.Runs[check], shadow) {
		if run.Status == results.Fail && shadow.Holds(run.Last) {
			shadow.To = results.Later(shadow.To, run.Until)
		}
	}
	return shadow
}

// notedTime returns the times of a check's charges that a note puts on an excused party, and those whose note is disputed.
func (h *History) notedTime(check string, charges []charge) (excused, disputed []results.Period) {
	for _, one := range charges {
		note, isNoted := one.incident.LatestNote()
		if !isNoted {
			continue
		}
		covered := one.Period
		if end, isCut := h.noteCoversUntil(*one.incident, note); isCut {
			covered.To = results.Earlier(covered.To, end)
		}
		parts := []results.Period{covered}
		if one.incident.Check != check {
			parts = withoutOwnIncidents(covered, check, charges)
		}
		if note.Disputed {
			disputed = append(disputed, parts...)
		} else if slices.Contains(h.Rules.Excused, note.Responsible) {
			excused = append(excused, parts...)
		}
	}
	return excused, disputed
}

// withoutOwnIncidents cuts out of a period the time of the check's own incidents, which a note on another check's does not cover.
// Some of the parts may be empty.
func withoutOwnIncidents(period results.Period, check string, charges []charge) (parts []results.Period) {
	rest := period
	for _, own := range charges {
		if own.incident.Check == check && own.Within(rest).Length() > 0 {
			parts = append(parts, results.Period{From: rest.From, To: own.From})
			rest.From = own.To
		}
	}
	return append(parts, rest)
}

// noteCoversUntil finds where an incident became something that the note's author had not seen: it failed
// for a new reason, or again after an hour without a failure. It returns false if the note covers all of it.
func (h *History) noteCoversUntil(incident health.Incident, note health.Note) (end time.Time, isCut bool) {
	var knownReasons []results.Reason
	var failedUntil time.Time
	for _, run := range health.During(h.Record.Runs[incident.Check], incident.Period()) {
		if run.Status != results.Fail {
			continue
		}
		if run.From.Before(note.To) {
			knownReasons = append(knownReasons, run.Reason)
		} else if !slices.Contains(knownReasons, run.Reason) || run.From.Sub(failedUntil) > time.Hour {
			return run.From, true
		}
		failedUntil = run.Until
	}
	return time.Time{}, false
}

// Excuses reports whether the moment lies in a part of the incident that an undisputed note puts on an excused party.
func (h *History) Excuses(incident health.Incident, moment time.Time) bool {
	note, isNoted := incident.LatestNote()
	isExcused := isNoted && !note.Disputed && slices.Contains(h.Rules.Excused, note.Responsible)
	if !isExcused || incident.Severity != health.Down || !incident.Period().Holds(moment) {
		return false
	}
	end, isCut := h.noteCoversUntil(incident, note)
	return !isCut || moment.Before(end)
}

// excusedByReason returns the times in which a check, or one that it needs, failed for a reason that the rules excuse.
func (h *History) excusedByReason(check string) (excused []results.Period) {
	if len(h.Rules.ExcusedReasons) == 0 {
		return nil
	}
	add := func(runs []health.Run) {
		for _, run := range runs {
			if run.Status == results.Fail && slices.Contains(h.Rules.ExcusedReasons, run.Reason) {
				excused = append(excused, results.Period{From: run.From, To: run.Until})
			}
		}
	}
	add(h.Runs(check))
	if !h.Rules.AreFirstEdition() { // there, blocked time is no downtime
		for _, needed := range h.Rules.Needed(check) {
			add(h.Record.Runs[needed])
		}
	}
	return excused
}
