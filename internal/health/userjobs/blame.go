// Package userjobs says whose fault it was that a user's job failed, and which nodes the users' jobs accuse.
// It is pure, and docs/users-jobs.md has its rules.
package userjobs

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/ledger"
)

// Blame is whose fault a run's end was.
type Blame string

// System is certain, and Likely is the system's too.
const (
	System Blame = "system"
	Likely Blame = "likely"
	User   Blame = "user"
)

// A node's fault explains a run's failure if it comes from Before seconds before its end to After seconds after.
const Before, After = 10 * 60, 5 * 60

// Fault is a time in which some nodes failed a check, or the moment at which they left service.
type Fault struct {
	Nodes []string
	// From and To are both in it.
	From, To int64
	// Says follows a node's name in a sentence.
	Says string
}

// Reach is the time in which the runs that it explains have ended.
func (f Fault) Reach() ledger.Span { return ledger.Span{From: f.From - After, To: f.To + Before + 1} }

// FaultsOf gives the moments in a page's hour at which nodes left service, other than for maintenance.
func FaultsOf(page ledger.Page) (faults []Fault) {
	for _, drain := range page.AllDrains() {
		if !drain.IsPlanned && drain.From >= page.Hour {
			nodes, _ := hostlist.Expand(drain.Nodes) // a page has been checked
			faults = append(faults, Fault{Nodes: nodes, From: drain.From, To: drain.From, Says: "left service, " + DescribeDrain(drain)})
		}
	}
	return faults
}

// DescribeDrain gives its state, and its reason if it has one.
func DescribeDrain(drain ledger.Drain) string {
	if drain.Reason == "" {
		return drain.State
	}
	return drain.State + ": " + drain.Reason
}

// Note is one person's statement of whose fault a run's end was. Notes are only ever added, and the latest counts.
type Note struct {
	Vantage string    `json:"vantage"`
	Cluster string    `json:"cluster"`
	Job     string    `json:"job"`
	End     time.Time `json:"end"`
	// Blame is System or User.
	Blame   Blame     `json:"blame"`
	Why     string    `json:"why"`
	By      string    `json:"by"`
	Written time.Time `json:"written"`
}

// Judged is a run, with whose fault its end was.
type Judged struct {
	ledger.Job
	Blame Blame
	// Node is the one at fault, if that is known. Evidence says what happened to it.
	Node, Evidence string
	// Note is set if one has decided it.
	Note *Note
}

// Evidence is what is known of a cluster, beside the runs themselves.
type Evidence struct {
	// faults are by their start, and longest is the most that one lasts.
	faults  []Fault
	longest int64
	notes   []Note
}

// NewEvidence takes the notes oldest first.
func NewEvidence(faults []Fault, notes []Note) Evidence {
	slices.SortStableFunc(faults, func(a, b Fault) int { return cmp.Compare(a.From, b.From) })
	evidence := Evidence{faults: faults, notes: notes}
	for _, fault := range faults {
		evidence.longest = max(evidence.longest, fault.To-fault.From)
	}
	return evidence
}

// Judge says whose fault a run's end was. One that completed is the user's.
func (e Evidence) Judge(job ledger.Job) Judged {
	judged := Judged{Job: job, Blame: User}
	if job.State.IsSystemFailure() || job.State.MayBeSystemFailure() {
		judged.Node, judged.Evidence = e.findFault(job)
	}
	if job.State.IsSystemFailure() {
		judged.Blame = System
	} else if judged.Node != "" {
		judged.Blame = Likely
	}
	for i, note := range e.notes {
		if note.Job == job.ID && note.End.Unix() == job.End {
			judged.Blame = note.Blame
			judged.Note = &e.notes[i]
		}
	}
	if judged.Blame == System {
		judged.Node = cmp.Or(judged.Node, job.FailedNode)
	}
	if judged.Blame == System && job.Width == 1 {
		judged.Node = job.Nodes
	}
	return judged
}

// findFault takes the fault that began nearest to the run's end. If the batch system names a node, it looks only at that.
func (e Evidence) findFault(job ledger.Job) (node, evidence string) {
	var isOwn map[string]bool
	var nearest int64
	first := sort.Search(len(e.faults), func(i int) bool { return e.faults[i].From >= job.End-Before-e.longest })
	for _, fault := range e.faults[first:] {
		if fault.From > job.End+After {
			break
		}
		distance := max(fault.From-job.End, job.End-fault.From)
		if !fault.Reach().Holds(job.End) || fault.To < job.Start || (node != "" && distance >= nearest) {
			continue
		}
		if isOwn == nil {
			isOwn = hostlist.Set(cmp.Or(job.FailedNode, job.Nodes))
		}
		if at := slices.IndexFunc(fault.Nodes, func(name string) bool { return isOwn[name] }); at >= 0 {
			node = fault.Nodes[at]
			evidence = node + " " + fault.Says
			nearest = distance
		}
	}
	return node, evidence
}

// CountFailures counts one failure of a node once, however many runs it has cost. The runs must be in the order of their ends.
func CountFailures(lost []Judged) (failures int) {
	lastLoss := map[string]int64{}
	for _, job := range lost {
		nodes, _ := hostlist.Expand(cmp.Or(job.Node, job.Nodes)) // a page has been checked
		if !slices.ContainsFunc(nodes, func(node string) bool { return job.End-lastLoss[node] <= After }) {
			failures++
		}
		for _, node := range nodes {
			lastLoss[node] = job.End
		}
	}
	return failures
}
