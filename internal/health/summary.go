package health

import (
	"cmp"
	"slices"
	"time"

	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

// Summary is all that the figures need of a check's results over a day or less. It is kept when those are pruned.
type Summary struct {
	// First and Last are the starts of the first and the last of those results.
	First time.Time     `json:"first"`
	Last  time.Time     `json:"last"`
	Runs  []Run         `json:"runs"`
	Jobs  []JobSummary  `json:"jobs,omitempty"`
	Hours []HourSummary `json:"hours,omitempty"`
}

// HourSummary is the timings of an hour of UTC.
type HourSummary struct {
	Start time.Time `json:"start"`
	Timings
}

// Covers reports whether a result that started at that moment is taken to be in the summary already.
// One in a gap between two runs is not, unless it is so near the later run that it may be a target of its first round.
func (s Summary) Covers(start time.Time) bool {
	const longestRound = 5 * time.Minute
	if start.Before(s.First) || start.After(s.Last) {
		return false
	}
	next := firstAfter(s.Runs, start)
	if next == 0 || next == len(s.Runs) {
		return true
	}
	before := s.Runs[next-1]
	gapBegins := results.Later(before.Until, before.Last.Add(time.Millisecond))
	return start.Before(gapBegins) || s.Runs[next].From.Sub(start) < longestRound
}

// Overlaps reports whether the two summaries may hold any of the same results.
func (s Summary) Overlaps(other Summary) bool {
	return other.Covers(s.First) || other.coversAny(s.Runs) || s.coversAny(other.Runs)
}

func (s Summary) coversAny(runs []Run) bool {
	return slices.ContainsFunc(runs, func(run Run) bool { return s.Covers(run.From) })
}

// Timings adds up the timings of its hours.
func (s Summary) Timings() (all Timings) {
	for _, hour := range s.Hours {
		all.Merge(hour.Timings)
	}
	return all
}

// Summariser makes a Summary. The zero value is ready for use.
type Summariser struct {
	summary Summary
	// tied holds the results of the latest start, which wait to be put in order.
	tied []results.Result
	// round and nodes hold what has been seen since the last verdict.
	round roundTimes
	nodes NodeCount
}

// roundTimes is what one round adds to the timings of the whole.
type roundTimes struct {
	results  int
	seconds  []float64
	timeouts int64
}

func (r *roundTimes) add(result results.Result) {
	r.results++
	if isTimed(result) && result.Seconds > 0 {
		r.seconds = append(r.seconds, result.Seconds)
	} else if result.Reason == results.ReasonTimeout || result.Reason == results.ReasonHung {
		r.timeouts++
	}
}

func (r *roundTimes) reset() { *r = roundTimes{seconds: r.seconds[:0]} }

// isTimed reports whether a result's times count as latency.
func isTimed(result results.Result) bool { return result.Status.Up() && !IsOngoing(result) }

// Add takes one result. Results must come oldest first, and those of one start may come in any order.
func (s *Summariser) Add(result results.Result) {
	if len(s.tied) > 0 && !result.Start.Equal(s.tied[0].Start) {
		s.takeTied()
	}
	s.tied = append(s.tied, result)
}

// Summary returns the summary. Call it once, after the last result.
func (s *Summariser) Summary() Summary {
	s.takeTied()
	if s.round.results > 0 { // their verdict falls on the next day
		s.endRound(s.hourOf(s.summary.Last))
	}
	return s.summary
}

func (s *Summariser) takeTied() {
	if len(s.tied) > 1 {
		slices.SortStableFunc(s.tied, compareTied)
	}
	for _, result := range s.tied {
		s.take(result)
	}
	s.tied = s.tied[:0]
}

// compareTied puts targets before their verdict. Of two verdicts it puts the worse last, so that it is the one to hold.
func compareTied(a, b results.Result) int {
	rank := func(result results.Result) int {
		if !result.IsVerdict() {
			return -1
		}
		return slices.Index(results.Statuses(), result.Status)
	}
	return cmp.Or(rank(a)-rank(b), a.ValidUntil.Compare(b.ValidUntil), cmp.Compare(a.Reason, b.Reason))
}

// hourOf returns the timings of the moment's hour, which is the last so far or a new one.
func (s *Summariser) hourOf(moment time.Time) *Timings {
	start := moment.Truncate(time.Hour)
	last := len(s.summary.Hours) - 1
	if last < 0 || !s.summary.Hours[last].Start.Equal(start) {
		s.summary.Hours = append(s.summary.Hours, HourSummary{Start: start.UTC()})
		last++
	}
	return &s.summary.Hours[last].Timings
}

func (s *Summariser) take(result results.Result) {
	s.summary.Last = result.Start
	if s.summary.First.IsZero() {
		s.summary.First = result.Start
	}
	hour := s.hourOf(result.Start)
	if isTimed(result) {
		for _, phase := range result.Phases {
			hour.Add(plaintext.Line(phase.Name, len(phase.Name)), phase.Value)
		}
	}
	if result.IsVerdict() {
		s.takeVerdict(result, hour)
		return
	}
	s.round.add(result)
	if result.Target == WholeMachine {
		s.nodes = countNodes(result)
	}
}

func (s *Summariser) takeVerdict(verdict results.Result, hour *Timings) {
	token, _ := verdict.Notes.Get(results.NoteToken)
	if token != "" { // a job's time is its own, and not its nodes'
		s.round.reset()
	}
	if s.round.results == 0 { // otherwise the round's times are its targets'
		s.round.add(verdict)
	}
	s.endRound(hour)
	s.summary.Jobs = addJob(s.summary.Jobs, token, verdict)

	if s.nodes.Total == 0 {
		s.nodes = countNodes(verdict)
	}
	s.summary.Runs = Extend(s.summary.Runs, verdict, s.nodes)
	s.nodes = NodeCount{}
}

func (s *Summariser) endRound(hour *Timings) {
	for _, seconds := range s.round.seconds {
		hour.Add(WholeTime, seconds)
	}
	hour.Timeouts += s.round.timeouts
	s.round.reset()
}

// MostNodes is the largest count of nodes that is believed. It keeps node-milliseconds within 63 bits.
const MostNodes = 1_000_000

// countNodes reads a count of nodes from a result's values, and returns zero if they hold no sound one.
//
// The unit says whether the values are of nodes. The first release and other programs write no units, so their
// values are read as a count too. The report then believes it only if the check is not known to test something else.
func countNodes(result results.Result) NodeCount {
	if len(result.Units) > 0 && result.UnitOf(results.ValueTotal) != results.Nodes {
		return NodeCount{}
	}
	total, _ := result.Values.Get(results.ValueTotal)
	available, isCounted := result.Values.Get(results.ValueAvailable)
	unknown, _ := result.Values.Get(results.ValueUnknown)
	isAbsurd := available < 0 || unknown < 0 || available+unknown > total || total > MostNodes
	if !isCounted || isAbsurd {
		return NodeCount{}
	}
	return NodeCount{Total: int(total), Available: int(available), Unknown: int(unknown)}
}
