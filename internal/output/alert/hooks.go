package alert

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/output/deliver"
	"hpcanary/results"
)

func postJSON[T message | slackMessage | []managedAlert](ctx context.Context, to config.Endpoint, route string, document T) error {
	body, err := json.Marshal(document)
	if err != nil {
		return err
	}
	return deliver.Send(ctx, to, deliver.Request{Route: route, ContentType: "application/json", Body: body})
}

type slackMessage struct {
	Text string `json:"text"`
}

// forSlack keeps a cluster's words in a code block that they cannot leave, where they are no markup and mention nobody.
func forSlack(m message) slackMessage {
	const longest = 3000 // Slack splits a longer message, and its block with it
	escape := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "`", "'").Replace
	text := "*" + escape(m.Subject) + "*\n```\n" + plaintext.Cut(escape(strings.TrimSpace(m.Text)), longest) + "\n```"
	if m.URL != "" {
		text += "\n" + escape(m.URL)
	}
	return slackMessage{text}
}

type managedAlert struct {
	Labels       results.Notes `json:"labels"`
	Annotations  results.Notes `json:"annotations"`
	StartsAt     time.Time     `json:"startsAt"`
	EndsAt       time.Time     `json:"endsAt"`
	GeneratorURL string        `json:"generatorURL,omitempty"`
}

// forAlertmanager sets a far end on what is firing, so that a prober which stops does not seem a recovery.
func forAlertmanager(batch []message, now time.Time) []managedAlert {
	const skew = 5 * time.Second // an end counts only once it is past by the receiver's clock
	alerts := []managedAlert{}
	for _, m := range batch {
		alert := managedAlert{Labels: slices.Clone(m.Labels), StartsAt: results.Earlier(m.Since, now), EndsAt: now.Add(24 * time.Hour), GeneratorURL: m.URL}
		name := map[kind]string{incident: "HpcanaryIncident", blind: "HpcanaryBlind", test: "HpcanaryTest"}[m.Kind]
		severity, chosen := m.Labels.Get("severity")
		if m.Severity == health.Degraded { // a check's own label says how bad it is that it is down
			name = "HpcanaryDegraded"
			severity = "warning"
		} else if !chosen {
			severity = map[kind]string{incident: "critical", blind: "warning"}[m.Kind]
		}
		for _, label := range [][2]string{{"alertname", name}, {"check", m.Check}, {"cluster", m.Cluster}, {"vantage", m.Vantage}, {"incident", m.ID}, {"severity", cmp.Or(severity, "info")}} {
			if label[1] != "" {
				alert.Labels.Set(label[0], label[1])
			}
		}
		alert.Annotations = results.Notes{{Name: "summary", Value: m.Subject}, {Name: "description", Value: m.Text}, {Name: "reason", Value: string(m.Reason)}}
		if len(m.Targets) > 0 {
			alert.Annotations.Set("targets", plaintext.Cut(hostlist.Fold(m.Targets), 1000))
		}
		if m.Event.isEnd() {
			alert.EndsAt = results.Later(alert.StartsAt, results.Earlier(m.Until, now.Add(-skew)))
		} else if m.Kind == test {
			alert.EndsAt = now.Add(5 * time.Minute)
		}
		alerts = append(alerts, alert)
	}
	return alerts
}
