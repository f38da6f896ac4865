package trial

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// reading is one target's value in one run.
type reading struct {
	target string
	value  float64
}

// readings gives the targets' values of that name, or else the run's own.
func (r checkRun) readings(name string) []reading {
	if found := readingsIn(r.targets, name); found != nil {
		return found
	}
	return readingsIn([]results.Result{r.verdict}, name)
}

func readingsIn(seen []results.Result, name string) (found []reading) {
	for _, result := range seen {
		value, has := valueOf(result, name)
		if has && !health.IsOngoing(result) {
			found = append(found, reading{target: result.Target, value: value})
		}
	}
	return found
}

// valueOf finds a value, a phase or the whole time. A time counts only if it was of something that worked.
func valueOf(result results.Result, name string) (float64, bool) {
	if value, has := result.Values.Get(name); has {
		return value, true
	}
	hasWorked := result.Status.Up() || result.Reason == results.ReasonSlow
	switch {
	case !hasWorked:
		return 0, false
	case name == health.WholeTime:
		return result.Seconds, true
	}
	return result.Phases.Get(name)
}

// hasTargetWithout reports whether a target was up without a value that another of its scope gave.
func (r checkRun) hasTargetWithout(name string) bool {
	gave := map[results.Scope]bool{}
	lacked := map[results.Scope]bool{}
	for _, target := range r.targets {
		scope := results.ScopeOf(target)
		if _, has := target.Values.Get(name); has {
			gave[scope] = true
		} else if target.Status.Up() {
			lacked[scope] = true
		}
		if gave[scope] && lacked[scope] {
			return true
		}
	}
	return false
}

// measurements are the evidence for the clauses on one value.
type measurements struct {
	Value
	// byShape holds each run's readings. Jobs of different shapes are not held against each other.
	byShape map[string][][]reading
	// runs counts those that gave the value. Of them, incomplete counts those in which some target passed without it.
	runs, incomplete int
	// passedWithout and failedWithout count the runs that gave no value at all.
	passedWithout, failedWithout int
	// areFailuresJudged means that another clause holds the check's failures against it.
	areFailuresJudged bool
}

func (j *judging) measure(value Value, runs []checkRun) measurements {
	m := measurements{
		Value:             value,
		byShape:           map[string][][]reading{},
		areFailuresJudged: j.isInWorkload(value.Check) || slices.Contains(j.Subjects(), value.Check),
	}
	for _, run := range runs {
		if value.Nodes > 0 && !hasWidth(run.shape, value.Nodes) {
			continue
		}
		found := run.readings(value.Name)
		switch {
		case found != nil:
			m.byShape[run.shape] = append(m.byShape[run.shape], found)
			m.runs++
			if run.hasTargetWithout(value.Name) {
				m.incomplete++
			}
		case run.verdict.Status.Up():
			m.passedWithout++
		case run.hasFailed():
			m.failedWithout++
		}
	}
	return m
}

// judgeValue adds the clauses on one value. A missed bound is final, but later runs can change the other two figures.
func (j *judging) judgeValue(value Value, runs []checkRun) {
	m := j.measure(value, runs)
	addProvisional := func(clause Clause) {
		if j.left > 0 {
			clause.withdrawFailure()
		}
		j.Clauses = append(j.Clauses, clause)
	}
	if value.AtLeast != nil {
		j.Clauses = append(j.Clauses, m.boundClause(floorKind, *value.AtLeast))
	}
	if value.AtMost != nil {
		j.Clauses = append(j.Clauses, m.boundClause(ceilingKind, *value.AtMost))
	}
	if value.Variation != nil {
		addProvisional(m.variationClause())
	}
	if value.WithinPeers != nil {
		addProvisional(m.peersClause())
	}
}

func (m measurements) subject() string {
	subject := m.Check + " " + m.Name
	if m.Nodes > 0 {
		subject += ", " + plaintext.Plural(m.Nodes, "node")
	}
	return subject
}

// describeRuns says how much evidence there is, and whether that is enough for a pass.
func (m measurements) describeRuns(leastRuns int) (message string, isEnough bool) {
	message = plaintext.Plural(m.runs, "run")
	if m.runs < leastRuns {
		message += fmt.Sprint(", and it needs ", leastRuns)
	}
	if m.passedWithout > 0 {
		message += fmt.Sprintf("; %d more gave no value", m.passedWithout)
	}
	if m.incomplete > 0 {
		message += fmt.Sprintf("; in %d, a target gave no value", m.incomplete)
	}
	if m.failedWithout > 0 {
		message += fmt.Sprintf("; %d more failed", m.failedWithout)
	}
	return message, m.runs >= leastRuns && m.hidesNothing()
}

// hidesNothing is false if a missing value could have been a bad one. One that a failure
// has left missing does not matter if another clause judges that failure.
func (m measurements) hidesNothing() bool {
	return m.passedWithout == 0 && m.incomplete == 0 && (m.failedWithout == 0 || m.areFailuresJudged)
}

// boundClause applies to every reading: one that misses the bound fails it. Its figure is the worst reading.
func (m measurements) boundClause(kind Kind, bound float64) Clause {
	isCeiling := kind == ceilingKind
	limit := health.Limit{Ceiling: isCeiling, Bound: bound}
	clause := newClause(kind, m.subject(), bound, m.Dimension, isCeiling)
	message, isEnough := m.describeRuns(m.MinRuns)
	var missed []string
	for _, runs := range m.byShape {
		for _, one := range slices.Concat(runs...) {
			isWorst := clause.Figure == nil || (one.value > *clause.Figure) == isCeiling
			if isWorst {
				clause.setFigure(one.value)
			}
			if limit.Breaks(one.value) {
				missed = append(missed, one.target)
			}
		}
	}
	if missed != nil {
		message += "; missed " + plaintext.Plural(len(missed), "time")
		if nodes := listNodes(missed); nodes != "" {
			message += ", by " + nodes
		}
	}
	clause.Message = message
	clause.decide(isEnough, missed != nil)
	clause.Possible = missed == nil && m.hidesNothing()
	return clause
}

// variationClause takes its figure from the shape whose runs vary most.
func (m measurements) variationClause() Clause {
	leastRuns := max(m.MinRuns, 3)
	clause := newClause(variationKind, m.subject(), *m.Variation, units.Ratio, true)
	message, isEnough := m.describeRuns(leastRuns)
	fails := false
	for _, runs := range m.byShape {
		figure := variationOf(runs)
		if isFinite(figure) {
			clause.raiseFigure(figure)
		}
		counts := len(runs) >= leastRuns && isFinite(figure)
		isEnough = isEnough && counts
		fails = fails || (counts && figure > clause.Target)
	}
	clause.Message = message
	clause.decide(isEnough, fails)
	return clause
}

// variationOf is the sample standard deviation of the runs' means, over the mean of those means.
func variationOf(runs [][]reading) float64 {
	var means, squares []float64
	for _, readings := range runs {
		var values []float64
		for _, one := range readings {
			values = append(values, one.value)
		}
		means = append(means, mean(values))
	}
	centre := mean(means)
	for _, value := range means {
		squares = append(squares, (value-centre)*(value-centre))
	}
	variance := mean(squares) * float64(len(runs)) / float64(len(runs)-1)
	return math.Sqrt(variance) / math.Abs(centre)
}

// peersClause holds each node's median against the median of all nodes' medians, within each shape.
func (m measurements) peersClause() Clause {
	const leastNodes = 3
	const roundingError = 1e-12 // without it, 95 is a hair more than 5% below 100
	clause := newClause(peersKind, m.subject(), *m.WithinPeers, units.Ratio, true)
	message, isEnough := m.describeRuns(m.MinRuns)
	var outliers []string
	for _, runs := range m.byShape {
		medians := mediansByNode(runs)
		usual := median(slices.Collect(maps.Values(medians)))
		if len(medians) < leastNodes || usual == 0 {
			isEnough = false
			continue
		}
		for node, own := range medians {
			deviation := m.deviation(own, usual)
			clause.raiseFigure(deviation)
			if deviation > clause.Target+roundingError {
				outliers = append(outliers, node)
			}
		}
	}
	hasEnoughRuns := m.runs >= m.MinRuns
	if outliers != nil {
		message += "; unlike their peers: " + listNodes(outliers)
	} else if !isEnough && hasEnoughRuns {
		message += fmt.Sprintf("; it needs the values of %d nodes", leastNodes)
	}
	clause.Message = message
	clause.decide(isEnough, outliers != nil && hasEnoughRuns)
	return clause
}

// deviation is how far a node is from the usual, as a share. Where a bound says which way is worse, the other way counts as 0.
func (m measurements) deviation(own, usual float64) float64 {
	off := (own - usual) / math.Abs(usual)
	isHigherBetter := m.AtLeast != nil && m.AtMost == nil
	isLowerBetter := m.AtMost != nil && m.AtLeast == nil
	if (off > 0 && isHigherBetter) || (off < 0 && isLowerBetter) {
		return 0
	}
	return math.Abs(off)
}

func mediansByNode(runs [][]reading) map[string]float64 {
	values := map[string][]float64{}
	for _, one := range slices.Concat(runs...) {
		values[one.target] = append(values[one.target], one.value)
	}
	medians := map[string]float64{}
	for node, own := range values {
		medians[node] = median(own)
	}
	return medians
}

func median(values []float64) float64 { return results.Percentiles(values, 0.5)[0] }

func mean(values []float64) float64 {
	sum := 0.0
	for _, value := range values {
		sum += value
	}
	return sum / float64(len(values))
}

func isFinite(number float64) bool { return !math.IsNaN(number) && !math.IsInf(number, 0) }
