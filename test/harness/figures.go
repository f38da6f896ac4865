package harness

import (
	"encoding/json"
)

type figures struct {
	Checks, Services []LineFigures
	Incidents        []IncidentFigures
}

type LineFigures struct {
	Check, Service string
	Up             float64 `json:"up_seconds"`
	Down           float64 `json:"down_seconds"`
	Scheduled      float64 `json:"scheduled_seconds"`
	Unknown        float64 `json:"unknown_seconds"`
	Degraded       float64 `json:"degraded_seconds"`
	Blocked        float64 `json:"blocked_seconds"`
	Availability   *float64
	Adjusted       struct {
		Availability *float64
		Excused      float64 `json:"excused_seconds"`
	}
}

type IncidentFigures struct {
	ID, Check, State, Severity string
	Blocked, Targets           []string
}

func (p *Prober) Figures(args ...string) (found figures) {
	p.T.Helper()
	if err := json.Unmarshal([]byte(p.MustRun(append(args, "--format=json")...)), &found); err != nil {
		p.T.Fatal(err)
	}
	return found
}

// AwaitIncident gives the id of the check's first. The store may be a second behind the daemon.
func (p *Prober) AwaitIncident(check string) string {
	p.T.Helper()
	var found figures
	Eventually(p.T, "an incident of "+check, func() bool { found = p.Figures("incident", "list", check); return len(found.Incidents) > 0 })
	return found.Incidents[0].ID
}
