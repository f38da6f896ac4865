package gpu

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

func (r *run) verdict() results.Result {
	slices.SortStableFunc(r.cards, func(a, b *card) int { return strings.Compare(a.Bus, b.Bus) })
	result := r.result
	result.Seconds = units.Elapsed(r.elapsed())
	for _, one := range r.cards {
		one.Status = one.status()
		result.GPUs = append(result.GPUs, one.GPU)
	}
	result.Values = append(r.nodeValues(), result.Values...)
	if r.listed() > 0 && r.hasWholeNode() {
		result.Notes.Set(results.NoteGPUs, fmt.Sprintf("%d x %s", len(r.cards), r.cards[0].Model))
	}

	if groups := r.groupProblems(); len(groups) > 0 {
		result.Finding = findingOf(groups)
	} else {
		result.Finding = r.pass()
	}
	if gaps := strings.Join(r.allGaps(), "; "); gaps != "" && result.Status.Up() {
		result.Notes.Set(results.NoteNotCovered, gaps)
		result.Message += "; not covered: " + gaps
	}
	return result
}

func (r *run) pass() results.Finding {
	if r.proven == 0 {
		return fault.Unknown(results.ReasonUntested, results.PhaseGPUOpen, "no kernel ran on any GPU").Finding
	}
	api, _ := r.result.Notes.Get(results.NoteGPUAPI)
	return fault.Pass(plaintext.Plural(r.proven, "GPU") + " computed rightly through " + api)
}

func (c *card) status() results.Status {
	var worst results.Status
	for _, found := range c.problems {
		if found.status.WorseThan(worst) {
			worst = found.status
		}
	}
	switch {
	case worst != results.Fail && !c.isProven:
		return results.Unknown
	case worst == "":
		return results.Pass
	}
	return worst
}

// nodeValues are the counts, and the worst of what was measured on each GPU.
func (r *run) nodeValues() (values results.Measures) {
	values.Set(results.ValueGPUs, float64(r.listed()))
	values.Set(results.ValueGPUsProven, float64(r.proven))
	if r.expected() > 0 {
		values.Set(results.ValueGPUsExpected, float64(r.expected()))
	}
	names := []string{
		results.ValueComputeRate, results.ValueMemoryRate, results.ValueToGPURate, results.ValueFromGPURate,
		results.ValuePCIeWidth, results.ValueTemperature,
	}
	for _, name := range names {
		for _, one := range r.cards {
			value, isMeasured := one.Values.Get(name)
			worst, isKnown := values.Get(name)
			isWorse := value < worst
			if name == results.ValueTemperature {
				isWorse = value > worst
			}
			if isMeasured && (!isKnown || isWorse) {
				values.Set(name, value)
			}
		}
	}
	return values
}

// problemGroup is one problem, with the GPUs that have it. It has none for a problem of the node.
type problemGroup struct {
	problem
	gpus []results.GPU
}

// groupProblems puts the worst first. Among equals, a wrong answer comes before all else, and then a GPU that must be replaced.
func (r *run) groupProblems() (groups []problemGroup) {
	for _, one := range r.cards {
		for _, found := range one.problems {
			at := slices.IndexFunc(groups, func(group problemGroup) bool { return group.problem == found })
			if at < 0 {
				at = len(groups)
				groups = append(groups, problemGroup{problem: found})
			}
			groups[at].gpus = append(groups[at].gpus, one.GPU)
		}
	}
	for _, found := range r.problems {
		groups = append(groups, problemGroup{problem: found})
	}
	rank := func(group problemGroup) int {
		firsts := []bool{group.reason == results.ReasonCorrupt, group.reason == results.ReasonHung, group.next == doReplace}
		return slices.Index(append(firsts, group.part != partXid, true), true)
	}
	severity := func(group problemGroup) int { return slices.Index(results.Statuses(), group.status) }
	slices.SortStableFunc(groups, func(a, b problemGroup) int { return cmp.Or(severity(b)-severity(a), rank(a)-rank(b)) })
	return groups
}

// findingOf tells the first problem with its next action, and a few others in brief.
func findingOf(groups []problemGroup) results.Finding {
	const mostTold = 4
	first := groups[0]
	message := first.String()
	if first.next != "" {
		message += "; " + first.next
	}
	for _, other := range groups[1:min(len(groups), mostTold)] {
		message += ". Also, " + other.String()
	}
	if len(groups) > mostTold {
		message += ". There are " + plaintext.Plural(len(groups)-mostTold, "more problem")
	}
	return results.Finding{Status: first.status, Reason: first.reason, Phase: first.phase, Message: message}
}

func (g problemGroup) String() string {
	if len(g.gpus) == 0 {
		return g.what
	}
	return results.GPUNames(g.gpus) + ": " + g.what
}

// partNames are for the parts that the vendor's tool covers.
var partNames = results.Notes{
	{Name: string(partECC), Value: "ECC"},
	{Name: string(partRemapping), Value: "row remapping"},
	{Name: string(partClocks), Value: "clocks under load"},
	{Name: string(partLinks), Value: "links between GPUs"},
	{Name: string(partPCIe), Value: "PCIe width"},
	{Name: string(partFabric), Value: "fabric state"},
}

// allGaps lists what a pass says nothing about.
func (r *run) allGaps() (gaps []string) {
	loaded := slices.DeleteFunc(slices.Clone(r.cards), func(one *card) bool { return !one.isLoaded })
	if others := max(len(r.cards), len(r.bus.gpus())) - len(loaded); others > 0 {
		gaps = append(gaps, plaintext.Plural(others, "other GPU")+" of the node, which the job did not have")
	}
	if slices.ContainsFunc(loaded, func(one *card) bool { return one.isSplit }) {
		gaps = append(gaps, "rates and any other MIG instances, since MIG is on")
	} else if slices.ContainsFunc(loaded, func(one *card) bool { return one.isInUse }) {
		gaps = append(gaps, "rates, since other work was on a GPU")
	}
	if r.tool == nil {
		return append(gaps, r.gaps...)
	}
	_, isNVIDIA := r.tool.(*nvidia)
	var parts []string
	for _, entry := range partNames {
		part := Part(entry.Name)
		lacksPart := func(one *card) bool { return !one.covered[part] || (part == partClocks && one.readings == 0) }
		if (isNVIDIA || part != partFabric) && (r.ignores(part) || slices.ContainsFunc(loaded, lacksPart)) {
			parts = append(parts, entry.Value)
		}
	}
	if isNVIDIA && (!r.hasReadLog || r.ignores(partXid)) {
		parts = append(parts, "Xids")
	}
	if len(parts) > 0 {
		gaps = append(gaps, strings.Join(parts, ", "))
	}
	return append(gaps, r.gaps...)
}
