package remote

import (
	"encoding/json"
	"testing"
	"time"

	"hpcanary/internal/agent/payload"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
)

func FuzzReply(f *testing.F) {
	f.Add(`{"protocol": 1, "results": [{"status": "pass", "phases": {"a": 1}, "notes": {"b": "c"}}], ` +
		`"vitals": "1.5 1 1 1/1 1\nMemTotal: 1 kB\nMemAvailable: 1 kB\n17.5"}`)
	f.Add(`{"protocol": 1, "fault": {"status": "fail", "reason": "hung"}, ` +
		`"machine": {"node_sets": [{"names": "c[1-4]", "state": "idle"}]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		reply, err := readReply(Node{}, text)
		if err != nil && fault.From(err).Status.Up() {
			t.Errorf("an error that is up: %v", err)
		}
		if reply.Machine != nil {
			reply.Machine.NodesFor("", time.Minute)
		}
		for _, result := range reply.Results {
			result.Values = append(result.Values, payload.ParseVitals(reply.Vitals, time.Now())...)
			cleaned := health.Clean(result)
			if _, err := json.Marshal(cleaned.Values); err != nil || !cleaned.Status.Valid() {
				t.Errorf("%+v: %v", result, err)
			}
		}
	})
}
