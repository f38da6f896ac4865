package alert

import (
	"net/url"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/status"
	"hpcanary/results"
)

// alertKind says what an alert is about.
type alertKind string

const (
	// incidentAlert is about a check that is down or degraded. The message's Severity says which.
	incidentAlert alertKind = "incident"
	// blindAlert is about checks that the prober cannot judge.
	blindAlert alertKind = "blind"
	// proberAlert is about a prober that cannot store results.
	proberAlert alertKind = "prober"
	// pathAlert is about a prober that fails where another passes, and peerAlert about one that does not answer.
	pathAlert alertKind = "path"
	peerAlert alertKind = "peer"
	// testAlert comes from hpcanary alert test.
	testAlert alertKind = "test"
)

// event says what has happened to an alert.
type event string

const (
	opened event = "opened"
	// updated means that the fault has been found on more targets.
	updated   event = "updated"
	recovered event = "recovered"
	// withdrawn means that the alert has ended, and no recovery was seen.
	withdrawn event = "withdrawn"
)

func (e event) isEnd() bool { return e == recovered || e == withdrawn }

// message is one event of one alert. Its JSON is what a webhook gets, and also what is stored.
type message struct {
	// ID is the same in all the messages of one alert.
	ID      string    `json:"id"`
	Event   event     `json:"event"`
	Kind    alertKind `json:"kind"`
	Vantage string    `json:"vantage"`
	// Vantages are set if several probers share the alert. Prober is the one that a path or peer alert is about.
	Vantages []string `json:"vantages,omitempty"`
	Prober   string   `json:"prober,omitempty"`
	// Severity, Targets, Check, Cluster and Labels are set only for an incident.
	Severity health.Severity `json:"severity"`
	Targets  []string        `json:"targets"`
	Check    string          `json:"check"`
	Cluster  string          `json:"cluster"`
	Labels   results.Notes   `json:"labels"`
	// Checks are all the checks that the alert is about.
	Checks []string `json:"checks"`
	results.Finding
	Since time.Time `json:"since"`
	Until time.Time `json:"until,omitzero"`
	wording
	URL string `json:"url,omitempty"`
}

// messageTime is the form in which a message holds a time.
func messageTime(moment time.Time) time.Time { return moment.Truncate(time.Millisecond).UTC() }

// pageURL is empty if the config does not say where people reach the page.
func pageURL(settings *config.Config, path string) string {
	base := settings.Outputs.Web.URL
	if base == "" {
		return ""
	}
	return base + path
}

func labelsOf(view status.View, check string) (labels results.Notes) {
	for _, label := range view.Plan.Check(check).Labels {
		labels.Set(label.Name, label.Value)
	}
	return labels
}

func incidentMessage(view status.View, incident health.Incident) message {
	link := pageURL(view.Plan.Config, "/incidents/"+url.PathEscape(incident.ID))
	return message{
		ID:       incident.ID,
		Event:    opened,
		Kind:     incidentAlert,
		Vantage:  view.Plan.Config.Vantage,
		Vantages: view.Plan.Config.Vantages(),
		Severity: incident.Severity,
		Targets:  incident.Targets,
		Check:    incident.Check,
		Cluster:  view.ClusterOf(incident.Check),
		Labels:   labelsOf(view, incident.Check),
		Checks:   append([]string{incident.Check}, incident.Blocked...),
		Finding:  incident.Finding,
		Since:    incident.FirstBad,
		wording:  incidentWording(view, incident, link),
		URL:      link,
	}
}

// blindMessage expects the check that has been blind for longest to come first.
func blindMessage(view status.View, checks []string, since time.Time) message {
	link := pageURL(view.Plan.Config, "/")
	return message{
		ID:       checks[0] + "-blind-" + since.UTC().Format("20060102-150405"),
		Event:    opened,
		Kind:     blindAlert,
		Vantage:  view.Plan.Config.Vantage,
		Vantages: view.Plan.Config.Vantages(),
		Targets:  []string{},
		Checks:   checks,
		Finding:  view.State(checks[0]).Verdict.Finding,
		Since:    messageTime(since),
		wording:  blindWording(view, checks, since, link),
		URL:      link,
	}
}

func testMessage(settings *config.Config, to config.Receiver) message {
	now := messageTime(time.Now())
	return message{
		ID:      "test-" + now.Format("20060102-150405.000"),
		Event:   opened,
		Kind:    testAlert,
		Vantage: settings.Vantage,
		Targets: []string{},
		Checks:  to.Checks,
		Finding: results.Finding{Status: results.Pass},
		Since:   now,
		wording: testWording(settings.Vantage, to),
		URL:     pageURL(settings, "/"),
	}
}

// period is how long the alert lasted. It is for a message that ends one.
func (m message) period() results.Period { return results.Period{From: m.Since, To: m.Until} }

// downRecovery turns the message that opened an outage's alert into its end. It leaves out the targets that still fail.
func (m message) downRecovery(view status.View, upSince time.Time, isRecorded bool) message {
	state := view.State(m.Check)
	stillFails := hostlist.SetOf(state.Suspects())
	m.Event = recovered
	m.Until = messageTime(upSince)
	m.Targets = without(m.Targets, func(target string) bool { return stillFails[target] })
	m.Finding = state.Verdict.Finding
	m.wording = downRecoveryWording(view, m, isRecorded)
	return m
}

// degradedRecovery turns the message that opened a degraded alert into its end.
// LeftService are the targets that left service before they were seen to recover.
func (m message) degradedRecovery(view status.View, recoveredAt time.Time, leftService []string) message {
	m.Event = recovered
	m.Until = messageTime(recoveredAt)
	m.Finding = view.State(m.Check).Verdict.Finding
	m.wording = degradedRecoveryWording(view, m, leftService)
	return m
}

// blindRecovery turns the message that opened a blind alert into its end.
func (m message) blindRecovery(view status.View) message {
	m.Event = recovered
	m.Until = messageTime(view.Now)
	m.Finding = results.Finding{Status: health.Overall(view.StatesOf(m.Checks))}
	m.wording = blindRecoveryWording(view, m)
	return m
}

// withdrawal turns the message that opened an alert into an end that claims no recovery.
func (m message) withdrawal(view status.View, why string) message {
	m.Event = withdrawn
	m.Until = messageTime(view.Now)
	m.Finding = results.Finding{Status: results.Unknown, Reason: results.ReasonUntested, Message: why}
	m.wording = withdrawalWording(m.Subject, why)
	return m
}

// withoutDetails returns a copy that lacks all that the cluster said, which a receiver's filter may take for an attack.
func withoutDetails(batch []message) []message {
	batch = slices.Clone(batch)
	for i := range batch {
		m := &batch[i]
		m.Phase = ""
		m.Message = ""
		m.Text = m.Subject + "\n\nThe receiver turned down the details. On " + m.Vantage + ", run: hpcanary status\n"
	}
	return batch
}
