package report

import (
	"fmt"
	"slices"
	"time"
)

const minutesInDay = 24 * 60

// sameTimeOfDay looks for events that began at about the same time of day as the focus, on three days or more.
// It tries a narrow, a middling and a wide margin, and weighs each by how often the check runs in it.
func (h *failureHistory) sameTimeOfDay(focus *event, events []*event, bound float64) (best Clue, isFound bool) {
	margins := []int{3, 15, 45} // in minutes
	tries := float64(len(margins) * len(events))
	centre := h.minuteOf(focus.onset)
	for _, margin := range margins {
		isNear := func(minute int) bool {
			offset := minutesFrom(centre, minute)
			return -margin <= offset && offset <= margin
		}
		hits := slices.DeleteFunc(slices.Clone(events), func(other *event) bool { return !isNear(h.minuteOf(other.onset)) })
		days := h.daysOf(hits, centre)
		// The focus is near itself, so it counts as neither a hit nor a try.
		chance := chanceOfHits(len(days)-1, len(events)-1, h.shareOfRounds(isNear)) * tries
		if len(days) < 3 || chance > bound || (isFound && chance >= best.Chance) {
			continue
		}
		best = h.timeOfDayClue(hits, days, centre)
		best.Chance = chance
		isFound = true
	}
	return best, isFound
}

// minutesFrom is the shortest way from one minute of the day to another, which may be backwards or across midnight.
func minutesFrom(from, to int) int {
	const halfDay = minutesInDay / 2
	return (to-from+minutesInDay+halfDay)%minutesInDay - halfDay
}

// shareOfRounds is the share of the check's rounds that ran at such minutes of the day.
func (h *failureHistory) shareOfRounds(isSuch func(minute int) bool) float64 {
	var such, all int
	for minute, rounds := range h.roundsAt {
		all += rounds
		if isSuch(minute) {
			such += rounds
		}
	}
	return float64(such) / float64(all)
}

// timeOfDayClue says when the events usually began and ended, and on how many days.
func (h *failureHistory) timeOfDayClue(hits []*event, days []int64, centre int) Clue {
	onset := centre + median(hits, func(hit *event) int { return minutesFrom(centre, h.minuteOf(hit.onset)) })
	length := median(hits, func(hit *event) int { return int(hit.end.Sub(hit.onset).Round(time.Minute).Minutes()) })
	when := "At about " + clockTime(onset)
	if length > 0 && length < minutesInDay/2 {
		when = "From " + clockTime(onset) + " to " + clockTime(onset+length)
	}
	text := fmt.Sprintf("%s (%s), %s.", when, h.zone, describeDays(days, centre))
	return Clue{Kind: timeOfDay, Subject: clockTime(onset), Text: text}
}

// clockTime takes a minute that may lie in the day before or after.
func clockTime(minute int) string {
	minute = (minute + minutesInDay) % minutesInDay
	return fmt.Sprintf("%02d:%02d", minute/60, minute%60)
}

// daysOf lists the days on which the events began. Each day has the centre as its middle, so that midnight does not split a night.
func (h *failureHistory) daysOf(events []*event, centre int) (days []int64) {
	toNoon := time.Duration(minutesInDay/2-centre) * time.Minute
	for _, one := range events {
		_, zoneOffset := one.onset.In(h.zone).Zone()
		local := one.onset.Add(time.Duration(zoneOffset) * time.Second)
		days = append(days, dayOf(local.Add(toNoon)))
	}
	slices.Sort(days)
	return slices.Compact(days)
}

func median(events []*event, valueOf func(*event) int) int {
	values := make([]int, len(events))
	for i, one := range events {
		values[i] = valueOf(one)
	}
	slices.Sort(values)
	return values[len(values)/2]
}

// describeDays gives words such as "3 nights running" or "on 4 of 9 days".
func describeDays(days []int64, minute int) string {
	noun := "days"
	if minute < 6*60 || minute >= 21*60 {
		noun = "nights"
	}
	span := int(days[len(days)-1]-days[0]) + 1
	if span == len(days) {
		return fmt.Sprintf("%d %s running", span, noun)
	}
	return fmt.Sprintf("on %d of %d %s", len(days), span, noun)
}
