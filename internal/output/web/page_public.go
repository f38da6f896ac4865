package web

import (
	"cmp"
	"io"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/output"
	"hpcanary/results"
)

type publicPage struct {
	frame
	badge
	// Detail follows the headline. Validity says how long a copy in a file may be believed.
	Detail, Validity string
	Rows             []checkRow
	// Since is the first day of the rows' bars.
	Since   string
	Outages []outageCard
	// OutageCount is more than len(Outages) if the list is cut.
	OutageCount int
	Maintenance []windowCard
}

type outageCard struct {
	IsOngoing              bool
	Services, When, Lasted string
}

const dayAndTimeInZone = "Mon 2 Jan 2006 15:04 MST"

var publicReplyWords = map[health.Reply]string{
	health.Yes:        "Working",
	health.AfterAWait: "Working, with a queue",
	health.Mostly:     "Working, with some trouble",
	health.Partly:     "Partly down",
	health.No:         "Down",
	health.CannotTell: "Not known",
}

// standing is how a service stands, for its users. The lowest is the most pressing, and gives the page its headline.
type standing int

const (
	isDown standing = iota
	inMaintenance
	notKnown
	hasTrouble
	isWorking
)

var publicHeadlines = map[standing]badge{
	isDown:        {Class: string(results.Fail), Word: "Something is down"},
	inMaintenance: {Class: "busy", Word: "Maintenance is under way"},
	notKnown:      {Class: string(results.Unknown), Word: "Not everything can be checked just now"},
	hasTrouble:    {Class: string(results.Warn), Word: "Working, with some trouble"},
	isWorking:     {Class: string(results.Pass), Word: "Everything is working"},
}

// standing takes a queue for no trouble.
func (s publicService) standing() standing {
	switch {
	case s.InMaintenance:
		return inMaintenance
	case s.Status == results.Fail:
		return isDown
	case s.Status == results.Unknown:
		return notKnown
	case s.Status == results.Warn && s.Answer != health.AfterAWait:
		return hasTrouble
	}
	return isWorking
}

// WritePage writes the public page: for a file if isStatic is set, and otherwise for a reply.
func (p Public) WritePage(out io.Writer, isStatic bool) error {
	zone := p.AsOf.Location()
	pressingFirst := slices.SortedStableFunc(slices.Values(p.Services), func(a, b publicService) int {
		return cmp.Compare(a.standing(), b.standing())
	})
	page := publicPage{
		frame: frame{
			Site:           p.Title,
			Title:          "Status",
			Notice:         p.Notice,
			Now:            p.AsOf,
			RefreshSeconds: int(PublicEvery.Seconds()),
			IsStatic:       isStatic,
			GeneratedUntil: p.generatedUntil,
		},
		Since:       p.AsOf.AddDate(0, 0, 1-daysShown).Format("2 Jan 2006"),
		OutageCount: p.OutageCount,
	}
	page.badge, page.Detail = p.headline(pressingFirst)
	page.Status = results.Status(page.Class)
	if !page.Status.Valid() { // maintenance is no alarm
		page.Status = results.Pass
	}
	if isStatic && !p.Stopped {
		until := output.FormatTime(p.ValidUntil, zone, dayAndTimeInZone)
		page.Validity = "This holds until " + until + ". If it is later now, this copy is out of date."
	}
	for _, service := range pressingFirst {
		page.Rows = append(page.Rows, publicRowOf(service))
	}
	for _, outage := range p.Outages {
		page.Outages = append(page.Outages, outageCardOf(outage, zone, p.Stopped))
	}
	for _, planned := range p.Maintenance {
		period := results.Period{From: planned.From, To: planned.To}
		page.Maintenance = append(page.Maintenance, windowCard{
			InForce: !period.From.Truncate(time.Second).After(p.AsOf), // as AsOf is truncated; none has ended
			When:    describeSpan(period, zone),
			Covers:  output.JoinNames(planned.Services),
		})
	}
	return render(out, "public", page)
}

// headline takes the services with the most pressing first. Its detail names those that the headline is about.
func (p Public) headline(services []publicService) (headline badge, detail string) {
	switch {
	case p.Stopped:
		since := output.FormatTime(p.AsOf, p.AsOf.Location(), dayAndTimeInZone)
		return badge{Class: string(results.Unknown), Word: "Nothing is being checked"}, "Monitoring stopped on " + since + "."
	case len(services) == 0:
		return badge{Class: string(results.Unknown), Word: "Nothing is published yet"}, ""
	}
	worst := services[0].standing()
	var names []string
	for _, service := range services {
		if worst != isWorking && service.standing() == worst {
			names = append(names, service.Name)
		}
	}
	return publicHeadlines[worst], output.JoinNames(names)
}

func publicRowOf(service publicService) checkRow {
	row := checkRow{
		badge:             badge{Class: string(service.Status), Word: publicReplyWords[service.Answer]},
		Name:              service.Name,
		Detail:            service.Why,
		availabilityChart: service.chart,
	}
	if service.Answer == health.AfterAWait {
		row.Class = "busy"
	}
	if service.InMaintenance {
		row.Detail = strings.TrimSpace(row.Word + " just now. " + service.Why)
		row.badge = badge{Class: "busy", Word: "In maintenance"}
	}
	return row
}

func outageCardOf(outage publicOutage, zone *time.Location, hasStopped bool) outageCard {
	card := outageCard{IsOngoing: outage.isOngoing(), Services: output.JoinNames(outage.Services)}
	down := units.FormatWholeSeconds(outage.Down.Duration())
	if card.IsOngoing {
		card.When = "since " + output.FormatTime(outage.From, zone, dayAndTimeInZone)
		card.Lasted = "down for " + down + " so far"
		if hasStopped {
			card.Lasted = "down for " + down + " when monitoring stopped"
		}
		return card
	}
	period := results.Period{From: outage.From, To: outage.To}
	card.When = describeSpan(period, zone)
	card.Lasted = "down for " + down
	if down != units.FormatWholeSeconds(period.Length()) {
		card.Lasted = "seen down for " + down + " of that time"
	}
	if !outage.isEndSeen {
		card.Lasted += "; its end was not seen"
	}
	return card
}
