package output

import (
	"fmt"
	"time"

	"hpcanary/internal/health"
	"hpcanary/results"
)

// Situation is what the status command shows below the checks.
type Situation struct {
	// Incidents are those that are open.
	Incidents   []health.Incident `json:"incidents,omitempty"`
	Maintenance []health.Window   `json:"maintenance,omitempty"`
	Controls    []health.Control  `json:"controls,omitempty"`
}

// Print writes nothing if all is as usual. It prints times in the zone of now.
func (s Situation) Print(screen Screen, now time.Time) {
	screen.printBlock(len("Maintenance  "), s.lines(now))
}

// AddTo puts it on the sheet of the status command, after the problems.
func (s Situation) AddTo(sheet *Sheet) {
	addSection(&sheet.Opening, "Under way", "", factsOf(s.lines(sheet.When)))
}

func (s Situation) lines(now time.Time) (lines []labelledLine) {
	for _, incident := range s.Incidents {
		state := string(incident.Standing)
		if incident.Severity == health.Degraded {
			state = "degraded" + OnTargets(incident.Remaining())
		}
		command := unbreakable("hpcanary incident show ") + incident.ID
		text := fmt.Sprintf("%s, %s for %s; see: %s", incident.ID, state, FormatIncidentDuration(incident, now), command)
		lines = append(lines, labelledLine{label: "Incident", text: text})
	}
	for _, window := range s.Maintenance {
		end := FormatMinute(window.Actual().To, now.Location())
		text := withDetail(DescribeWindowChecks(window)+" until "+end, window.Why)
		lines = append(lines, labelledLine{label: "Maintenance", text: text})
	}
	for _, control := range s.Controls {
		if control.Status == results.Fail {
			text := control.Target + " does not answer; while none does, faults of the network are unknown"
			lines = append(lines, labelledLine{label: "Control", text: text})
		}
	}
	return lines
}
