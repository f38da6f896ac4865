package sweep

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"hpcanary/config"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

// This file says whether a machine can be opened, and if not, what to mend. It is pure.

// CheckOutcome is one check's part in a run.
type CheckOutcome struct {
	health.State
	Cluster *config.Cluster
	// Swept means that its targets are the chosen nodes, and Sampled that it ran in one job only.
	Swept, Sampled bool
	// OnLoginNodes means that its targets are the login nodes.
	OnLoginNodes bool
	// HasPayload means that its job measures something on each node.
	HasPayload bool
	Speeds     []Speed
}

// Decision is go or no-go, with every node that did not pass.
type Decision struct {
	Go     bool           `json:"go"`
	Status results.Status `json:"-"`
	// Nodes is nil without a sweep.
	Nodes *NodeTally `json:"nodes,omitempty"`
	// LoginNodes is nil if no check has them as its targets.
	LoginNodes *NodeTally  `json:"login_nodes,omitempty"`
	Failed     []NodeGroup `json:"failed"`
	Untested   []NodeGroup `json:"untested"`
	Warned     []NodeGroup `json:"warned"`
	// Drain holds commands to paste. None is ever run.
	Drain      []string `json:"drain"`
	NotCovered []string `json:"not_covered"`
}

// NodeTally counts each node once: it has passed only if it is up in every check that has it as a target.
type NodeTally struct {
	Total    int `json:"total"`
	Passed   int `json:"passed"`
	Failed   int `json:"failed"`
	Untested int `json:"untested"`
	// Needed is 0 for swept nodes if the suite states no share, and each check's quorum decides.
	Needed int `json:"needed"`
}

// NodeGroup is nodes with a like finding. Its message is that of the first.
type NodeGroup struct {
	Checks []string `json:"checks"`
	// Nodes is a host list.
	Nodes string `json:"nodes"`
	Count int    `json:"count"`
	results.Finding
}

// Decide takes a zero quorum for a suite that states none. Every login node must then pass: users land on any of them.
func Decide(checks []CheckOutcome, quorum config.Quorum) Decision {
	decision := Decision{Status: results.Pass, Drain: []string{}, NotCovered: notCovered(checks)}
	var swept []results.Result
	for _, check := range checks {
		decision.lowerTo(check.Verdict.Status)
		if check.Swept {
			swept = append(swept, results.InScope(results.ScopeNode, check.Targets)...)
		} else if slices.ContainsFunc(check.Targets, func(target results.Result) bool { return target.Status != results.Pass }) {
			decision.lowerTo(results.Warn)
		}
	}
	decision.Failed = GroupFindings(swept, results.Fail)
	decision.Untested = GroupFindings(swept, results.Unknown)
	decision.Warned = GroupFindings(swept, results.Warn)

	decision.Nodes = tallyOf(checks, CheckOutcome.sweptNodes)
	if decision.Nodes != nil {
		if quorum != (config.Quorum{}) {
			decision.Nodes.Needed = quorum.Of(decision.Nodes.Total)
		}
		decision.lowerTo(decision.Nodes.Status())
	}
	if logins := tallyOf(checks, CheckOutcome.loginNodes); logins != nil {
		logins.Needed = min(cmp.Or(quorum, config.Quorum{Share: 1}).Of(logins.Total), logins.Total)
		decision.LoginNodes = logins
		decision.lowerTo(logins.Status())
	}
	for _, check := range checks {
		if check.Sampled && quorum == (config.Quorum{}) && hasFailedNode(check) {
			decision.lowerTo(results.Unknown)
		}
	}
	decision.Go, decision.Drain = decision.Status.Up(), append(decision.Drain, drainCommands(checks)...)
	return decision
}

// hasFailedNode is also true of a node that failed before, and that the run could not test again.
func hasFailedNode(check CheckOutcome) bool {
	return slices.ContainsFunc(check.Targets, func(target results.Result) bool { return target.Status == results.Fail })
}

func (d *Decision) lowerTo(status results.Status) {
	if status.WorseThan(d.Status) {
		d.Status = status
	}
}

func (c CheckOutcome) sweptNodes() []results.Result {
	if !c.Swept {
		return nil
	}
	return results.InScope(results.ScopeNode, c.Targets)
}

// loginNodes are its targets, or else those that it has tried to submit through.
func (c CheckOutcome) loginNodes() (nodes []results.Result) {
	if c.OnLoginNodes {
		return results.InScope(results.ScopeNode, c.Targets)
	}
	for _, node := range health.Listed(c.Verdict, results.NoteCanSubmit) {
		nodes = append(nodes, results.Result{Target: node, Finding: results.Finding{Status: results.Pass}})
	}
	for _, node := range health.Listed(c.Verdict, results.NoteCannotSubmit) {
		nodes = append(nodes, results.Result{Target: node, Finding: results.Finding{Status: results.Fail}})
	}
	return nodes
}

// tallyOf is nil if no check has such a node.
func tallyOf(checks []CheckOutcome, nodesOf func(CheckOutcome) []results.Result) *NodeTally {
	type place struct {
		cluster *config.Cluster
		node    string
	}
	worst := map[place]results.Status{}
	for _, check := range checks {
		for _, result := range nodesOf(check) {
			if at := (place{check.Cluster, result.Target}); result.Status.WorseThan(worst[at]) {
				worst[at] = result.Status
			}
		}
	}
	if len(worst) == 0 {
		return nil
	}
	statuses := map[results.Status]int{}
	for _, status := range worst {
		statuses[status]++
	}
	return &NodeTally{
		Total:    len(worst),
		Passed:   statuses[results.Pass] + statuses[results.Warn],
		Failed:   statuses[results.Fail],
		Untested: statuses[results.Unknown],
	}
}

// Status is pass if enough nodes have passed.
func (t NodeTally) Status() results.Status {
	switch {
	case t.Passed >= t.Needed:
		return results.Pass
	case t.Passed+t.Untested >= t.Needed:
		return results.Unknown
	}
	return results.Fail
}

var figures = regexp.MustCompile(`[\d.]+\S*|\[[\d,-]+\]`)

// likeness is equal for results that can share a line.
type likeness struct {
	check   string
	reason  results.Reason
	phase   string
	message string
}

func likenessOf(result results.Result) likeness {
	like := likeness{check: result.Check, reason: result.Reason, phase: result.Phase, message: result.Message}
	_, isSlow := result.Notes.Get(results.NoteSlowIn)
	differsInFacts := result.Reason == results.ReasonOutlier && !isSlow
	if !differsInFacts { // the figures of a fact are a version or a size, and are what matters
		like.message = figures.ReplaceAllString(result.Message, "")
	}
	return like
}

// GroupFindings groups the results of one status whose messages differ only in their figures,
// and joins the groups of checks that say the same of the same nodes.
func GroupFindings(all []results.Result, status results.Status) []NodeGroup {
	var groups []NodeGroup
	var members [][]string
	places := map[likeness]int{}
	for _, result := range all {
		if result.Status != status {
			continue
		}
		key := likenessOf(result)
		if _, known := places[key]; !known {
			places[key] = len(groups)
			groups = append(groups, NodeGroup{Checks: []string{result.Check}, Finding: result.Finding})
			members = append(members, nil)
		}
		members[places[key]] = append(members[places[key]], result.Target)
	}
	joined := []NodeGroup{}
	for i, group := range groups {
		group.Nodes = hostlist.Fold(members[i])
		group.Count = len(members[i])
		if at := slices.IndexFunc(joined, func(other NodeGroup) bool { return other.Nodes == group.Nodes && other.Finding == group.Finding }); at >= 0 {
			joined[at].Checks = append(joined[at].Checks, group.Checks...)
		} else {
			joined = append(joined, group)
		}
	}
	return joined
}

// drainCommands leaves out a check that passed on no node, since its fault is not the nodes'.
func drainCommands(checks []CheckOutcome) (commands []string) {
	suggested := map[*config.Cluster]map[string]bool{}
	for _, check := range checks {
		nodes := results.InScope(results.ScopeNode, check.Targets)
		if !check.Swept || !slices.ContainsFunc(nodes, func(result results.Result) bool { return result.Status.Up() }) {
			continue
		}
		if suggested[check.Cluster] == nil {
			suggested[check.Cluster] = map[string]bool{}
		}
		var failed []string
		for _, result := range nodes {
			if result.Status == results.Fail && !suggested[check.Cluster][result.Target] {
				failed = append(failed, result.Target)
				suggested[check.Cluster][result.Target] = true
			}
		}
		if dialect, _ := batch.Find(check.Cluster.Batch); len(failed) > 0 && dialect.Drain != nil {
			commands = append(commands, dialect.Drain(check.Cluster.BatchCluster, hostlist.Fold(failed), "hpcanary: "+check.Verdict.Check))
		}
	}
	return commands
}

func notCovered(checks []CheckOutcome) []string {
	gaps := []string{}
	transports := map[string]bool{}
	var sampled []string
	for _, check := range checks {
		if check.Sampled {
			sampled = append(sampled, check.Verdict.Check)
		}
		if gap := linksNotCovered(check); gap != "" {
			gaps = append(gaps, gap)
		}
		for _, result := range check.Targets {
			if transport, named := result.Notes.Get(results.NoteTransport); named {
				transports[transport] = true
			}
		}
	}
	if len(sampled) > 0 {
		gaps = append(gaps, "most nodes, by "+strings.Join(sampled, " and ")+" (one job each)")
	}
	switch {
	case len(transports) == 0:
		gaps = append(gaps, "the fabric")
	case !transports[string(payload.MPI)]:
		gaps = append(gaps, "RDMA (the transport was TCP)")
	}
	return gaps
}

// linksNotCovered counts those of groups that share no queue, have no good node, or are too many.
func linksNotCovered(check CheckOutcome) string {
	var groups, missing []string
	measured := map[string]bool{}
	for _, result := range check.Targets {
		_, isFabric := result.Notes.Get(results.NoteTransport)
		if group, has := result.Notes.Get(results.NoteGroup); has && isFabric && check.Swept && !slices.Contains(groups, group) {
			groups = append(groups, group)
		}
		measured[result.Target] = true
	}
	for i, group := range groups {
		for _, other := range groups[:i] {
			if link := results.LinkName(group, other); !measured[link] {
				missing = append(missing, link)
			}
		}
	}
	const named = 3
	switch {
	case len(missing) > named:
		return fmt.Sprintf("%d of the %d links between groups", len(missing), len(groups)*(len(groups)-1)/2)
	case len(missing) > 0:
		return "the link " + strings.Join(missing, " and ")
	}
	return ""
}
