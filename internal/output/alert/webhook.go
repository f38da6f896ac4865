package alert

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"hpcanary/config"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output/deliver"
)

var webhookKind = receiverKind{name: "webhook", placeKey: "url", read: readWebhooks}

// webhook posts each message as it is, in JSON.
type webhook struct {
	config.Endpoint
}

func readWebhooks(section *yamlfile.Section, secrets *config.Secrets) (receivers []receiver) {
	for _, endpoint := range secrets.ReadEndpoints(section) {
		receivers = append(receivers, webhook{endpoint})
	}
	return receivers
}

func (w webhook) Place() string { return w.Host() }

func (w webhook) send(ctx context.Context, batch []message) error {
	body, err := json.Marshal(batch[0])
	if err != nil {
		return err
	}
	key := fmt.Sprintf("%.16x", sha256.Sum256(body))
	return deliver.Send(ctx, w.Endpoint, deliver.Request{ContentType: "application/json", Body: body, IdempotencyKey: key})
}

func (w webhook) rehearse(ctx context.Context) (string, error) {
	return "its server answers", deliver.Ping(ctx, w.Endpoint)
}
