package health

import (
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/results"
)

// Severity is how much of a check is broken.
type Severity string

const (
	// Down means that the check fails as a whole, which is downtime.
	Down Severity = "down"
	// Degraded means that the check is up, with a fault. People are told of it, but it is no downtime.
	Degraded Severity = "degraded"
)

// Standing is how far an incident has got towards closing.
type Standing string

const (
	// Open means that its check is failing.
	Open Standing = "open"
	// Unseen means that its check has been neither failing nor up since. Silence closes no incident.
	Unseen Standing = "unseen"
	// Recovering means that its check is up again, and Closed that it has stayed up for long enough.
	Recovering Standing = "recovering"
	Closed     Standing = "closed"
)

func (s Standing) isWorseThan(other Standing) bool {
	worstFirst := []Standing{Open, Unseen, Recovering, Closed}
	return slices.Index(worstFirst, s) < slices.Index(worstFirst, other)
}

// Incident is one fault, with all the checks that it took down.
type Incident struct {
	ID       string   `json:"id"`
	Check    string   `json:"check"`
	Severity Severity `json:"severity"`
	Standing Standing `json:"state"`
	// Targets are those that were seen to fail or warn in it. There are none where a check fails as a whole.
	Targets []string      `json:"targets"`
	Cause   results.Cause `json:"cause,omitzero"`
	// Outage runs from the start of its first outage to the end of its last. The Finding is that of the first failure.
	Outage
	results.Finding
	Outages  int  `json:"outage_count"`
	Flapping bool `json:"flapping"`
	// Muted means that nobody is to be paged: it has not closed, and a window is in force, whatever its notice.
	Muted bool `json:"in_maintenance"`
	// Blocked are the other checks that it blocked, or that met the same fault.
	Blocked []string `json:"blocked"`
	Notes   []Note   `json:"notes"`
	// Cost is set by a report or a dossier, where the users' jobs have been read.
	Cost *JobCost `json:"user_jobs,omitempty"`

	// Members say how each target of a degraded incident stands.
	Members []Member `json:"-"`
	// outages are those that it is made of.
	outages []Outage
}

// JobCost is the users' jobs that the system failed in an incident, for certain or likely.
type JobCost struct {
	Jobs      int     `json:"lost"`
	NodeHours float64 `json:"node_hours_lost"`
}

// Period is the time in which its check was down. It is never empty.
func (i Incident) Period() results.Period { return results.Period{From: i.FirstBad, To: i.end()} }

// Seen runs from its first failure to just past its last. Unlike Period, it cannot shrink when the next verdict comes.
func (i Incident) Seen() results.Period {
	return results.Period{From: i.FirstBad, To: i.LastBad.Add(time.Millisecond)}
}

// Shadow is the time in which checks that need its check may have failed on its account.
// It begins a little before the first failure, since the fault did, and ends with the last outage.
func (i Incident) Shadow(rule config.CheckRule) results.Period { return i.shadow(rule) }

// Charges returns the times in which downtime is put down to the incident: for its own check, and for those that it took down.
// They leave out the time between its outages, except under the first release's rules.
func (i Incident) Charges(rules config.Rules) (own, others []results.Period) {
	rule := rules.Of(i.Check)
	if rules.AreFirstEdition() {
		return []results.Period{i.Period()}, []results.Period{i.Shadow(rule)}
	}
	for _, outage := range i.outages {
		own = append(own, outage.spans...)
		others = append(others, outage.shadow(rule))
	}
	return own, others
}

// Touches reports whether the check is the incident's own, or one that it took down.
func (i Incident) Touches(check string) bool {
	return i.Check == check || slices.Contains(i.Blocked, check)
}

// addBlocked lists another check in the incident, once.
func (i *Incident) addBlocked(check string) {
	if !i.Touches(check) {
		i.Blocked = append(i.Blocked, check)
	}
}

// Remaining lists its targets, without those that have recovered and settled while it goes on. If all have, it lists all.
func (i Incident) Remaining() []string {
	var targets []string
	for _, member := range i.Members {
		if member.Standing != Closed && member.Target != "" {
			targets = append(targets, member.Target)
		}
	}
	if len(targets) == 0 {
		return i.Targets
	}
	return sortedSet(targets)
}

// Member is one target of one check in a degraded incident.
type Member struct {
	Check string `json:"check"`
	// Target is empty for a warning about the check as a whole.
	Target string `json:"target,omitempty"`
	// Status is fail or warn. A target's failure and a warning about it are two members.
	Status results.Status `json:"status"`
	Cause  results.Cause  `json:"cause,omitzero"`

	Standing Standing `json:"-"`
	// Ended is when it was first seen to be up again. If HasLeft is set, it was not seen up, but left service then.
	Ended   time.Time `json:"-"`
	HasLeft bool      `json:"-"`
}

// Is reports whether the two are the same member, however each stands.
func (m Member) Is(other Member) bool {
	return m.Check == other.Check && m.Target == other.Target && m.Status == other.Status && m.Cause == other.Cause
}

// StandsIn reports whether the state has the member's fault, or a worse one of that target and cause.
func (m Member) StandsIn(state State) bool {
	return slices.ContainsFunc(state.Faults(), func(trouble results.Trouble) bool {
		isOfTarget := slices.Contains(trouble.Targets, m.Target) || (m.Target == "" && len(trouble.Targets) == 0)
		return isOfTarget && trouble.Cause == m.Cause && !m.Status.WorseThan(trouble.Status)
	})
}

// membersOf returns a member for each target of a fault, or one for a warning about the whole check.
// A failure of the whole check has none, since the check is then down and not degraded.
func membersOf(check string, trouble results.Trouble) (members []Member) {
	member := Member{Check: check, Status: trouble.Status, Cause: trouble.Cause}
	if len(trouble.Targets) == 0 && trouble.Status == results.Warn {
		return []Member{member}
	}
	for _, target := range trouble.Targets {
		member.Target = target
		members = append(members, member)
	}
	return members
}
