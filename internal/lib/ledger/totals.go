package ledger

import (
	"cmp"
	"slices"

	"hpcanary/internal/lib/hostlist"
)

// Totals sum up some time. Those of a page are stored beside it, so that a report need not read its jobs.
type Totals struct {
	// Seconds is the time that has been read, and SettledSeconds the part of it that has settled.
	Seconds        int64 `json:"seconds,omitempty"`
	SettledSeconds int64 `json:"settled_seconds,omitempty"`
	// Ended counts the runs, in the order of States.
	Ended []int64 `json:"ended,omitempty"`
	// NodeSeconds is that of those runs, and JobSeconds their lengths by WidthClass.
	NodeSeconds int64   `json:"node_seconds,omitempty"`
	JobSeconds  []int64 `json:"job_seconds,omitempty"`
	// Busy and UsersBusy are as in a Reading. Capacity is the node-seconds of the machine, over Measured seconds.
	Busy      int64 `json:"busy,omitempty"`
	UsersBusy int64 `json:"users_busy,omitempty"`
	Capacity  int64 `json:"capacity,omitempty"`
	Measured  int64 `json:"measured,omitempty"`
	// Onsets are the moments at which nodes left service, other than for maintenance.
	Onsets []int64 `json:"onsets,omitempty"`
}

// Summary stands for a page that has not been read in full.
type Summary struct {
	Head
	Totals
}

// WidthClass is 0 for one node, 1 for up to 4, 2 for up to 16, and so on.
func WidthClass(width int) (class int) {
	for WidestIn(class) < width {
		class++
	}
	return class
}

// WidestIn is the most nodes of a job in that WidthClass.
func WidestIn(class int) int { return 1 << (2 * class) }

// Count is how many runs ended in those states, or in any if none is named.
func (t Totals) Count(states ...State) (count int64) {
	for i, state := range States()[:min(len(t.Ended), len(States()))] {
		if len(states) == 0 || slices.Contains(states, state) {
			count += t.Ended[i]
		}
	}
	return count
}

// Add leaves out the onsets.
func (t *Totals) Add(other Totals) {
	t.Seconds += other.Seconds
	t.SettledSeconds += other.SettledSeconds
	t.NodeSeconds += other.NodeSeconds
	t.Busy += other.Busy
	t.UsersBusy += other.UsersBusy
	t.Capacity += other.Capacity
	t.Measured += other.Measured
	for i, count := range other.Ended {
		addAt(&t.Ended, i, count)
	}
	for i, seconds := range other.JobSeconds {
		addAt(&t.JobSeconds, i, seconds)
	}
}

func addAt(sums *[]int64, index int, amount int64) {
	for len(*sums) <= index {
		*sums = append(*sums, 0)
	}
	(*sums)[index] += amount
}

// Summary sums up the whole page.
func (p *Page) Summary() Summary {
	return Summary{Head: p.Head, Totals: p.TotalsIn(Span{From: p.Hour, To: p.Hour + Hour})}
}

// TotalsIn sums up the part of the page that lies in the span.
func (p *Page) TotalsIn(span Span) (totals Totals) {
	read := p.Read().Within(span)
	totals.Seconds = read.Seconds()
	totals.SettledSeconds = p.Settled().Within(span).Seconds()
	states := States()
	for _, job := range p.Jobs {
		if read.Holds(job.End) {
			addAt(&totals.Ended, slices.Index(states, job.State), 1)
			addAt(&totals.JobSeconds, WidthClass(job.Width), job.End-job.Start)
			totals.NodeSeconds += job.NodeSeconds()
		}
	}
	totals.UsersBusy = p.sumMinutes(p.UsersBusy, read)
	nodes, _ := hostlist.Expand(cmp.Or(p.Nodes, p.Watch.Nodes)) // without any, there is no utilisation
	if len(p.Busy) > 0 && len(nodes) > 0 {
		totals.Busy = p.sumMinutes(p.Busy, read)
		totals.Measured = read.Seconds()
		totals.Capacity = int64(len(nodes)) * read.Seconds()
	}
	for _, drain := range p.AllDrains() {
		if !drain.IsPlanned && span.Holds(drain.From) && !slices.Contains(totals.Onsets, drain.From) {
			totals.Onsets = append(totals.Onsets, drain.From)
		}
	}
	return totals
}

// sumMinutes takes its share of a minute that the span cuts.
func (p *Page) sumMinutes(minutes []int64, span Span) (sum int64) {
	for i, amount := range minutes {
		start := p.Hour + 60*int64(i)
		minute := Span{From: start, To: start + 60}.Within(p.Read())
		sum += amount * minute.Within(span).Seconds() / max(minute.Seconds(), 1)
	}
	return sum
}

// BusyMinutes gives a Reading's Busy from the jobs that ran in the span. A node counts once, however many jobs shared it.
func BusyMinutes(jobs []Job, span Span) []int64 {
	byNode := map[string][]Span{}
	for _, job := range jobs {
		nodes, _ := hostlist.Expand(job.Nodes) // its reader has checked it
		for _, node := range nodes {
			byNode[node] = append(byNode[node], Span{From: job.Start, To: job.End}.Within(span))
		}
	}
	minutes := make([]int64, (span.Seconds()+59)/60)
	for _, spans := range byNode {
		for _, busy := range Union(spans) {
			for i := (busy.From - span.From) / 60; span.From+60*i < busy.To; i++ {
				start := span.From + 60*i
				minutes[i] += busy.Within(Span{From: start, To: start + 60}).Seconds()
			}
		}
	}
	return minutes
}

// FoldDrains joins the drains that differ only in their nodes, each of which has one.
func FoldDrains(single []Drain) (folded []Drain) {
	nodesOf := map[Drain][]string{}
	for _, drain := range single {
		node := drain.Nodes
		drain.Nodes = ""
		if nodesOf[drain] == nil {
			folded = append(folded, drain)
		}
		nodesOf[drain] = append(nodesOf[drain], node)
	}
	for i, drain := range folded {
		folded[i].Nodes = hostlist.Fold(nodesOf[drain])
	}
	return folded
}
