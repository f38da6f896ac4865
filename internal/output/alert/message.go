// Package alert tells each receiver of an incident once, and of its end once. Whether a check should ring is health's decision.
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

type kind string

const (
	incident kind = "incident"
	blind    kind = "blind"
	test     kind = "test"
)

type event string

// An alert is updated when its fault is found on more targets, and withdrawn when it ends without a recovery.
const (
	opened    event = "opened"
	updated   event = "updated"
	recovered event = "recovered"
	withdrawn event = "withdrawn"
)

func (e event) isEnd() bool { return e == recovered || e == withdrawn }

// message is the webhook's JSON, and what is stored. All messages of one alert have one ID.
type message struct {
	ID      string `json:"id"`
	Event   event  `json:"event"`
	Kind    kind   `json:"kind"`
	Vantage string `json:"vantage"`
	// Severity, Check, Cluster, Labels and Targets are empty but for an incident.
	Severity health.Severity `json:"severity"`
	Targets  []string        `json:"targets"`
	Check    string          `json:"check"`
	Cluster  string          `json:"cluster"`
	Labels   results.Notes   `json:"labels"`
	// Checks are all that it is about.
	Checks []string `json:"checks"`
	results.Finding
	Since time.Time `json:"since"`
	Until time.Time `json:"until,omitzero"`
	Letter
	URL string `json:"url,omitempty"`
}

func linkTo(settings *config.Config, path string) string {
	if base := settings.Outputs.Web.URL; base != "" {
		return base + path
	}
	return ""
}

func ofIncident(view status.View, of health.Incident) message {
	settings := view.Plan.Config
	made := message{
		ID: of.ID, Event: opened, Kind: incident, Severity: of.Severity, Targets: of.Targets,
		Vantage: settings.Vantage, Check: of.Check, Cluster: view.ClusterOf(of.Check),
		Checks: append([]string{of.Check}, of.Blocked...), Finding: of.Finding, Since: of.FirstBad, URL: linkTo(settings, "/incidents/"+url.PathEscape(of.ID)),
	}
	for _, label := range view.Plan.Check(of.Check).Labels {
		made.Labels.Set(label.Name, label.Value)
	}
	made.Letter = IncidentLetter(view, of, made.URL)
	return made
}

func ofBlindness(view status.View, checks []string, since time.Time) message {
	settings := view.Plan.Config
	made := message{
		ID: checks[0] + "-blind-" + since.UTC().Format("20060102-150405"), Event: opened, Kind: blind, Vantage: settings.Vantage,
		Targets: []string{},
		Checks:  checks, Finding: view.State(checks[0]).Verdict.Finding, Since: since.Truncate(time.Millisecond).UTC(),
		URL: linkTo(settings, "/"),
	}
	made.Letter = BlindLetter(view, checks, since, made.URL)
	return made
}

// recovery takes the targets that have left service without being seen to recover.
func (m message) recovery(view status.View, upSince time.Time, left []string) message {
	m.Event = recovered
	m.Until = upSince.Truncate(time.Millisecond).UTC()
	m.Finding = results.Finding{Status: results.Pass}
	lasted := results.Period{From: m.Since, To: m.Until}
	switch {
	case m.Kind == blind:
		m.Status, m.Letter = health.Overall(view.StatesOf(m.Checks)), SightLetter(view, m.Checks, lasted)
	case m.Severity == health.Degraded:
		m.Finding, m.Letter = view.State(m.Check).Verdict.Finding, MendedLetter(view, m.Check, m.Targets, left, lasted, m.URL)
	default:
		stillFails := hostlist.SetOf(view.State(m.Check).Suspects())
		m.Targets = slices.DeleteFunc(slices.Clone(m.Targets), func(target string) bool { return stillFails[target] })
		m.Finding, m.Letter = view.State(m.Check).Verdict.Finding, RecoveryLetter(view, m.Checks, lasted, m.URL)
	}
	return m
}

func (m message) withdrawal(view status.View, why string) message {
	m.Event, m.Until, m.Letter = withdrawn, view.Now.Truncate(time.Millisecond).UTC(), WithdrawalLetter(m.Subject, why)
	m.Finding = results.Finding{Status: results.Unknown, Reason: results.ReasonUntested, Message: why}
	return m
}

// bare drops all that a cluster said, which a filter may take for an attack.
func bare(batch []message) []message {
	batch = slices.Clone(batch)
	for i, m := range batch {
		batch[i].Phase = ""
		batch[i].Message = ""
		batch[i].Text = m.Subject + "\n\nThe receiver turned down the details. On " + m.Vantage + ", run: hpcanary status\n"
	}
	return batch
}

func ofTest(settings *config.Config, receiver string, checks []string) message {
	now := time.Now().Truncate(time.Millisecond).UTC()
	return message{
		ID: "test-" + now.Format("20060102-150405.000"), Event: opened, Kind: test, Vantage: settings.Vantage, Checks: checks, Since: now,
		Targets: []string{}, Finding: results.Finding{Status: results.Pass},
		Letter: TestLetter(settings.Vantage, receiver, checks), URL: linkTo(settings, "/"),
	}
}
