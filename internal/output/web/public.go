package web

import (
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
	ValidUntil time.Time `json:"valid_until"`
	// Stopped marks the last copy that a daemon wrote.
	Stopped  bool            `json:"stopped,omitempty"`
	Services []publicService `json:"services"`
	// Outages are some of the OutageCount that reach into the days shown.
	Outages     []publicOutage `json:"outages"`
	OutageCount int            `json:"outage_count"`
	Maintenance []publicPeriod `json:"maintenance"`

	generatedUntil string
}

type publicService struct {
	Name          string         `json:"name"`
	Answer        health.Reply   `json:"answer"`
	Status        results.Status `json:"status"`
	Why           string         `json:"why,omitempty"`
	InMaintenance bool           `json:"in_maintenance"`
	Availability  health.Ratio   `json:"availability_90d"`
	Coverage      health.Ratio   `json:"coverage_90d"`

	// checks are those that the service rests on. They are never shown.
	checks []string
	chart  availabilityChart
}

// publicPeriod is a maintenance window, or the time of an outage.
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

// NewPublic makes a service of each question that some check answers, and of each row that the config adds.
func NewPublic(view status.View) Public {
	settings := view.Plan.Config.Outputs.Public
	now := view.Now.Truncate(time.Second)
	public := Public{
		Title:          siteName(view, settings.Title),
		Notice:         settings.Notice,
		AsOf:           now,
		ValidUntil:     now.Add(10 * PublicEvery),
		Services:       []publicService{},
		Outages:        []publicOutage{},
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
	public.Outages = joinShared(public.Outages)
	public.OutageCount = len(public.Outages)
	public.Outages = outagesToShow(public.Outages)
	for _, window := range view.Upcoming() {
		public.addWindow(window)
	}
	slices.SortStableFunc(public.Maintenance, func(a, b publicPeriod) int { return a.From.Compare(b.From) })
	return public
}

// StoppedAt is the copy to leave behind when the daemon stops. It keeps the past, and claims nothing of the present.
func (p Public) StoppedAt(now time.Time) Public {
	p.Stopped = true
	p.AsOf = now.Truncate(time.Second).In(p.AsOf.Location())
	p.ValidUntil = p.AsOf
	p.Services = slices.Clone(p.Services)
	for i := range p.Services {
		service := &p.Services[i]
		service.Answer = health.CannotTell
		service.Status = results.Unknown
		service.InMaintenance = false
		service.Why = "Monitoring has stopped."
	}
	return p
}

// addService also adds the service's outages.
func (p *Public) addService(view status.View, name string, topic status.Topic) {
	period := view.LastDays(daysShown)
	timeline := view.Timeline(topic, results.Period{From: results.AllTime().From, To: period.To}) // an outage may have begun earlier
	tally := timeline.Tally(period)
	p.Services = append(p.Services, publicService{
		Name:          name,
		Answer:        topic.Reply,
		Status:        topic.Status,
		Why:           publicWhy(view, topic),
		InMaintenance: isInMaintenance(view, topic),
		Availability:  tally.Availability(view.History.Rules),
		Coverage:      tally.Coverage(),
		checks:        topic.Checks,
		chart:         dailyChartOf(view, name, timeline),
	})
	p.addOutages(name, timeline, period)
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
