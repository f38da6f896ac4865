package harness

import "time"

// Figures is the JSON that report and incident list print.
type Figures struct {
	Checks    []LineFigures
	Services  []LineFigures
	Incidents []IncidentFigures
}

// LineFigures is a report's line for one check or service. Its times are in seconds.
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

// IncidentFigures is one incident of a report or a list.
type IncidentFigures struct {
	ID, Check, State, Severity string
	Blocked, Targets           []string
}

// Figures runs report or incident list, and reads its JSON.
func (p *Prober) Figures(args ...string) Figures {
	p.T.Helper()
	args = append(args, "--format=json")
	return Decode[Figures](p.T, p.MustRun(args...))
}

// TimesOf returns a check's line in the report that runs from that moment until now.
func (p *Prober) TimesOf(check string, since time.Time) LineFigures {
	p.T.Helper()
	return p.Figures("report", check, FromFlag(since)).Checks[0]
}

// FromFlag is the flag that starts a period at exactly that moment.
func FromFlag(moment time.Time) string {
	return "--from=" + moment.Format(time.RFC3339Nano)
}

// AwaitIncident returns the id of the check's first incident. It waits, as the store may be a second behind the daemon.
func (p *Prober) AwaitIncident(check string) string {
	p.T.Helper()
	var incidents []IncidentFigures
	Eventually(p.T, "an incident of "+check, func() bool {
		incidents = p.Figures("incident", "list", check).Incidents
		return len(incidents) > 0
	})
	return incidents[0].ID
}
