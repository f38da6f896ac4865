package health

import (
	"cmp"
	"slices"
	"sort"
	"strings"
	"time"

	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

// This file weighs verdicts by time. It is pure, and counts in whole milliseconds.

// Summary is all that figures need of a check's results over a day or less. It outlives them.
type Summary struct {
	// First and Last are the starts of those results.
	First time.Time     `json:"first"`
	Last  time.Time     `json:"last"`
	Runs  []Run         `json:"runs"`
	Jobs  []JobSummary  `json:"jobs,omitempty"`
	Hours []HourSummary `json:"hours,omitempty"`
}

// JobSummary is the last that was seen of one. A submit that was turned down has no token.
type JobSummary struct {
	Token  string         `json:"token,omitempty"`
	At     time.Time      `json:"at"`
	Status results.Status `json:"status"`
}

// HourSummary is the timings of an hour of UTC.
type HourSummary struct {
	Start time.Time `json:"start"`
	Timings
}

// Covers reports whether a result of that start is taken to be in it. One in a gap between its runs
// is not, unless it is so near the next that it may be a target of that round.
func (s Summary) Covers(start time.Time) bool {
	const longestRound = 5 * time.Minute
	if start.Before(s.First) || start.After(s.Last) {
		return false
	}
	next := sort.Search(len(s.Runs), func(i int) bool { return s.Runs[i].From.After(start) })
	if next == 0 || next == len(s.Runs) {
		return true
	}
	before := s.Runs[next-1]
	return start.Before(results.Later(before.Until, before.Last.Add(time.Millisecond))) || s.Runs[next].From.Sub(start) < longestRound
}

// Overlaps reports whether the other may hold any of the same results.
func (s Summary) Overlaps(other Summary) bool {
	return other.Covers(s.First) || slices.ContainsFunc(s.Runs, func(run Run) bool { return other.Covers(run.From) }) ||
		slices.ContainsFunc(other.Runs, func(run Run) bool { return s.Covers(run.From) })
}

// Timings adds up its hours.
func (s Summary) Timings() (all Timings) {
	for _, hour := range s.Hours {
		all.Merge(hour.Timings)
	}
	return all
}

// Summariser makes a Summary. Give it results by their starts; the order of those that tie does not matter.
type Summariser struct {
	summary Summary
	tied    []results.Result
	// round holds the times of the targets since the last verdict.
	round    []float64
	targets  int
	timeouts int64
	nodes    NodeCount
}

// Add takes one result.
func (s *Summariser) Add(result results.Result) {
	if len(s.tied) > 0 && !result.Start.Equal(s.tied[0].Start) {
		s.takeTied()
	}
	s.tied = append(s.tied, result)
}

// Summary ends the work.
func (s *Summariser) Summary() Summary {
	s.takeTied()
	if s.targets > 0 {
		s.countRound(s.hourOf(s.summary.Last))
	}
	return s.summary
}

// takeTied puts targets before their verdict, and of two verdicts lets the worse hold.
func (s *Summariser) takeTied() {
	rank := func(result results.Result) int {
		if !result.IsVerdict() {
			return -1
		}
		return slices.Index(results.Statuses(), result.Status)
	}
	if len(s.tied) > 1 {
		slices.SortStableFunc(s.tied, func(a, b results.Result) int {
			return cmp.Or(rank(a)-rank(b), a.ValidUntil.Compare(b.ValidUntil), strings.Compare(string(a.Reason), string(b.Reason)))
		})
	}
	for _, result := range s.tied {
		s.take(result)
	}
	s.tied = s.tied[:0]
}

func (s *Summariser) hourOf(moment time.Time) *Timings {
	hours := &s.summary.Hours
	if start := moment.Truncate(time.Hour); len(*hours) == 0 || !(*hours)[len(*hours)-1].Start.Equal(start) {
		*hours = append(*hours, HourSummary{Start: start.UTC()})
	}
	return &(*hours)[len(*hours)-1].Timings
}

func (s *Summariser) take(result results.Result) {
	s.summary.Last = result.Start
	if s.summary.First.IsZero() {
		s.summary.First = result.Start
	}
	hour := s.hourOf(result.Start)
	isTimed := result.Status.Up() && !IsOngoing(result)
	for _, phase := range result.Phases {
		if isTimed {
			hour.Add(plaintext.Line(phase.Name, len(phase.Name)), phase.Value)
		}
	}
	token, _ := result.Notes.Get(results.NoteToken)
	if result.IsVerdict() && token != "" { // a job's time is its own, and not its nodes'
		s.round = s.round[:0]
		s.targets = 0
		s.timeouts = 0
	}
	if !result.IsVerdict() || s.targets == 0 {
		s.targets++
		if isTimed && result.Seconds > 0 {
			s.round = append(s.round, result.Seconds)
		} else if result.Reason == results.ReasonTimeout || result.Reason == results.ReasonHung {
			s.timeouts++
		}
	}
	if result.Target == Everything || (result.IsVerdict() && s.nodes.Total == 0) {
		s.nodes = countNodes(result)
	}
	if result.IsVerdict() {
		s.countRound(hour)
		s.noteJob(token, result)
		s.summary.Runs = Extend(s.summary.Runs, result, s.nodes)
		s.nodes = NodeCount{}
	}
}

func (s *Summariser) countRound(hour *Timings) {
	for _, seconds := range s.round {
		hour.Add(WholeTime, seconds)
	}
	hour.Timeouts += s.timeouts
	s.round = s.round[:0]
	s.targets = 0
	s.timeouts = 0
}

// MostNodes keeps node-milliseconds within 63 bits.
const MostNodes = 1_000_000

// countNodes goes by the values' unit. A result without any units, as the first release and other programs write it,
// may hold a count: the report believes that only of a check that is not known to test something else.
func countNodes(result results.Result) NodeCount {
	if len(result.Units) > 0 && result.UnitOf("total") != results.Nodes {
		return NodeCount{}
	}
	total, _ := result.Values.Get("total")
	available, counted := result.Values.Get("available")
	unknown, _ := result.Values.Get("unknown")
	if !counted || available < 0 || unknown < 0 || available+unknown > total || total > MostNodes {
		return NodeCount{}
	}
	return NodeCount{Total: int(total), Available: int(available), Unknown: int(unknown)}
}

func (s *Summariser) noteJob(token string, verdict results.Result) {
	if _, isExtra := verdict.Notes.Get(results.NoteExtra); isExtra {
		return
	}
	job := JobSummary{token, verdict.Start, verdict.Status}
	if IsOngoing(verdict) {
		job.Status = results.Unknown
	} else if HasFailed(verdict) {
		job.Status = results.Fail
	}
	if last := len(s.summary.Jobs) - 1; last >= 0 && token != "" && s.summary.Jobs[last].Token == token {
		s.summary.Jobs[last] = job
	} else if token != "" || (verdict.Status == results.Fail && verdict.Phase == "submit") {
		s.summary.Jobs = append(s.summary.Jobs, job)
	}
}

// JobCount counts each job once, by the last that was seen of it.
type JobCount struct {
	Passed int `json:"passed"`
	Failed int `json:"failed"`
	// Undecided jobs were still waiting, or ended in a way that blames nobody.
	Undecided int `json:"undecided"`
}

// CountJobs takes a check's jobs, of all time, and counts those that were seen in the period, by the last that was seen of them in it.
func CountJobs(jobs []JobSummary, period results.Period) (count JobCount) {
	slices.SortStableFunc(jobs, func(a, b JobSummary) int { return a.At.Compare(b.At) })
	seen := map[string]bool{}
	for _, job := range slices.Backward(jobs) {
		if !job.At.Before(period.To) { // what came later must not change a period's figures
			continue
		}
		switch counted := seen[job.Token] && job.Token != ""; {
		case counted || !period.Holds(job.At):
		case job.Status.Up():
			count.Passed++
		case job.Status == results.Fail:
			count.Failed++
		default:
			count.Undecided++
		}
		seen[job.Token] = true
	}
	return count
}
