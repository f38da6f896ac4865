package sweep

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"hpcanary/config"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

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

// NodeTally counts each node once. A node has passed only if it is up in every check that has it as a target.
type NodeTally struct {
	Total    int `json:"total"`
	Passed   int `json:"passed"`
	Failed   int `json:"failed"`
	Untested int `json:"untested"`
	// Needed is 0 for swept nodes if the suite states no quorum. Each check's own quorum then decides.
	Needed int `json:"needed"`
}

// Status is pass if enough nodes have passed, and unknown if the untested ones could still make up the number.
func (t NodeTally) Status() results.Status {
	return health.QuorumStatus(t.Passed, t.Untested, t.Needed)
}

// Decide says whether a machine can be opened, and if not, what to mend. It only computes.
// The quorum is zero for a suite that states none. Every login node must then pass, since users land on any of them.
func Decide(checks []CheckOutcome, quorum config.Quorum) Decision {
	hasQuorum := quorum != config.Quorum{}
	testedNodes := testedNodesIn(checks)
	var swept []results.Result
	for _, check := range checks {
		swept = append(swept, testedNodes(check)...)
	}
	decision := Decision{
		Status:     results.Pass,
		Nodes:      tallyOf(checks, testedNodes),
		LoginNodes: tallyOf(checks, CheckOutcome.loginNodes),
		Failed:     GroupFindings(swept, results.Fail),
		Untested:   GroupFindings(swept, results.Unknown),
		Warned:     GroupFindings(swept, results.Warn),
		Drain:      drainCommands(checks),
		NotCovered: notCovered(checks),
	}
	for _, check := range checks {
		decision.lowerTo(check.Verdict.Status)
		if !check.Swept && slices.ContainsFunc(check.Targets, didNotPass) {
			decision.lowerTo(results.Warn)
		}
		// The failed target of a sampled check may be a node that failed before, and that this run could not test again.
		if check.Sampled && !hasQuorum && slices.ContainsFunc(check.Targets, isFailure) {
			decision.lowerTo(results.Unknown)
		}
	}
	if nodes := decision.Nodes; nodes != nil && hasQuorum {
		nodes.Needed = quorum.Of(nodes.Total)
		decision.lowerTo(nodes.Status())
	}
	if logins := decision.LoginNodes; logins != nil {
		loginQuorum := cmp.Or(quorum, config.Quorum{Share: 1})
		logins.Needed = min(loginQuorum.Of(logins.Total), logins.Total)
		decision.lowerTo(logins.Status())
	}
	decision.Go = decision.Status.Up()
	return decision
}

func didNotPass(result results.Result) bool { return result.Status != results.Pass }

func isFailure(result results.Result) bool { return result.Status == results.Fail }

func isUp(result results.Result) bool { return result.Status.Up() }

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

// testedNodesIn returns a function that gives a check's swept nodes. For a check of one job, it gives its failures on such nodes.
func testedNodesIn(checks []CheckOutcome) func(CheckOutcome) []results.Result {
	isSwept := map[clusterNode]bool{}
	for _, check := range checks {
		for _, result := range check.sweptNodes() {
			isSwept[clusterNode{cluster: check.Cluster, name: result.Target}] = true
		}
	}
	return func(check CheckOutcome) []results.Result {
		if !check.Sampled {
			return check.sweptNodes()
		}
		return slices.DeleteFunc(slices.Clone(check.Targets), func(result results.Result) bool {
			return !isFailure(result) || !isSwept[clusterNode{cluster: check.Cluster, name: result.Target}]
		})
	}
}

// loginNodes are the check's targets if those are login nodes, and otherwise the ones that it has tried to submit through.
func (c CheckOutcome) loginNodes() (nodes []results.Result) {
	if c.OnLoginNodes {
		return results.InScope(results.ScopeNode, c.Targets)
	}
	for _, node := range health.ListedLoginNodes(c.Verdict, results.NoteCanSubmit) {
		nodes = append(nodes, results.Result{Target: node, Finding: results.Finding{Status: results.Pass}})
	}
	for _, node := range health.ListedLoginNodes(c.Verdict, results.NoteCannotSubmit) {
		nodes = append(nodes, results.Result{Target: node, Finding: results.Finding{Status: results.Fail}})
	}
	return nodes
}

// clusterNode tells apart nodes of the same name on two clusters.
type clusterNode struct {
	cluster *config.Cluster
	name    string
}

// tallyOf counts each node by its worst status. It returns nil if no check has such a node.
func tallyOf(checks []CheckOutcome, nodesOf func(CheckOutcome) []results.Result) *NodeTally {
	worst := map[clusterNode]results.Status{}
	for _, check := range checks {
		for _, result := range nodesOf(check) {
			node := clusterNode{cluster: check.Cluster, name: result.Target}
			if result.Status.WorseThan(worst[node]) {
				worst[node] = result.Status
			}
		}
	}
	if len(worst) == 0 {
		return nil
	}
	counts := map[results.Status]int{}
	for _, status := range worst {
		counts[status]++
	}
	return &NodeTally{
		Total:    len(worst),
		Passed:   counts[results.Pass] + counts[results.Warn],
		Failed:   counts[results.Fail],
		Untested: counts[results.Unknown],
	}
}

// drainCommands names each failed node once. It leaves out a check that passed on no node, since that fault is not the nodes'.
func drainCommands(checks []CheckOutcome) []string {
	commands := []string{}
	named := map[clusterNode]bool{}
	for _, check := range checks {
		nodes := check.sweptNodes()
		if !slices.ContainsFunc(nodes, isUp) {
			continue
		}
		var failed []string
		for _, result := range nodes {
			node := clusterNode{cluster: check.Cluster, name: result.Target}
			if isFailure(result) && !named[node] {
				failed = append(failed, result.Target)
				named[node] = true
			}
		}
		dialect, _ := batch.Find(check.Cluster.Batch)
		if len(failed) > 0 && dialect.Drain != nil {
			reason := "hpcanary: " + check.Verdict.Check
			commands = append(commands, dialect.Drain(check.Cluster.BatchCluster, hostlist.Fold(failed), reason))
		}
	}
	return commands
}

// notCovered lists what a go says nothing about.
func notCovered(checks []CheckOutcome) []string {
	gaps := []string{}
	transports := map[payload.Transport]bool{}
	var sampled []string
	for _, check := range checks {
		if check.Sampled {
			sampled = append(sampled, check.Verdict.Check)
		}
		if gap := linksNotCovered(check); gap != "" {
			gaps = append(gaps, gap)
		}
		if nodes := nodesWithoutLinks(check); nodes != "" {
			gaps = append(gaps, "the links of "+nodes)
		}
		gaps = append(gaps, gapsOnNodes(check)...)
		for _, result := range check.Targets {
			if transport, named := result.Notes.Get(results.NoteTransport); named {
				transports[payload.Transport(transport)] = true
			}
		}
	}
	if len(sampled) > 0 {
		gaps = append(gaps, "most nodes, by "+strings.Join(sampled, " and ")+" (one job each)")
	}
	switch {
	case len(transports) == 0:
		gaps = append(gaps, "the fabric")
	case !transports[payload.MPI] && !transports[payload.NCCL]:
		gaps = append(gaps, "RDMA (the transport was TCP)")
	}
	return gaps
}

// gapsOnNodes lists what the check's nodes say that they did not cover.
func gapsOnNodes(check CheckOutcome) (gaps []string) {
	gapsOf := func(result results.Result) string {
		gaps, _ := result.Notes.Get(results.NoteNotCovered)
		return gaps
	}
	for _, alike := range groupBy(check.Targets, gapsOf) {
		var nodes []string
		for _, result := range alike {
			nodes = append(nodes, result.Target)
		}
		if listed := gapsOf(alike[0]); listed != "" {
			gaps = append(gaps, "by "+check.Verdict.Check+" on "+hostlist.Fold(nodes)+" ("+listed+")")
		}
	}
	return gaps
}

// nodesWithoutLinks is a host list of the nodes that a swept fabric check has judged by their ports alone.
func nodesWithoutLinks(check CheckOutcome) string {
	var nodes []string
	for _, result := range check.sweptNodes() {
		if _, hasOnlyPorts := result.Notes.Get(results.NoteOnly); hasOnlyPorts {
			nodes = append(nodes, result.Target)
		}
	}
	return hostlist.Fold(nodes)
}

// linksNotCovered describes the links between groups that a swept fabric check has no result for, or returns "".
// That happens when no job can span two groups, when one has no good node, and when there are too many groups.
func linksNotCovered(check CheckOutcome) string {
	const mostNamed = 3
	if !check.Swept {
		return ""
	}
	var groups, missing []string
	measured := map[string]bool{}
	for _, result := range check.Targets {
		measured[result.Target] = true
		_, isFabric := result.Notes.Get(results.NoteTransport)
		group, hasGroup := result.Notes.Get(results.NoteGroup)
		if isFabric && hasGroup && !slices.Contains(groups, group) {
			groups = append(groups, group)
		}
	}
	for i, group := range groups {
		for _, other := range groups[:i] {
			if link := results.LinkName(group, other); !measured[link] {
				missing = append(missing, link)
			}
		}
	}
	switch {
	case len(missing) > mostNamed:
		links := len(groups) * (len(groups) - 1) / 2
		return fmt.Sprintf("%d of the %d links between groups", len(missing), links)
	case len(missing) > 0:
		return "the link " + strings.Join(missing, " and ")
	}
	return ""
}
