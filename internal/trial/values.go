package trial

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// reading is one target's value in one run.
type reading struct {
	target string
	value  float64
}

// readings takes the targets' values, or else the run's own. A time counts only if it was of something that worked.
func (r run) readings(name string) (found []reading) {
	for _, group := range [][]results.Result{r.targets, {r.verdict}} {
		for _, result := range group {
			value, has := result.Values.Get(name)
			if isTimed := result.Status.Up() || result.Reason == results.ReasonSlow; !has && isTimed && name == health.WholeTime {
				value, has = result.Seconds, true
			} else if !has && isTimed {
				value, has = result.Phases.Get(name)
			}
			if has && !health.IsOngoing(result) {
				found = append(found, reading{result.Target, value})
			}
		}
		if found != nil {
			break
		}
	}
	return found
}

// hasSilentTarget reports whether a target was up without a value that another of its scope gave.
func (r run) hasSilentTarget(name string) bool {
	gave := map[results.Scope]bool{}
	lacked := map[results.Scope]bool{}
	for _, target := range r.targets {
		of := results.ScopeOf(target)
		if _, has := target.Values.Get(name); has {
			gave[of] = true
		} else if target.Status.Up() {
			lacked[of] = true
		}
		if gave[of] && lacked[of] {
			return true
		}
	}
	return false
}

// measured is the runs that gave a value, by their shape: jobs of different widths are not held against each other.
type measured struct {
	Value
	byShape map[string][][]reading
	// silent runs passed without the value, and so could hide a bad one. So could those that
	// failed without it, unless another clause holds them against the check.
	runs, silent, failed int
	// patchy runs gave it for some targets, and passed on others without it.
	patchy            int
	areFailuresJudged bool
}

func (j *judging) judgeValue(value Value, runs []run) {
	m := measured{Value: value, byShape: map[string][][]reading{}, areFailuresJudged: slices.Contains(slices.Concat(j.loaded(), j.Subjects()), value.Check)}
	for _, one := range runs {
		if value.Nodes > 0 && !strings.HasPrefix(one.shape, fmt.Sprint(value.Nodes, "-")) {
			continue
		}
		if found := one.readings(value.Name); found != nil {
			m.byShape[one.shape] = append(m.byShape[one.shape], found)
			m.runs = m.runs + 1
			if one.hasSilentTarget(value.Name) {
				m.patchy++
			}
		} else if one.verdict.Status.Up() {
			m.silent++
		} else if one.hasFailed() {
			m.failed++
		}
	}
	if value.AtLeast != nil {
		j.Clauses = append(j.Clauses, m.bound(floorKind, *value.AtLeast))
	}
	if value.AtMost != nil {
		j.Clauses = append(j.Clauses, m.bound(ceilingKind, *value.AtMost))
	}
	var changing []Clause
	if value.Variation != nil {
		changing = append(changing, m.variation())
	}
	if value.WithinPeers != nil {
		changing = append(changing, m.peers())
	}
	for _, clause := range changing {
		if j.left > 0 {
			clause.decideLater()
		}
		j.Clauses = append(j.Clauses, clause)
	}
}

func (m measured) clause(kind Kind, target float64, dimension units.Dimension, atMost bool, least int) (clause Clause, isEnough bool) {
	clause = newClause(kind, m.Check+" "+m.Name, target, dimension, atMost)
	if m.Nodes > 0 {
		clause.Subject += ", " + plaintext.Plural(m.Nodes, "node")
	}
	clause.Message = plaintext.Plural(m.runs, "run")
	if m.runs < least {
		clause.Message += fmt.Sprint(", and it needs ", least)
	}
	if m.silent > 0 {
		clause.Message += fmt.Sprintf("; %d more gave no value", m.silent)
	}
	if m.patchy > 0 {
		clause.Message += fmt.Sprintf("; in %d, a target gave no value", m.patchy)
	}
	if m.failed > 0 {
		clause.Message += fmt.Sprintf("; %d more failed", m.failed)
	}
	return clause, m.runs >= least && m.isWhole()
}

func (m measured) isWhole() bool {
	return m.silent+m.patchy == 0 && (m.failed == 0 || m.areFailuresJudged)
}

// bound is on every reading: one that misses it fails the clause.
func (m measured) bound(kind Kind, limit float64) Clause {
	atMost := kind == ceilingKind
	clause, isEnough := m.clause(kind, limit, m.Dimension, atMost, m.MinRuns)
	var missed []string
	for _, runs := range m.byShape {
		for _, one := range slices.Concat(runs...) {
			if clause.Figure == nil || (one.value > *clause.Figure) == atMost {
				clause.setFigure(one.value)
			}
			if (health.Limit{Ceiling: atMost, Bound: limit}).Breaks(one.value) {
				missed = append(missed, one.target)
			}
		}
	}
	if missed != nil {
		clause.Message += strings.TrimSuffix(fmt.Sprintf("; missed %s, by %s", plaintext.Plural(len(missed), "time"), plaintext.Cut(hostlist.Fold(missed), 300)), ", by ")
	}
	clause.decide(isEnough, missed != nil)
	clause.Possible = missed == nil && m.isWhole()
	return clause
}

func mean(values []float64) (sum float64) {
	for _, value := range values {
		sum += value
	}
	return sum / float64(len(values))
}

// variation is the sample standard deviation of the runs' means over their mean, in the shape where that is greatest.
func (m measured) variation() Clause {
	least := max(m.MinRuns, 3)
	clause, isEnough := m.clause(variationKind, *m.Variation, units.Ratio, true, least)
	fails := false
	for _, runs := range m.byShape {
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
		figure := math.Sqrt(mean(squares)*float64(len(runs))/float64(len(runs)-1)) / math.Abs(centre)
		isEnough = isEnough && len(runs) >= least && isFinite(figure)
		if isFinite(figure) && (clause.Figure == nil || figure > *clause.Figure) {
			clause.setFigure(figure)
		}
		fails = fails || (len(runs) >= least && isFinite(figure) && figure > clause.Target)
	}
	clause.decide(isEnough, fails)
	return clause
}

func isFinite(number float64) bool { return !math.IsNaN(number) && !math.IsInf(number, 0) }

// peers holds each node's median against the median of them all. Where a bound says which way is worse, only that way counts.
func (m measured) peers() Clause {
	const leastNodes = 3
	clause, isEnough := m.clause(peersKind, *m.WithinPeers, units.Ratio, true, m.MinRuns)
	median := func(values []float64) float64 { return results.Percentiles(values, 0.5)[0] }
	var odd []string
	for _, runs := range m.byShape {
		byNode := map[string][]float64{}
		medians := []float64{}
		for _, one := range slices.Concat(runs...) {
			byNode[one.target] = append(byNode[one.target], one.value)
		}
		for values := range maps.Values(byNode) {
			medians = append(medians, median(values))
		}
		usual := median(medians)
		if len(byNode) < leastNodes || usual == 0 {
			isEnough = false
			continue
		}
		for node, values := range byNode {
			off := (median(values) - usual) / math.Abs(usual)
			if (off > 0 && m.AtLeast != nil && m.AtMost == nil) || (off < 0 && m.AtMost != nil && m.AtLeast == nil) {
				off = 0
			}
			off = math.Abs(off)
			if clause.Figure == nil || off > *clause.Figure {
				clause.setFigure(off)
			}
			if off > clause.Target+1e-12 { // 95 is a hair more than 5% below 100
				odd = append(odd, node)
			}
		}
	}
	if odd != nil {
		clause.Message += "; unlike their peers: " + plaintext.Cut(hostlist.Fold(odd), 300)
	} else if !isEnough && m.runs >= m.MinRuns {
		clause.Message += fmt.Sprintf("; it needs the values of %d nodes", leastNodes)
	}
	clause.decide(isEnough, odd != nil && m.runs >= m.MinRuns)
	return clause
}
