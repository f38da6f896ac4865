package web

import (
	"cmp"
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/status"
	"hpcanary/results"
)

// Public is all that a cluster's users see. It is made only of the config's titles and clusters, fixed words and numbers:
// no check's name, target or message is ever shown in it.
type Public struct {
	Title  string    `json:"title"`
	Notice string    `json:"notice,omitempty"`
	AsOf   time.Time `json:"as_of"`
	// ValidUntil is when a reader should stop believing it.
	ValidUntil  time.Time       `json:"valid_until"`
	Services    []publicService `json:"services"`
	Outages     []publicPeriod  `json:"outages"`
	Maintenance []publicPeriod  `json:"maintenance"`

	generatedUntil string
}

type publicService struct {
	Name          string         `json:"name"`
	Answer        health.Reply   `json:"answer"`
	Status        results.Status `json:"status"`
	InMaintenance bool           `json:"in_maintenance"`
	Availability  health.Ratio   `json:"availability_90d"`
	Coverage      health.Ratio   `json:"coverage_90d"`

	// checks are those that the service rests on. They are never shown.
	checks []string
	// row is the service as the page shows it.
	row checkRow
}

// publicPeriod is an outage or a maintenance window. An outage that still goes on has no To.
type publicPeriod struct {
	Services []string  `json:"services"`
	From     time.Time `json:"from"`
	To       time.Time `json:"to,omitzero"`
}

// PublicEvery is how often the public files are written.
const PublicEvery = 30 * time.Second

var publicServiceNames = map[health.Question]string{
	health.LogIn:  "Logging in",
	health.Submit: "Submitting jobs",
	health.Start:  "Starting jobs",
	health.Files:  "Files",
}

var publicReplyWords = map[health.Reply]string{
	health.Yes:        "Working",
	health.AfterAWait: "Working, with a queue",
	health.Mostly:     "Working, with some trouble",
	health.Partly:     "Partly down",
	health.No:         "Down",
	health.CannotTell: "Not known",
}

// NewPublic makes a service of each question that some check answers, and of each row that the config adds.
func NewPublic(view status.View) Public {
	const mostOutages = 20
	settings := view.Plan.Config.Outputs.Public
	now := view.Now.Truncate(time.Second)
	public := Public{
		Title:          siteName(view, settings.Title),
		Notice:         settings.Notice,
		AsOf:           now,
		ValidUntil:     now.Add(10 * PublicEvery),
		Services:       []publicService{},
		Outages:        []publicPeriod{},
		Maintenance:    []publicPeriod{},
		generatedUntil: generatedUntil(view),
	}
	for _, topic := range view.Topics() {
		if len(topic.Checks) == 0 {
			continue
		}
		name := publicServiceNames[topic.Question]
		if len(view.Plan.Config.Clusters) > 1 {
			name += " on " + topic.Cluster
		}
		public.addService(view, name, topic)
	}
	for _, row := range settings.Rows {
		public.addService(view, row.Title, view.TopicOf(row.Checks...))
	}
	slices.SortStableFunc(public.Outages, func(a, b publicPeriod) int { return b.From.Compare(a.From) })
	public.Outages = public.Outages[:min(len(public.Outages), mostOutages)]
	for _, window := range view.Upcoming() {
		public.addWindow(window)
	}
	return public
}

// addService also adds the service's outages.
func (p *Public) addService(view status.View, name string, topic status.Topic) {
	period := view.LastDays(daysShown)
	timeline := view.Timeline(topic, period)
	tally := timeline.Tally(period)
	inMaintenance := view.Alarms[topic.Check].Muted
	p.Services = append(p.Services, publicService{
		Name:          name,
		Answer:        topic.Reply,
		Status:        topic.Status,
		InMaintenance: inMaintenance,
		Availability:  tally.Availability(view.History.Rules),
		Coverage:      tally.Coverage(),
		checks:        topic.Checks,
		row: checkRow{
			badge:             badge{Class: classOf(topic.Finding), Word: publicReplyWords[topic.Reply]},
			Name:              name,
			InMaintenance:     inMaintenance,
			availabilityChart: dailyChartOf(view, name, timeline),
		},
	})
	for _, incident := range view.History.During(period) {
		if isOutageOf(topic, incident) {
			p.addOutage(name, incident)
		}
	}
}

// isOutageOf reports whether the incident took down one of the topic's checks, in a way that made the answer to its question no.
func isOutageOf(topic status.Topic, incident health.Incident) bool {
	if incident.Severity != health.Down || !slices.ContainsFunc(topic.Checks, incident.Touches) {
		return false
	}
	return topic.Question.IsAbout(incident.Cause) && topic.Question.Reading(incident.Finding).Status == results.Fail
}

// addOutage lists an outage that several services share only once.
func (p *Public) addOutage(service string, incident health.Incident) {
	outage := publicPeriod{Services: []string{service}, From: incident.FirstBad}
	if incident.Standing != health.Open {
		outage.To = cmp.Or(incident.FirstGood, incident.Until)
	}
	at := slices.IndexFunc(p.Outages, outage.coincidesWith)
	if at < 0 {
		p.Outages = append(p.Outages, outage)
	} else if !slices.Contains(p.Outages[at].Services, service) {
		p.Outages[at].Services = append(p.Outages[at].Services, service)
	}
}

// coincidesWith reports whether a reader would take the two periods for one.
func (p publicPeriod) coincidesWith(other publicPeriod) bool {
	return p.From.Sub(other.From).Abs() < time.Minute && p.To.Sub(other.To).Abs() < time.Minute
}

// addWindow leaves out a maintenance window that touches none of the services.
func (p *Public) addWindow(window health.Window) {
	planned := publicPeriod{From: window.Actual().From, To: window.Actual().To}
	for _, service := range p.Services {
		if slices.ContainsFunc(service.checks, window.Covers) {
			planned.Services = append(planned.Services, service.Name)
		}
	}
	if len(planned.Services) > 0 {
		p.Maintenance = append(p.Maintenance, planned)
	}
}
