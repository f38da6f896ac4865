package web

import (
	"io"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/output"
	"hpcanary/results"
)

type publicPage struct {
	frame
	badge
	Rows []checkRow
	// Since is the first day of the rows' bars.
	Since       string
	Outages     []outageCard
	Maintenance []windowCard
}

type outageCard struct {
	IsOngoing              bool
	Services, When, Lasted string
}

var publicHeadlines = map[results.Status]string{
	results.Pass:    "Everything is working",
	results.Warn:    "Working, with some trouble",
	results.Unknown: "Not everything can be checked just now",
	results.Fail:    "Something is down",
}

// WritePage writes the public page: for a file if isStatic is set, and otherwise for a reply.
func (p Public) WritePage(out io.Writer, isStatic bool) error {
	overall := p.overallStatus()
	page := publicPage{
		frame: frame{
			Site:           p.Title,
			Title:          "Status",
			Notice:         p.Notice,
			Now:            p.AsOf,
			RefreshSeconds: int(PublicEvery.Seconds()),
			IsStatic:       isStatic,
			GeneratedUntil: p.generatedUntil,
			Status:         overall,
		},
		badge: badge{Class: string(overall), Word: publicHeadlines[overall]},
		Since: p.AsOf.AddDate(0, 0, 1-daysShown).Format("2 Jan"),
	}
	if len(p.Services) == 0 {
		page.badge = badge{Class: string(results.Unknown), Word: "Nothing is published yet"}
	}
	for _, service := range p.Services {
		page.Rows = append(page.Rows, service.row)
	}
	zone := p.AsOf.Location()
	for _, outage := range p.Outages {
		page.Outages = append(page.Outages, outageCardOf(outage, zone))
	}
	for _, planned := range p.Maintenance {
		period := results.Period{From: planned.From, To: planned.To}
		page.Maintenance = append(page.Maintenance, windowCard{
			InForce: period.Holds(p.AsOf),
			When:    describeSpan(period, zone),
			Covers:  output.JoinNames(planned.Services),
		})
	}
	return render(out, "public", page)
}

// overallStatus is that of the worst service. One that only has a queue is no trouble.
func (p Public) overallStatus() results.Status {
	overall := results.Pass
	for _, service := range p.Services {
		if service.Answer != health.AfterAWait && service.Status.WorseThan(overall) {
			overall = service.Status
		}
	}
	return overall
}

func outageCardOf(outage publicPeriod, zone *time.Location) outageCard {
	card := outageCard{IsOngoing: outage.To.IsZero(), Services: output.JoinNames(outage.Services)}
	if card.IsOngoing {
		card.When = "since " + output.FormatTime(outage.From, zone, dayAndTime+" MST")
		return card
	}
	card.When = describeSpan(results.Period{From: outage.From, To: outage.To}, zone)
	card.Lasted = units.FormatWholeSeconds(outage.To.Sub(outage.From))
	return card
}
