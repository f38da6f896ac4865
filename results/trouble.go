package results

import "time"

// Part is a part of a cluster, or the prober, that a fault can lie in.
type Part string

// A user needs the first four in this order, so a failure in one shows that those before it work.
const (
	PartName       Part = "name"
	PartLogin      Part = "login"
	PartController Part = "controller"
	PartQueues     Part = "queues"
	PartMount      Part = "mount"
	// PartSubmitHost is a login node's way to the batch system.
	PartSubmitHost Part = "submit_host"
	// PartRecords is the batch system's record of users' jobs.
	PartRecords Part = "records"
	// PartCheck is whatever one check alone tests.
	PartCheck  Part = "check"
	PartProber Part = "prober"
)

// Cause is where a fault lies. Checks that meet the same fault give equal causes.
type Cause struct {
	Part Part `json:"part"`
	// Of names the cluster, the host name, the mount or the check.
	Of string `json:"of,omitempty"`
}

// Trouble is one thing that is wrong in a check, as it was last seen.
type Trouble struct {
	// Targets is empty for the check as a whole. The Finding is that of the first target.
	Targets []string `json:"targets,omitempty"`
	// SubmitHosts are the login nodes that cannot submit. It is set only if that is the cause.
	SubmitHosts []string `json:"submit_hosts,omitempty"`
	Finding
	Cause    Cause    `json:"cause,omitzero"`
	Sighting Sighting `json:"sighting,omitempty"`
	// LastGood is when its targets were last seen up. It is set only by the round that first meets the trouble.
	LastGood time.Time `json:"last_good,omitzero"`
}

// Sighting says what a round saw of a trouble.
type Sighting string

const (
	// Seen means that the round met the trouble.
	Seen Sighting = ""
	// Repeated means that the round gave the last answer again, because a back-off or the budget forbade a new try.
	Repeated Sighting = "repeated"
	// Held means that the round did not see the trouble's targets. The trouble stands until they are seen again.
	Held Sighting = "held"
	// Left means that the targets have left service without being seen to recover, which ends the trouble.
	Left Sighting = "left"
)

// IsFault reports whether the trouble stands, and is evidence against the cluster.
func (t Trouble) IsFault() bool { return t.Sighting != Left && t.Finding.IsFault() }

// IsFault reports whether users would suffer. A full queue is no fault, and nor is a warning about the prober's own credentials.
func (f Finding) IsFault() bool {
	if f.Status == Warn {
		return f.Reason != ReasonBusy && f.Reason != ReasonProber && f.Reason != ReasonExpiring
	}
	return f.Status == Fail
}
