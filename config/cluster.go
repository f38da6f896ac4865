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
	// Parallel is the parallel environment through which Grid Engine gives a job SlotsPerNode on each of several nodes.
	Parallel     string
	SlotsPerNode int
	// Setup is a shell line that makes the batch system's commands available.
	Setup string
	// Budget is the most calls a minute that queries may make to the controller.
	Budget int
	// Workdir is absolute, or starts with "~/" for the account's home.
	Workdir string
	// Agent is the path of an installed agent, or empty if one is to be staged.
	Agent string
	// AgentBinary, if set, is staged in place of this program.
	AgentBinary string
	Groups      []Group
	Elements    []*Element
	// SweepWidth and SweepJobs bound the nodes of a sweep's job, and its jobs in flight.
	SweepWidth, SweepJobs int
	// Section places the problems that only other packages can find.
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
	cluster := &Cluster{
		Name:         name,
		Section:      section,
		Batch:        strings.ToLower(yamlfile.Value(section, "batch", yamlfile.Text, "")),
		BatchCluster: yamlfile.Value(section, "batch_cluster", yamlfile.Name, ""),
		Setup:        yamlfile.Value(section, "setup", yamlfile.Text, ""),
		Budget:       yamlfile.Value(section, "calls_per_minute", yamlfile.Int(1, 100_000), 10),
		AgentBinary:  yamlfile.Value(section, "agent_binary", section.LocalPath, ""),
		Workdir:      yamlfile.Value(section, "workdir", parseRemotePath, "~/.hpcanary"),
		Agent:        yamlfile.Value(section, "agent", parseAgent, ""),
		Groups:       readGroups(section.Section("groups")),
	}
	cluster.Parallel = yamlfile.Value(section, "parallel_environment", ParseBatchName, "")
	if section.Has("parallel_environment") {
		cluster.SlotsPerNode = yamlfile.Value(section, "slots_per_node", yamlfile.Int(1, 4096), 1)
	}
	sweep := section.Section("sweep")
	cluster.SweepWidth = yamlfile.Value(sweep, "nodes_per_job", yamlfile.Int(1, 4096), 128)
	cluster.SweepJobs = yamlfile.Value(sweep, "jobs", yamlfile.Int(1, 64), 8)
	sweep.Finish()
	if login := section.Section("login"); section.Has("login") {
		cluster.Login = readLogin(login)
	}
	eachNamed(section.Section("ce"), func(name string, section *yamlfile.Section) {
		cluster.Elements = append(cluster.Elements, cluster.readElement(name, section))
	})
	section.Finish()
	return cluster
}

// These paths are the only text from the config that an account's shell sees,
// and no one way of quoting the other characters suits sh, csh and fish.
var remotePath = regexp.MustCompile(`^~?/[\pL\d _./+@=:,-]+$`)

func parseRemotePath(text string) (string, error) {
	if strings.Contains(text, "$") {
		return "", fmt.Errorf("%q has a variable, which could be this host's or the cluster's; write it out, and start it with / or ~/", text)
	}
	if !remotePath.MatchString(text) || slices.Contains(strings.Split(text, "/"), "..") || !strings.Contains(strings.TrimRight(path.Clean(text), "/"), "/") {
		return "", fmt.Errorf("%q is not a usable path on the cluster; start it with / or ~/, leave out .., and keep to letters, digits, spaces and _.+@=:,-", text)
	}
	return path.Clean(text), nil
}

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
	owners := map[string]int{}
	for i, name := range section.Keys() {
		if _, err := yamlfile.Name(name); err != nil {
			section.Reject(name, err.Error())
		}
		group := Group{Name: name, Nodes: []string{}}
		var shared []string
		for _, node := range slices.Concat(yamlfile.List(section, name, hostlist.Expand)...) {
			if owner, taken := owners[node]; !taken {
				owners[node] = i
				group.Nodes = append(group.Nodes, node)
			} else if owner != i {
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

// ParseBatchName reads the name of a queue or a reservation.
func ParseBatchName(text string) (string, error) {
	return yamlfile.Matching(batchName, "a name that a batch system would use, without spaces")(text)
}

var batchName = regexp.MustCompile(`^\w[\w.,@+:-]*$`)
