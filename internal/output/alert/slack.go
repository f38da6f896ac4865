package alert

import (
	"context"
	"encoding/json"
	"strings"

	"hpcanary/config"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output/deliver"
)

var slackKind = receiverKind{name: "slack", placeKey: "url", read: readSlacks}

// slack posts to an incoming webhook of Slack, or of a chat server that takes the same JSON.
type slack struct {
	config.Endpoint
}

type slackMessage struct {
	Text string `json:"text"`
}

func readSlacks(section *yamlfile.Section, secrets *config.Secrets) (receivers []receiver) {
	for _, endpoint := range secrets.ReadEndpoints(section) {
		receivers = append(receivers, slack{endpoint})
	}
	return receivers
}

func (s slack) Place() string { return s.Host() }

func (s slack) send(ctx context.Context, batch []message) error {
	body, err := json.Marshal(forSlack(batch[0]))
	if err != nil {
		return err
	}
	return deliver.Send(ctx, s.Endpoint, deliver.Request{ContentType: "application/json", Body: body, QuotesRefusal: true})
}

func (s slack) rehearse(ctx context.Context) (string, error) {
	return "its server answers", deliver.Ping(ctx, s.Endpoint)
}

// forSlack puts what the cluster said in a code block, where it is not read as markup and can mention nobody.
// Backticks are replaced, so that the text cannot close the block.
func forSlack(m message) slackMessage {
	const maxDetails = 3000 // Slack splits a longer message, and the code block with it
	escape := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "`", "'").Replace
	details := escape(strings.TrimSpace(m.Text))
	text := "*" + escape(m.Subject) + "*\n```\n" + plaintext.Cut(details, maxDetails) + "\n```"
	if m.URL != "" {
		text += "\n" + escape(m.URL)
	}
	return slackMessage{Text: text}
}
