package trial

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// ShapeCount counts the workload's jobs of one width and length.
type ShapeCount struct {
	Check   string         `json:"check"`
	Nodes   int            `json:"nodes"`
	Seconds float64        `json:"for_seconds"`
	Status  results.Status `json:"status"`
	health.JobCount
	// Excused failures are in no other count.
	Excused int `json:"excused"`
	// survived holds how many seconds each job that died had run.
	survived []float64
}

// Length is empty for a job that has no set length.
func (c ShapeCount) Length() string {
	if c.Seconds == 0 {
		return ""
	}
	return formatLength(fromSeconds(c.Seconds).Round(time.Millisecond))
}

func fromSeconds(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

func ratio(part, whole int) health.Ratio { return health.Ratio{Part: int64(part), Whole: int64(whole)} }

// judgeRuns adds all that rests on single jobs and rounds: the clauses on the workload, on values and on coverage.
func (j *judging) judgeRuns() error {
	byCheck := map[string]evidence{}
	needed := append(j.workloadChecks(), j.measuredChecks()...)
	for _, frozen := range j.Trial.Current().Checks {
		if !slices.Contains(needed, frozen.Check) {
			continue
		}
		found, err := j.evidenceOf(frozen.Check)
		if err != nil {
			return err
		}
		byCheck[frozen.Check] = found
	}
	for _, load := range j.Workload {
		j.judgeWorkload(load, byCheck[load.Check])
	}
	for _, check := range j.workloadChecks() {
		cells := slices.DeleteFunc(slices.Clone(j.Jobs), func(cell ShapeCount) bool { return cell.Check != check })
		if threshold := describeThreshold(cells); threshold != "" {
			j.Thresholds = append(j.Thresholds, check+": "+threshold)
		}
	}
	for _, value := range j.Values {
		j.judgeValue(value, byCheck[value.Check].runs)
	}
	j.judgeNodes(byCheck)
	return nil
}

// countJobs also returns the last run of that shape which did not pass, or nil.
func countJobs(load Workload, found evidence) (cell ShapeCount, lastNotPassed *checkRun) {
	shape := load.Shape()
	cell = ShapeCount{Check: load.Check, Nodes: load.Nodes, Seconds: load.For.Seconds(), Excused: found.excused[shape]}
	for i, run := range found.runs {
		if run.shape != shape {
			continue
		}
		if run.verdict.Status.Up() {
			cell.Passed++
			continue
		}
		lastNotPassed = &found.runs[i]
		if !run.hasFailed() {
			cell.Undecided++
			continue
		}
		cell.Failed++
		if seconds, hasDied := run.verdict.Values.Get(results.ValueSurvivedSeconds); hasDied {
			cell.survived = append(cell.survived, seconds)
		}
	}
	return cell, lastNotPassed
}

// judgeWorkload holds each width and length to the target by itself, so that many small jobs cannot hide the wide ones.
func (j *judging) judgeWorkload(load Workload, found evidence) {
	cell, lastNotPassed := countJobs(load, found)
	decided := cell.Passed + cell.Failed
	all := decided + cell.Undecided
	subject := load.Check + ", " + plaintext.Plural(load.Nodes, "node")
	if cell.Length() != "" {
		subject += ", " + cell.Length()
	}
	clause := newClause(jobSuccessKind, subject, load.AtLeast, units.Ratio, false)
	if decided > 0 {
		clause.setFigure(ratio(cell.Passed, decided).Float())
	}
	clause.Message = fmt.Sprintf("%d of %d passed", cell.Passed, all)
	if decided < load.MinRuns {
		clause.Message += ", and it needs " + plaintext.Plural(load.MinRuns, "run")
	}
	if cell.Excused > 0 {
		clause.Message += fmt.Sprintf("; %d more failed, which the terms excuse", cell.Excused)
	}
	isSeenEnough, remark := j.wasWatched(load, found)
	clause.Message += remark
	if lastNotPassed != nil {
		clause.Message += "; the last: " + lastNotPassed.verdict.Message
	}

	// It passes only if the undecided jobs count as failures, and fails only if they, and the runs that it still needs, count as passes.
	passes := isSeenEnough && decided >= load.MinRuns && ratio(cell.Passed, all).Reaches(load.AtLeast)
	atBest := max(all, load.MinRuns)
	fails := !ratio(atBest-cell.Failed, atBest).Reaches(load.AtLeast)
	clause.decide(passes, fails)

	more := j.mostJobsToCome(load)
	clause.Possible = isSeenEnough && decided+more >= load.MinRuns && ratio(cell.Passed+more, all+more).Reaches(load.AtLeast)
	if clause.Possible && j.left > 0 {
		clause.withdrawFailure()
	}
	cell.Status = clause.Status
	j.Jobs = append(j.Jobs, cell)
	j.Clauses = append(j.Clauses, clause)
}

// mostJobsToCome counts the job that is under way, which may end at once, and as many of full length as fit in the time left.
func (j *judging) mostJobsToCome(load Workload) int {
	underWay := min(int(j.left), 1)
	return underWay + int(j.left/max(load.For, time.Second))
}

// wasWatched reports whether the shape's jobs were followed for enough of the trial. The remark is for the clause's message.
func (j *judging) wasWatched(load Workload, found evidence) (isSeenEnough bool, remark string) {
	unseen := j.unseen(found.unreachable[load.Shape()])
	isSeenEnough = unseen.Seconds() <= load.MaxUnknown*j.Duration.Seconds()
	if unseen >= time.Second || !isSeenEnough {
		remark += "; for " + units.FormatWholeSeconds(unseen) + " the trial was stopped or could not reach the cluster"
	}
	if !isSeenEnough {
		remark += ", which is past max_unknown"
	}
	if j.Stage == Finished && j.Trial.Ended.IsZero() {
		return false, remark + "; its last jobs count once hpcanary accept run has closed the trial"
	}
	return isSeenEnough, remark
}

// unseen is how long a workload could not be kept running. Time that extended the trial has been made up for, and does not count.
func (j *judging) unseen(unreachable []results.Period) (length time.Duration) {
	for _, period := range results.Union(slices.Concat(unreachable, j.Trial.Gaps, j.history.Stoppages)) {
		length += period.Within(j.elapsed).Length()
	}
	for _, period := range j.history.Stoppages {
		length -= period.Within(j.elapsed).Length()
	}
	return length
}

// describeThreshold gives the node count and the run time above which a check's jobs fail. It is empty unless
// each shape in which most jobs failed is wider, or longer, than every shape in which most passed.
func describeThreshold(cells []ShapeCount) string {
	var good, bad []ShapeCount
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
	byWidth := func(a, b ShapeCount) int { return cmp.Compare(a.Nodes, b.Nodes) }
	byLength := func(a, b ShapeCount) int { return cmp.Compare(a.Seconds, b.Seconds) }
	widestGood := slices.MaxFunc(good, byWidth)
	longestGood := slices.MaxFunc(good, byLength)
	var tooWide, tooLong []ShapeCount
	var survived []float64
	for _, cell := range bad {
		switch {
		case cell.Nodes > widestGood.Nodes:
			tooWide = append(tooWide, cell)
		case cell.Seconds > longestGood.Seconds:
			tooLong = append(tooLong, cell)
			survived = append(survived, cell.survived...)
		default:
			return ""
		}
	}
	var passes, dies []string
	if tooWide != nil {
		passes = append(passes, plaintext.Plural(widestGood.Nodes, "node"))
		dies = append(dies, strconv.Itoa(slices.MinFunc(tooWide, byWidth).Nodes))
	}
	if tooLong != nil {
		passes = append(passes, longestGood.Length())
		dies = append(dies, slices.MinFunc(tooLong, byLength).Length())
	}
	text := "jobs pass up to " + strings.Join(passes, " for ") + " and die from " + strings.Join(dies, " nodes or from ")
	if survived != nil {
		text += ", after about " + units.FormatWholeSeconds(fromSeconds(median(survived)))
	}
	return text
}
