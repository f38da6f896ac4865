package web

import (
	"cmp"
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/report"
	"hpcanary/results"
)

// publicOutage is an outage as a report counts it. It ends when its last failure ceased to hold, and has no To while it goes on.
type publicOutage struct {
	publicPeriod
	// Down leaves out the time in it that was not seen, or was scheduled.
	Down report.Millis `json:"down_seconds"`

	// isEndSeen means that the service was seen up as soon as the outage ended.
	isEndSeen bool
}

func (o publicOutage) isOngoing() bool { return o.To.IsZero() }

// addOutages adds those of a service that reach into the period.
// They come from the timeline, as the service's bars and availability do.
func (p *Public) addOutages(service string, timeline health.Timeline, period results.Period) {
	for _, found := range timeline.Outages() {
		if !found.Until.After(period.From) {
			continue
		}
		outage := publicOutage{
			publicPeriod: publicPeriod{Services: []string{service}, From: found.FirstBad.UTC()},
			Down:         report.Millis(found.Held.Milliseconds()),
			isEndSeen:    found.FirstGood.Equal(found.Until),
		}
		if found.Until.UnixMilli() < period.To.UnixMilli() {
			outage.To = found.Until.UTC()
		}
		p.Outages = append(p.Outages, outage)
	}
}

// joinShared lists an outage that several services share only once.
func joinShared(outages []publicOutage) []publicOutage {
	slices.SortStableFunc(outages, func(a, b publicOutage) int { return a.From.Compare(b.From) })
	joined := []publicOutage{}
	firstNear := 0
	for _, outage := range outages {
		for firstNear < len(joined) && outage.From.Sub(joined[firstNear].From) >= time.Minute {
			firstNear++
		}
		near := joined[firstNear:]
		at := slices.IndexFunc(near, outage.coincidesWith)
		if at < 0 {
			joined = append(joined, outage)
		} else {
			near[at].Services = append(near[at].Services, outage.Services...)
		}
	}
	return joined
}

// coincidesWith reports whether a reader would take two outages that began together, in different services, for one.
func (o publicOutage) coincidesWith(other publicOutage) bool {
	isNear := func(difference time.Duration) bool { return difference.Abs() < time.Minute }
	isOfOtherService := !slices.Contains(other.Services, o.Services[0])
	return isOfOtherService && isNear(o.To.Sub(other.To)) && isNear((o.Down - other.Down).Duration())
}

// outagesToShow puts those that go on first, and then the latest. Of a long list it keeps those, the latest few,
// and the longest of the rest, so that a day of flapping does not push a long outage off the page.
func outagesToShow(outages []publicOutage) []publicOutage {
	const latest, longest = 10, 10
	inOrder := func(a, b publicOutage) int {
		switch {
		case a.isOngoing() == b.isOngoing():
			return b.From.Compare(a.From)
		case a.isOngoing():
			return -1
		}
		return 1
	}
	slices.SortStableFunc(outages, inOrder)
	firstEnded := slices.IndexFunc(outages, func(outage publicOutage) bool { return !outage.isOngoing() })
	if firstEnded < 0 || len(outages) <= firstEnded+latest+longest {
		return outages
	}
	rest := outages[firstEnded+latest:]
	slices.SortStableFunc(rest, func(a, b publicOutage) int { return cmp.Compare(b.Down, a.Down) })
	slices.SortStableFunc(rest[:longest], inOrder)
	return outages[:firstEnded+latest+longest]
}
