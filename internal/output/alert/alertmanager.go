package alert

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output/deliver"
	"hpcanary/results"
)

var alertmanagerKind = receiverKind{
	name:     "alertmanager",
	placeKey: "url",
	read:     readAlertmanagers,
	// Alertmanager forgets its alerts when it restarts.
	resendEvery: time.Minute,
	// It ignores an end that lies ahead of its own clock, so an end is sent until that clock must have caught up.
	resendEndsFor: 5 * time.Minute,
	// It goes on notifying people of what is firing, so only an end keeps it quiet in maintenance.
	withdrawsInMaintenance: true,
	groupsAlerts:           true,
	areOne:                 func(a, b message) bool { return slices.Equal(alertmanagerLabels(a), alertmanagerLabels(b)) },
}

// alertmanager posts to one replica of Prometheus's Alertmanager.
type alertmanager struct {
	config.Endpoint
}

// alertmanagerAlert is an alert as Alertmanager's API takes it.
type alertmanagerAlert struct {
	Labels       results.Notes `json:"labels"`
	Annotations  results.Notes `json:"annotations"`
	StartsAt     time.Time     `json:"startsAt"`
	EndsAt       time.Time     `json:"endsAt"`
	GeneratorURL string        `json:"generatorURL,omitempty"`
}

func readAlertmanagers(section *yamlfile.Section, secrets *config.Secrets) (receivers []receiver) {
	for _, endpoint := range secrets.ReadEndpoints(section) {
		receivers = append(receivers, alertmanager{endpoint})
	}
	return receivers
}

func (a alertmanager) Place() string { return a.Host() }

func (a alertmanager) send(ctx context.Context, batch []message) error {
	body, err := json.Marshal(forAlertmanager(batch, time.Now()))
	if err != nil {
		return err
	}
	return deliver.Send(ctx, a.Endpoint, deliver.Request{Route: "/api/v2/alerts", ContentType: "application/json", Body: body})
}

func (a alertmanager) rehearse(ctx context.Context) (string, error) {
	return "it takes an empty list of alerts", a.send(ctx, nil)
}

func forAlertmanager(batch []message, now time.Time) []alertmanagerAlert {
	alerts := []alertmanagerAlert{} // an empty batch must be [] in JSON, and not null
	for _, m := range batch {
		start, end := alertmanagerTimes(m, now)
		alerts = append(alerts, alertmanagerAlert{
			Labels:       alertmanagerLabels(m),
			Annotations:  alertmanagerAnnotations(m),
			StartsAt:     start,
			EndsAt:       end,
			GeneratorURL: m.URL,
		})
	}
	return alerts
}

func alertmanagerTimes(m message, now time.Time) (start, end time.Time) {
	start = results.Earlier(m.Since, now)
	switch {
	case m.Event.isEnd():
		const clockSkew = 5 * time.Second // an end counts only once it is past by Alertmanager's clock
		end = results.Earlier(m.Until, now.Add(-clockSkew))
		return start, results.Later(start, end)
	case m.Kind == testAlert:
		return start, now.Add(5 * time.Minute)
	default:
		// The end is far off, so that a prober which stops does not look like a recovery.
		return start, now.Add(24 * time.Hour)
	}
}

// alertmanagerLabels adds our own labels to the check's.
func alertmanagerLabels(m message) results.Notes {
	var name, severity string
	switch m.Kind {
	case incidentAlert:
		name = "HpcanaryIncident"
		severity = "critical"
	case blindAlert:
		name = "HpcanaryBlind"
		severity = "warning"
	case proberAlert:
		name = "HpcanaryUnwell"
		severity = "warning"
	case pathAlert:
		name = "HpcanaryPath"
		severity = "warning"
	case peerAlert:
		name = "HpcanaryPeerGone"
		severity = "warning"
	case testAlert:
		name = "HpcanaryTest"
		severity = "info"
	}
	// A check's own label says how bad it is when the check is down, so it does not hold for a degraded one.
	ownSeverity, _ := m.Labels.Get("severity")
	severity = cmp.Or(ownSeverity, severity)
	if m.Severity == health.Degraded {
		name = "HpcanaryDegraded"
		severity = "warning"
	}
	if m.Vantages != nil { // each prober must give the same labels
		m.Vantage, m.ID = m.Prober, ""
	}
	ours := results.Notes{
		{Name: "alertname", Value: name},
		{Name: "check", Value: m.Check},
		{Name: "cluster", Value: m.Cluster},
		{Name: "vantage", Value: m.Vantage},
		{Name: "incident", Value: m.ID},
		{Name: "severity", Value: severity},
	}
	labels := slices.Clone(m.Labels)
	for _, label := range ours {
		if label.Value != "" {
			labels.Set(label.Name, label.Value)
		}
	}
	return labels
}

func alertmanagerAnnotations(m message) results.Notes {
	annotations := results.Notes{
		{Name: "summary", Value: m.Subject},
		{Name: "description", Value: m.Text},
		{Name: "reason", Value: string(m.Reason)},
	}
	if m.Vantages != nil {
		annotations.Set("incident", m.ID)
	}
	if len(m.Targets) > 0 {
		folded := hostlist.Fold(m.Targets)
		annotations.Set("targets", plaintext.Cut(folded, 1000))
	}
	return annotations
}
