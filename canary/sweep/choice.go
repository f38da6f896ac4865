package sweep

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/results"
)

// Choice says which nodes to test. It is "all", a number, or a host list.
type Choice string

// All is every node of the checks' queue, or of the machine if they name none.
const All Choice = "all"

var wholeNumber = regexp.MustCompile(`^[+-]?\d+$`)

// ParseChoice reads the value of --nodes.
func ParseChoice(text string) (Choice, error) {
	if strings.EqualFold(text, string(All)) {
		return All, nil
	}
	if wholeNumber.MatchString(text) {
		_, err := yamlfile.Int(1, hostlist.MaxHosts)(text)
		return Choice(text), err
	}
	names, err := hostlist.Expand(text)
	if err == nil && len(names) == 0 {
		err = fmt.Errorf("%q names no node; write all, a number, or a host list such as n[01-04]", text)
	}
	return Choice(text), err
}

// Count is 0 unless the choice is a number.
func (c Choice) Count() int {
	count, _ := strconv.Atoi(string(c))
	return count
}

// Named lists the nodes of a choice that is a host list.
func (c Choice) Named() []string {
	if c == All || c.Count() > 0 {
		return nil
	}
	names, _ := hostlist.Expand(string(c)) // ParseChoice has checked it
	return names
}

// chooseNodes marks the nodes to test. A number takes free nodes first, then those that Prefer wants, spread over the blocks.
func (r *run) chooseNodes() {
	var names []string
	count := r.Choice.Count()
	switch {
	case r.Choice == All:
		names = namesOf(r.nodes)
	case count > 0 && !r.IsRotation:
		names = namesOf(acrossBlocks(r.nodes))
		r.Prefer(names)
		slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(r.byName[a].readiness(), r.byName[b].readiness()) })
		names = names[:min(count, len(names))]
	default:
		names, _ = hostlist.Expand(string(r.Choice)) // the flag has been checked
	}
	for _, name := range names {
		r.choose(name)
	}
}

// choose marks a node to be tested. A name that the batch system does not list still gets a result, which says so.
func (r *run) choose(name string) *node {
	chosen := r.byName[name]
	if chosen == nil {
		chosen = r.addNode(name)
		what := "node"
		if r.gpus.IsWanted {
			what = "node with GPUs"
		}
		chosen.excluded = untested("the batch system lists no such " + what + " in " + cmp.Or(r.request.Queue, "any queue"))
	}
	chosen.chosen = true
	return chosen
}

// keepEarlierResults takes over what passed in the earlier run. A node keeps its results only if all of them passed, and
// it is still up. One that was mended has probably been rebooted, so it is tested in every check.
func (r *run) keepEarlierResults() {
	for i, check := range r.Checks {
		for _, result := range r.Earlier[check.Name] {
			switch {
			case results.ScopeOf(result) == results.ScopeNode:
				node := r.choose(result.Target)
				if stands(result) {
					node.found[i] = &result
				}
			case r.fabrics[i] != nil:
				r.fabrics[i].AddEarlier(result)
			case stands(result):
				r.storageTargets[i] = append(r.storageTargets[i], result)
			}
		}
	}
	for _, node := range r.nodes {
		if isDown(node.State) || node.lacksResult() {
			clear(node.found)
			continue
		}
		for i, fabric := range r.fabrics {
			fabric.AddEarlier(*node.found[i])
		}
	}
}
