package status

import (
	"cmp"
	"maps"
	"slices"

	"hpcanary/canary"
	"hpcanary/config"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// Node is a compute node, with the worst of the last results that the checks got on it. Of those that tie, it has the newest.
// Its Status is empty if no check has tested it.
type Node struct {
	Name, Check string
	canary.NodeVisit
}

// Machine is what is known of a cluster's compute nodes, from scheduled jobs and from sweeps.
type Machine struct {
	Cluster string
	// Checks are those that have tested some node.
	Checks []string
	Nodes  []Node
	// Links are by check, and then by the link's name.
	Links map[string]map[string]canary.LinkVisit
}

// Machines leaves out a cluster of which no node is known.
// Only, if set, is the one check whose results are shown. Then only its cluster is given, and without nodes if it has tested none.
func (v View) Machines(only string) (machines []Machine) {
	for _, cluster := range v.Plan.Config.Clusters {
		if only != "" && v.ClusterOf(only) != cluster.Name {
			continue
		}
		machine := v.machineOf(cluster, only)
		if len(machine.Nodes) == 0 {
			continue
		}
		if only != "" && !slices.Contains(machine.Checks, only) {
			machine.Nodes = nil
		}
		machines = append(machines, machine)
	}
	return machines
}

func (v View) machineOf(cluster *config.Cluster, only string) Machine {
	machine := Machine{Cluster: cluster.Name, Links: map[string]map[string]canary.LinkVisit{}}
	worst := map[string]Node{}
	groups := map[string]string{}
	known := map[string]bool{}
	for _, check := range v.Plan.Checks {
		if check.Cluster != cluster || !check.InJob {
			continue
		}
		coverage := canary.LoadCoverage(v.History.Store, check.Name)
		maps.Copy(known, hostlist.Set(coverage.Nodes))
		if len(coverage.Visits) > 0 {
			machine.Checks = append(machine.Checks, check.Name)
		}
		isShown := only == "" || only == check.Name
		if isShown && len(coverage.Links) > 0 {
			machine.Links[check.Name] = coverage.Links
		}
		for name, visit := range coverage.Visits {
			known[name] = true
			groups[name] = cmp.Or(visit.Group, groups[name])
			if isShown && visit.Tested > 0 && outranks(visit, worst[name].NodeVisit) {
				worst[name] = Node{Check: check.Name, NodeVisit: visit}
			}
		}
	}
	for _, group := range cluster.Groups {
		for _, name := range group.Nodes {
			known[name] = true
			groups[name] = group.Name
		}
	}
	for name := range known {
		node := worst[name]
		node.Name = name
		node.Group = groups[name]
		machine.Nodes = append(machine.Nodes, node)
	}
	return machine
}

// outranks reports whether a visit is worse than another, or as bad and newer.
func outranks(visit, other canary.NodeVisit) bool {
	return visit.Status.WorseThan(other.Status) || (visit.Status == other.Status && visit.Tested > other.Tested)
}

// RunningJobs lists our jobs that have been submitted and have not ended, oldest first.
func (v View) RunningJobs() ([]store.Job, error) {
	jobs, err := v.History.Store.Jobs()
	return slices.DeleteFunc(jobs, func(job store.Job) bool { return job.Done }), err
}

// VerdictOn gives the verdict of the job's check, and reports whether that verdict is about this job.
func (v View) VerdictOn(job store.Job) (results.Finding, bool) {
	verdict := v.State(job.Check).Verdict
	token, _ := verdict.Notes.Get(results.NoteToken)
	return verdict.Finding, token == job.Token
}
