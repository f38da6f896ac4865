package config

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/yamlfile"
)

// Cluster says how to reach one machine.
type Cluster struct {
	Name string
	// Login is nil for a prober that runs on the cluster itself.
	Login *Login
	// Batch names the batch system, and is empty if there is none.
	Batch string
	// BatchCluster is the cluster to address where the clients serve several, as with Slurm's -M.
	BatchCluster string
	// Parallel is the parallel environment through which Grid Engine gives a job several nodes.
	Parallel string
	// SlotsPerNode is how many slots that environment gives on each node.
	SlotsPerNode int
	// Setup is a shell line that makes the batch system's commands available.
	Setup string
	// CallsPerMinute is the most calls a minute that queries may make to the controller.
	CallsPerMinute int
	// Workdir is absolute, or starts with "~/" for the account's home.
	Workdir string
	// Agent is the path of an installed agent, or empty if one is to be staged (copied to the cluster).
	Agent string
	// AgentBinary, if set, is staged in place of this program.
	AgentBinary string
	Groups      []Group
	Elements    []*Element
	// SweepWidth is the most nodes in one job of a sweep.
	SweepWidth int
	// SweepJobs is the most jobs that a sweep may have queued or running at one time.
	SweepJobs int
	// Section lets other packages report a problem at its line in the file.
	Section *yamlfile.Section
}

// Group is a named set of compute nodes, such as a room or a switch.
type Group struct {
	Name  string   `json:"name"`
	Nodes []string `json:"nodes"`
}

// GroupOf names the group that holds node, or returns "".
func (c *Cluster) GroupOf(node string) string {
	for _, group := range c.Groups {
		if slices.Contains(group.Nodes, node) {
			return group.Name
		}
	}
	return ""
}

func readCluster(name string, section *yamlfile.Section) *Cluster {
	batchSystem := yamlfile.Value(section, "batch", yamlfile.Text, "")
	cluster := &Cluster{
		Name:           name,
		Section:        section,
		Batch:          strings.ToLower(batchSystem),
		BatchCluster:   yamlfile.Value(section, "batch_cluster", yamlfile.Name, ""),
		Setup:          yamlfile.Value(section, "setup", yamlfile.Text, ""),
		CallsPerMinute: yamlfile.Value(section, "calls_per_minute", yamlfile.Int(1, 100_000), 10),
		AgentBinary:    yamlfile.Value(section, "agent_binary", section.LocalPath, ""),
		Workdir:        yamlfile.Value(section, "workdir", parseRemotePath, "~/.hpcanary"),
		Agent:          yamlfile.Value(section, "agent", parseAgent, ""),
		Groups:         readGroups(section.Section("groups")),
	}
	cluster.Parallel = yamlfile.Value(section, "parallel_environment", ParseBatchName, "")
	if section.Has("parallel_environment") {
		cluster.SlotsPerNode = yamlfile.Value(section, "slots_per_node", yamlfile.Int(1, 4096), 1)
	}
	sweep := section.Section("sweep")
	cluster.SweepWidth = yamlfile.Value(sweep, "nodes_per_job", yamlfile.Int(1, 4096), 128)
	cluster.SweepJobs = yamlfile.Value(sweep, "jobs", yamlfile.Int(1, 64), 8)
	sweep.Finish()
	ifSet(section, "login", func(login *yamlfile.Section) {
		cluster.Login = readLogin(login)
	})
	eachNamed(section.Section("ce"), func(name string, section *yamlfile.Section) {
		cluster.Elements = append(cluster.Elements, cluster.readElement(name, section))
	})
	section.Finish()
	return cluster
}

// remotePath allows few characters, because these paths are the only text from the config that the account's
// shell sees. No single way of quoting the other characters works in sh, csh and fish.
var remotePath = regexp.MustCompile(`^~?/[\pL\d _./+@=:,-]+$`)

func parseRemotePath(text string) (string, error) {
	if strings.Contains(text, "$") {
		const fix = "write it out, and start it with / or ~/"
		return "", fmt.Errorf("%q has a variable, which could be this host's or the cluster's; %s", text, fix)
	}
	cleaned := path.Clean(text)
	hasDotDot := slices.Contains(strings.Split(text, "/"), "..")
	isRootOrHome := cleaned == "/" || cleaned == "~"
	if !remotePath.MatchString(text) || hasDotDot || isRootOrHome {
		const fix = "start it with / or ~/, leave out .., and keep to letters, digits, spaces and _.+@=:,-"
		return "", fmt.Errorf("%q is not a usable path on the cluster; %s", text, fix)
	}
	return cleaned, nil
}

// parseAgent returns "" for the word stage.
func parseAgent(text string) (string, error) {
	if strings.EqualFold(text, "stage") {
		return "", nil
	}
	if !strings.Contains(text, "/") {
		return "", fmt.Errorf("%q is neither stage nor the full path of an installed hpcanary", text)
	}
	return parseRemotePath(text)
}

func readGroups(section *yamlfile.Section) []Group {
	var groups []Group
	groupOf := map[string]string{}
	for _, name := range section.Keys() {
		if _, err := yamlfile.Name(name); err != nil {
			section.Reject(name, err.Error())
		}
		group := Group{Name: name, Nodes: []string{}}
		var shared []string
		hostLists := yamlfile.List(section, name, hostlist.Expand)
		for _, node := range slices.Concat(hostLists...) {
			owner, isTaken := groupOf[node]
			if !isTaken {
				groupOf[node] = name
				group.Nodes = append(group.Nodes, node)
			} else if owner != name {
				shared = append(shared, node)
			}
		}
		if len(shared) > 0 {
			section.Reject(name, "an earlier group already holds "+hostlist.Fold(shared)+"; put each node in one group")
		}
		groups = append(groups, group)
	}
	return groups
}

// ParseBatchName reads a name that belongs to the batch system, such as that of a queue or a reservation.
func ParseBatchName(text string) (string, error) {
	parse := yamlfile.Matching(batchName, "a name that a batch system would use, without spaces")
	return parse(text)
}

var batchName = regexp.MustCompile(`^\w[\w.,@+:-]*$`)
