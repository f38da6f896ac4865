package web

import (
	"cmp"
	"io"
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/output"
	"hpcanary/internal/status"
	"hpcanary/results"
)

// Public is all that a cluster's users see. It is made only of the config's titles and clusters, fixed words and numbers:
// no check's name, target or message is ever copied into it.
type Public struct {
	Title  string    `json:"title"`
	Notice string    `json:"notice,omitempty"`
	AsOf   time.Time `json:"as_of"`
	// ValidUntil is when a reader should stop believing it.
	ValidUntil  time.Time      `json:"valid_until"`
	Services    []publicRow    `json:"services"`
	Outages     []publicPeriod `json:"outages"`
	Maintenance []publicPeriod `json:"maintenance"`

	frame frame
}

type publicRow struct {
	Name          string         `json:"name"`
	Answer        health.Reply   `json:"answer"`
	Status        results.Status `json:"status"`
	InMaintenance bool           `json:"in_maintenance"`
	Availability  health.Ratio   `json:"availability_90d"`
	Coverage      health.Ratio   `json:"coverage_90d"`

	checks []string
	row    checkRow
}

// publicPeriod has no To while an outage goes on.
type publicPeriod struct {
	Services []string  `json:"services"`
	From     time.Time `json:"from"`
	To       time.Time `json:"to,omitzero"`
}

// PublicEvery is how often the public files are written.
const PublicEvery = 30 * time.Second

var publicNames = map[health.Question]string{health.LogIn: "Logging in", health.Submit: "Submitting jobs", health.Start: "Starting jobs", health.Files: "Files"}

var publicWords = map[health.Reply]string{
	health.Yes: "working", health.AfterAWait: "working, with a queue", health.Mostly: "working, with some trouble", health.Partly: "partly down",
	health.No: "down", health.CannotTell: "not known",
}

// NewPublic leaves out the questions that no check answers.
func NewPublic(view status.View) Public {
	settings := view.Plan.Config.Outputs.Public
	now := view.Now.Truncate(time.Second)
	public := Public{
		Title: siteName(view, settings.Title), Notice: settings.Notice, AsOf: now, ValidUntil: now.Add(10 * PublicEvery),
		Services: []publicRow{}, Outages: []publicPeriod{}, Maintenance: []publicPeriod{},
	}
	for _, topic := range view.Topics() {
		if name := publicNames[topic.Question]; len(topic.Checks) > 0 {
			if len(view.Plan.Config.Clusters) > 1 {
				name += " on " + topic.Cluster
			}
			public.add(view, name, topic)
		}
	}
	for _, row := range settings.Rows {
		public.add(view, row.Title, view.TopicOf(row.Checks...))
	}
	slices.SortStableFunc(public.Outages, func(a, b publicPeriod) int { return b.From.Compare(a.From) })
	public.Outages = public.Outages[:min(len(public.Outages), 20)]
	for _, window := range view.Upcoming() {
		planned := publicPeriod{From: window.Actual().From, To: window.Actual().To}
		for _, service := range public.Services {
			if slices.ContainsFunc(service.checks, window.Covers) {
				planned.Services = append(planned.Services, service.Name)
			}
		}
		if planned.Services != nil {
			public.Maintenance = append(public.Maintenance, planned)
		}
	}
	public.frame = frame{Site: public.Title, Title: "Status", Notice: settings.Notice, Now: now, Every: int(PublicEvery.Seconds()), Status: results.Pass, Generated: frameOf(view, "", "", "").Generated}
	return public
}

func (p *Public) add(view status.View, name string, topic status.Topic) {
	period := view.LastDays(barDays)
	timeline := view.Timeline(topic, period)
	tally := timeline.Tally(period)
	planned := view.Alarms[topic.Check].Muted
	row := checkRow{badge: badge{badgeOf(topic.Finding).Class, capitalise(publicWords[topic.Reply])}, Name: name, Planned: planned, days: daysOf(view, name, timeline)}
	p.Services = append(p.Services, publicRow{name, topic.Reply, topic.Status, planned, tally.Availability(view.History.Rules), tally.Coverage(), topic.Checks, row})
	for _, incident := range view.History.During(period) {
		if incident.Severity != health.Down || !slices.ContainsFunc(topic.Checks, incident.Touches) ||
			topic.Question.Reading(incident.Finding).Status != results.Fail {
			continue
		}
		outage := publicPeriod{Services: []string{name}, From: incident.FirstBad}
		if incident.Standing != health.Open {
			outage.To = cmp.Or(incident.FirstGood, incident.Until)
		}
		if at := slices.IndexFunc(p.Outages, outage.isWith); at < 0 {
			p.Outages = append(p.Outages, outage)
		} else if !slices.Contains(p.Outages[at].Services, name) {
			p.Outages[at].Services = append(p.Outages[at].Services, name)
		}
	}
}

// isWith reports whether a reader would take the two for one.
func (p publicPeriod) isWith(other publicPeriod) bool {
	return p.From.Sub(other.From).Abs() < time.Minute && p.To.Sub(other.To).Abs() < time.Minute
}

type publicPage struct {
	frame
	badge
	Rows                 []checkRow
	Since                string
	Outages, Maintenance []windowCard
}

// WritePage is for a file if isStatic, and otherwise for a reply.
func (p Public) WritePage(out io.Writer, isStatic bool) error {
	page := publicPage{frame: p.frame, badge: badge{"unknown", "Nothing is published yet"}, Since: p.AsOf.AddDate(0, 0, 1-barDays).Format("2 Jan")}
	page.Static = isStatic
	for _, service := range p.Services {
		page.Rows = append(page.Rows, service.row)
		if service.Answer != health.AfterAWait && service.Status.WorseThan(page.Status) {
			page.Status = service.Status
		}
		page.badge = badge{string(page.Status), map[results.Status]string{
			results.Pass: "Everything is working", results.Warn: "Working, with some trouble", results.Unknown: "Not everything can be checked just now", results.Fail: "Something is down",
		}[page.Status]}
	}
	for _, outage := range p.Outages {
		card := windowCard{InForce: outage.To.IsZero(), Checks: output.ListOf(outage.Services), When: "since " + output.FormatTime(outage.From, p.AsOf.Location(), dayAndTime+" MST")}
		if !card.InForce {
			card.When = spanOf(results.Period{From: outage.From, To: outage.To}, p.AsOf)
			card.Why = units.FormatWholeSeconds(outage.To.Sub(outage.From))
		}
		page.Outages = append(page.Outages, card)
	}
	for _, planned := range p.Maintenance {
		period := results.Period{From: planned.From, To: planned.To}
		page.Maintenance = append(page.Maintenance, windowCard{InForce: period.Holds(p.AsOf), When: spanOf(period, p.AsOf), Checks: output.ListOf(planned.Services)})
	}
	return render(out, "public", page)
}
