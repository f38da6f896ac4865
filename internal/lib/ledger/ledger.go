// Package ledger defines what is kept of a batch system's own records: the users' jobs that ended, and the nodes that were
// out of service. It is kept in a Page for each hour. A run belongs to the hour in which it ended, so an hour may be read any
// number of times and each run still counts once. Times are in Unix seconds, by the cluster's clock.
package ledger

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"hpcanary/results"
)

// Hour is the length of a page, in seconds.
const Hour = 3600

// Settling is how long a batch system may take to fill in its records, once its database answers again.
// After LateFor, no record of an hour is expected any more. Both are in seconds.
const Settling, LateFor = 30, 7 * 24 * Hour

// State is how a run ended.
type State string

// These are Slurm's states, to which other batch systems' are mapped.
const (
	Completed   State = "completed"
	Failed      State = "failed"
	TimedOut    State = "timeout"
	Cancelled   State = "cancelled"
	Requeued    State = "requeued"
	OutOfMemory State = "out_of_memory"
	Preempted   State = "preempted"
	NodeFail    State = "node_fail"
	BootFail    State = "boot_fail"
	Other       State = "other"
)

// States lists every State.
func States() []State {
	return []State{Completed, Failed, TimedOut, Cancelled, Requeued, OutOfMemory, Preempted, NodeFail, BootFail, Other}
}

// IsSystemFailure means that the batch system itself blames a node.
func (s State) IsSystemFailure() bool { return s == NodeFail || s == BootFail }

// MayBeSystemFailure is true of the other ends that a broken node can cause.
func (s State) MayBeSystemFailure() bool {
	return s == Failed || s == TimedOut || s == Cancelled || s == Requeued
}

// Job is one run of a user's job. A job that was requeued has several.
type Job struct {
	ID     string `json:"id,omitempty"`
	Submit int64  `json:"submit,omitempty"`
	Start  int64  `json:"start,omitempty"`
	End    int64  `json:"end,omitempty"`
	// User is from HashUser.
	User  string `json:"user,omitempty"`
	State State  `json:"state,omitempty"`
	// Nodes is a host list, and Width counts them.
	Nodes      string `json:"nodes,omitempty"`
	Width      int    `json:"width,omitempty"`
	FailedNode string `json:"failed_node,omitempty"`
}

// NodeSeconds is the time for which it had its nodes.
func (j Job) NodeSeconds() int64 { return int64(j.Width) * (j.End - j.Start) }

// compareJobs gives 0 for two records of one run. Ids wrap, and a requeue keeps the id.
func compareJobs(a, b Job) int {
	return cmp.Or(cmp.Compare(a.End, b.End), cmp.Compare(a.Submit, b.Submit), len(a.ID)-len(b.ID), cmp.Compare(a.ID, b.ID))
}

// HashUser stands in for a user. Without the salt, which never leaves the state folder in an export, it names nobody.
func HashUser(salt, user string) string {
	hash := hmac.New(sha256.New, []byte(salt))
	hash.Write([]byte(user))
	return fmt.Sprintf("%.5x", hash.Sum(nil))
}

// Span is a time from From until just before To.
type Span struct {
	From int64 `json:"from,omitempty"`
	To   int64 `json:"to,omitempty"`
}

// SpanOf rounds both ends of a period up to whole seconds.
func SpanOf(period results.Period) Span {
	const almostSecond = time.Second - 1
	return Span{From: period.From.Add(almostSecond).Unix(), To: period.To.Add(almostSecond).Unix()}
}

// Period is the same time, in UTC.
func (s Span) Period() results.Period { return results.Period{From: Time(s.From), To: Time(s.To)} }

// Holds reports whether the moment is in it.
func (s Span) Holds(moment int64) bool { return s.From <= moment && moment < s.To }

// Within is the part that lies in the other, which may be empty.
func (s Span) Within(other Span) Span {
	return Span{From: max(s.From, other.From), To: min(s.To, other.To)}
}

// Seconds is its length.
func (s Span) Seconds() int64 { return max(s.To-s.From, 0) }

// Time is a moment in UTC.
func Time(moment int64) time.Time { return time.Unix(moment, 0).UTC() }

// HourOf is the start of the page that holds the moment.
func HourOf(moment int64) int64 { return moment - moment%Hour }

// Drain is some nodes' time out of service, whatever took them out. It begins when they left, and is known until To.
type Drain struct {
	// Nodes is a host list.
	Nodes string `json:"nodes,omitempty"`
	Span
	// State is one of a nodes check's, such as drained or down. Reason is in the words of whoever took them out.
	State  string `json:"state,omitempty"`
	Reason string `json:"reason,omitempty"`
	// IsPlanned marks maintenance, which is no sign of a fault.
	IsPlanned bool `json:"planned,omitempty"`
}

// Reading is what the records say of an hour.
type Reading struct {
	// Jobs are the runs that ended in its time, without the account's own.
	Jobs []Job `json:"jobs,omitempty"`
	// Busy gives, for each minute, the node-seconds in which a node had any job. UsersBusy leaves out the account's own jobs.
	// They are empty where the records do not show running jobs.
	Busy      []int64 `json:"busy,omitempty"`
	UsersBusy []int64 `json:"users_busy,omitempty"`
	// Nodes is a host list of the machine. If it is empty, the records say nothing of drains.
	Nodes  string  `json:"nodes,omitempty"`
	Drains []Drain `json:"drains,omitempty"`
}

// Watch is what a nodes check has seen in an hour.
type Watch struct {
	Nodes  string  `json:"nodes"`
	Spans  []Span  `json:"spans"`
	Drains []Drain `json:"drains,omitempty"`
}

// Page is one hour of one cluster.
type Page struct {
	Vantage string `json:"vantage"`
	Cluster string `json:"cluster"`
	Head
	Reading
	Watch Watch `json:"watch,omitzero"`
}

// Head says how far a page has been read.
type Head struct {
	Hour int64 `json:"hour"`
	// ReadUntil is the end of what has been read of it, or zero. ReadAt is when it was last read, and WholeAt when first to its end.
	ReadUntil int64 `json:"read_until,omitempty"`
	ReadAt    int64 `json:"read_at,omitempty"`
	WholeAt   int64 `json:"whole_at,omitempty"`
	// SettledUntil is the end of what has been read twice, Settling apart. SettlingSince is the first of the next two readings.
	SettledUntil  int64 `json:"settled_until,omitempty"`
	SettlingSince int64 `json:"settling_since,omitempty"`
}

// Settled is the part of the hour whose records a verdict may rest on.
func (h Head) Settled() Span { return Span{From: h.Hour, To: h.SettledUntil} }

func (h *Head) settle(now int64) {
	switch {
	case now-h.Hour >= LateFor:
		h.SettledUntil = h.ReadUntil
	case h.SettlingSince == 0 || now < h.SettlingSince:
		h.SettlingSince = now
	case now-h.SettlingSince >= Settling:
		h.SettledUntil = max(h.SettledUntil, min(h.SettlingSince, h.ReadUntil))
		h.SettlingSince = now
	}
}

// Read is the part of the hour that has been read.
func (h Head) Read() Span { return Span{From: h.Hour, To: h.ReadUntil} }

// AddReading takes what was read of the hour, up to a moment. It drops no run that it has, since a batch system purges old records.
func (p *Page) AddReading(reading Reading, until, now int64) {
	jobs := slices.Concat(reading.Jobs, p.Jobs)
	slices.SortStableFunc(jobs, compareJobs)
	jobs = slices.CompactFunc(jobs, func(a, b Job) bool { return compareJobs(a, b) == 0 })
	isFuller := until >= p.ReadUntil && len(reading.Jobs) >= len(p.Jobs)
	if isFuller {
		p.Busy = reading.Busy
		p.UsersBusy = reading.UsersBusy
	}
	if isFuller && reading.Nodes != "" {
		p.Nodes = reading.Nodes
		p.Drains = reading.Drains
	}
	p.Jobs = jobs
	p.ReadUntil = max(p.ReadUntil, until)
	p.ReadAt = max(p.ReadAt, now)
	if p.WholeAt == 0 && until == p.Hour+Hour {
		p.WholeAt = now
	}
}

// AddAnswer is AddReading for what the batch system has said just now. It drops the runs that have turned out to be the account's own.
func (p *Page) AddAnswer(answer Answer, until, now int64) {
	p.Jobs = slices.DeleteFunc(p.Jobs, func(job Job) bool { return slices.Contains(answer.OwnJobs, job.ID) })
	p.AddReading(answer.Reading, until, now)
	p.settle(now)
}

// AddWatch takes what a nodes check has seen in some of the hour.
func (p *Page) AddWatch(seen Watch) {
	p.Watch.Nodes = cmp.Or(seen.Nodes, p.Watch.Nodes)
	p.Watch.Spans = Union(slices.Concat(p.Watch.Spans, seen.Spans))
	for _, drain := range seen.Drains {
		at := slices.IndexFunc(p.Watch.Drains, func(known Drain) bool {
			known.To = drain.To
			return known == drain
		})
		if at < 0 {
			p.Watch.Drains = append(p.Watch.Drains, drain)
		} else {
			p.Watch.Drains[at].To = max(p.Watch.Drains[at].To, drain.To)
		}
	}
}

// Add takes all that another copy of the page has.
func (p *Page) Add(other Page) {
	p.WholeAt = cmp.Or(p.WholeAt, other.WholeAt)
	p.SettledUntil = max(p.SettledUntil, other.SettledUntil)
	p.SettlingSince = max(p.SettlingSince, other.SettlingSince)
	if other.ReadUntil > 0 {
		p.AddReading(other.Reading, other.ReadUntil, other.ReadAt)
	}
	p.AddWatch(other.Watch)
}

// AllDrains are those from the records, and those that were seen. They may overlap.
func (p *Page) AllDrains() []Drain { return slices.Concat(p.Drains, p.Watch.Drains) }

// Union sorts spans in place, and joins those that touch.
func Union(spans []Span) (joined []Span) {
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Compare(a.From, b.From) })
	for _, span := range spans {
		last := len(joined) - 1
		if last >= 0 && span.From <= joined[last].To {
			joined[last].To = max(joined[last].To, span.To)
		} else if span.Seconds() > 0 {
			joined = append(joined, span)
		}
	}
	return joined
}
