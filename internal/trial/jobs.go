package trial

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// Cell is the jobs of one width and length.
type Cell struct {
	Check   string         `json:"check"`
	Nodes   int            `json:"nodes"`
	Seconds float64        `json:"for_seconds"`
	Status  results.Status `json:"status"`
	health.JobCount
	// Excused failures are in no other count.
	Excused int `json:"excused"`
	// survived is how long those that died had run.
	survived []float64
}

// Length is empty for a job that takes as long as it takes.
func (c Cell) Length() string {
	if c.Seconds == 0 {
		return ""
	}
	return exactly(time.Duration(c.Seconds * float64(time.Second)).Round(time.Millisecond))
}

func (j *judging) judgeJobs() error {
	all := map[string]evidence{}
	for _, frozen := range j.Trial.Current().Checks {
		check := frozen.Check
		if slices.Contains(j.loaded(), check) || slices.ContainsFunc(j.Values, func(value Value) bool { return value.Check == check }) ||
			(j.Coverage != nil && slices.Contains(j.Coverage.Checks, check)) {
			var err error
			all[check], err = j.evidenceOf(check)
			if err != nil {
				return err
			}
		}
	}
	for _, load := range j.Workload {
		j.judgeWorkload(load, all[load.Check])
	}
	for _, check := range j.loaded() {
		if edge := edgeOf(slices.DeleteFunc(slices.Clone(j.Jobs), func(cell Cell) bool { return cell.Check != check })); edge != "" {
			j.Edges = append(j.Edges, check+": "+edge)
		}
	}
	for _, value := range j.Values {
		j.judgeValue(value, all[value.Check].runs)
	}
	j.judgeNodes(all)
	return nil
}

// judgeWorkload holds each width and length to the target by itself, so that many small jobs cannot hide the wide ones.
func (j *judging) judgeWorkload(load Workload, found evidence) {
	cell := Cell{Check: load.Check, Nodes: load.Nodes, Seconds: load.For.Seconds(), Excused: found.excused[load.Shape()]}
	var last string
	for _, one := range found.runs {
		switch survived, died := one.verdict.Values.Get("survived_seconds"); {
		case one.shape != load.Shape():
			continue
		case one.verdict.Status.Up():
			cell.Passed++
			continue
		case !one.hasFailed():
			cell.Undecided++
		case died:
			cell.survived = append(cell.survived, survived)
			fallthrough
		default:
			cell.Failed++
		}
		last = "; the last: " + one.verdict.Message
	}
	subject := strings.TrimSuffix(fmt.Sprintf("%s, %s, %s", load.Check, plaintext.Plural(load.Nodes, "node"), cell.Length()), ", ")
	clause := newClause(jobSuccessKind, subject, load.AtLeast, units.Ratio, false)
	all := cell.Passed + cell.Failed + cell.Undecided
	if decided := cell.Passed + cell.Failed; decided > 0 {
		clause.setFigure(ratio(cell.Passed, decided).Float())
	}
	clause.Message = fmt.Sprintf("%d of %d passed", cell.Passed, all)
	if cell.Passed+cell.Failed < load.MinRuns {
		clause.Message += fmt.Sprintf(", and it needs %s", plaintext.Plural(load.MinRuns, "run"))
	}
	if cell.Excused > 0 {
		clause.Message += fmt.Sprintf("; %d more failed, which the terms excuse", cell.Excused)
	}
	unseen := j.unseen(found.unreachable[load.Shape()])
	isSeen := unseen.Seconds() <= load.MaxUnknown*j.Duration.Seconds()
	if unseen >= time.Second || !isSeen {
		clause.Message += "; for " + units.FormatWholeSeconds(unseen) + " the trial was stopped or could not reach the cluster"
	}
	if !isSeen {
		clause.Message += ", which is past max_unknown"
	}
	if j.Stage == Finished && j.Trial.Ended.IsZero() {
		isSeen = false
		clause.Message = clause.Message + "; its last jobs count once hpcanary accept run has closed the trial"
	}
	clause.Message += last
	least := max(all, load.MinRuns)
	clause.decide(isSeen && cell.Passed+cell.Failed >= load.MinRuns && ratio(cell.Passed, all).Reaches(load.AtLeast), !ratio(least-cell.Failed, least).Reaches(load.AtLeast))
	// One that is under way may end at once, and no other can be shorter than its length.
	more := int(j.left/max(load.For, time.Second)) + min(int(j.left), 1)
	clause.Possible = isSeen && cell.Passed+cell.Failed+more >= load.MinRuns && ratio(cell.Passed+more, all+more).Reaches(load.AtLeast)
	if clause.Possible && j.left > 0 {
		clause.decideLater()
	}
	cell.Status = clause.Status
	j.Jobs, j.Clauses = append(j.Jobs, cell), append(j.Clauses, clause)
}

// unseen is how long a workload could not be kept running. Time that extended the trial has been made up for.
func (j *judging) unseen(unreachable []results.Period) (length time.Duration) {
	for _, period := range results.Union(slices.Concat(unreachable, j.Trial.Gaps, j.books.Stoppages)) {
		length += period.Within(j.elapsed).Length()
	}
	for _, period := range j.books.Stoppages {
		length -= period.Within(j.elapsed).Length()
	}
	return length
}

func ratio(part, whole int) health.Ratio { return health.Ratio{Part: int64(part), Whole: int64(whole)} }

// edgeOf names a width and a length only if they part all cells in which most jobs died from all in which most passed.
func edgeOf(cells []Cell) string {
	var good, bad []Cell
	for _, cell := range cells {
		if cell.Passed > cell.Failed {
			good = append(good, cell)
		} else if cell.Failed > 0 {
			bad = append(bad, cell)
		}
	}
	if good == nil || bad == nil {
		return ""
	}
	widest := slices.MaxFunc(good, func(a, b Cell) int { return a.Nodes - b.Nodes })
	longest := slices.MaxFunc(good, func(a, b Cell) int { return cmp.Compare(a.Seconds, b.Seconds) })
	var tooWide, tooLong []Cell
	var survived []float64
	for _, cell := range bad {
		switch {
		case cell.Nodes > widest.Nodes:
			tooWide = append(tooWide, cell)
		case cell.Seconds > longest.Seconds:
			tooLong = append(tooLong, cell)
			survived = append(survived, cell.survived...)
		default:
			return ""
		}
	}
	var parts []string
	if tooWide != nil {
		parts = append(parts, fmt.Sprintf("pass up to %s and die from %d", plaintext.Plural(widest.Nodes, "node"), slices.MinFunc(tooWide, func(a, b Cell) int { return a.Nodes - b.Nodes }).Nodes))
	}
	if tooLong != nil {
		part := fmt.Sprintf("pass up to %s and die from %s", longest.Length(), slices.MinFunc(tooLong, func(a, b Cell) int { return cmp.Compare(a.Seconds, b.Seconds) }).Length())
		if survived != nil {
			part += ", after about " + units.FormatWholeSeconds(time.Duration(results.Percentiles(survived, 0.5)[0]*float64(time.Second)))
		}
		parts = append(parts, part)
	}
	return "jobs " + strings.Join(parts, "; they ")
}

// judgeNodes lists the failures by node, and judges whether each node was covered.
func (j *judging) judgeNodes(all map[string]evidence) {
	passes := map[string]int{}
	covering := map[string]int{}
	failures := map[string]NodeFailure{}
	for _, check := range slices.Sorted(maps.Keys(all)) {
		for _, one := range all[check].runs {
			passed, failed := one.nodes()
			for _, node := range passed {
				passes[node]++
				if j.Coverage != nil && slices.Contains(j.Coverage.Checks, check) {
					covering[node]++
				}
			}
			for _, result := range failed {
				known := failures[result.Target]
				known.Node = result.Target
				known.Failures = known.Failures + 1
				known.Reasons = slices.Compact(slices.Sorted(slices.Values(append(known.Reasons, result.Reason))))
				if !result.Start.Before(known.Last) {
					known.Last = result.Start
					known.Message = result.Message
				}
				failures[result.Target] = known
			}
		}
	}
	for _, node := range slices.Sorted(maps.Keys(failures)) {
		failure := failures[node]
		failure.Passes = passes[node]
		j.Nodes = append(j.Nodes, failure)
	}
	slices.SortStableFunc(j.Nodes, func(a, b NodeFailure) int { return b.Failures - a.Failures })
	if j.Coverage != nil {
		j.Clauses = append(j.Clauses, j.coverage(covering, failures))
	}
}

// coverage fails on nodes that were tried and never passed. Those that were not tried are a lack of evidence.
func (j *judging) coverage(passes map[string]int, failures map[string]NodeFailure) Clause {
	nodes := j.Coverage.Nodes
	if nodes == nil {
		nodes, _ = hostlist.Expand(j.Trial.Nodes) // without any, there is no evidence
	}
	nodes = slices.Compact(slices.Sorted(slices.Values(nodes)))
	clause := newClause(coverageKind, "nodes", j.Coverage.AtLeast, units.Ratio, false)
	if len(nodes) == 0 {
		clause.Message = "the batch system has not said which nodes there are"
		return clause
	}
	var broken, untested []string
	for _, node := range nodes {
		if passes[node] == 0 && failures[node].Failures > 0 {
			broken = append(broken, node)
		} else if passes[node] < j.Coverage.MinRuns {
			untested = append(untested, node)
		}
	}
	covered := ratio(len(nodes)-len(broken)-len(untested), len(nodes))
	clause.setFigure(covered.Float())
	clause.Message = fmt.Sprintf("%d of %d nodes passed at least %s", covered.Part, len(nodes), plaintext.Plural(j.Coverage.MinRuns, "time"))
	for i, some := range [][]string{broken, untested} {
		if some != nil {
			clause.Message += fmt.Sprintf("; %s: %s", []string{"only failed", "tested too seldom"}[i], plaintext.Cut(hostlist.Fold(some), 300))
		}
	}
	clause.decide(covered.Reaches(clause.Target), !ratio(len(nodes)-len(broken), len(nodes)).Reaches(clause.Target))
	if j.left > 0 {
		clause.decideLater()
	}
	return clause
}
