package initconfig

import (
	"cmp"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
)

// Facts are what was learned of a cluster, and what was chosen from them.
type Facts struct {
	Addresses []string `json:"addresses"`
	agent.Discovery
	Queues    []Queue    `json:"queues,omitempty"`
	GPUQueues []GPUQueue `json:"gpu_queues,omitempty"`
	// Queue is empty for the default one, and Workdir for the usual one.
	Queue   string `json:"queue,omitempty"`
	Account string `json:"account,omitempty"`
	Workdir string `json:"workdir,omitempty"`
	// launcher is the number of the one that the MPI journey uses.
	launcher int
}

// Queue is an open queue, with the nodes in it that are in service.
type Queue struct {
	Name    string `json:"name"`
	Nodes   int    `json:"nodes"`
	Default bool   `json:"default"`
	// hasPlainNodes means that a job there need not take a GPU.
	hasPlainNodes bool
}

var quickQueue = regexp.MustCompile(`(?i)short|debug|test|devel|express`)

// rankQueues lists the usable queues. The default one is first, then those for short jobs, and those of GPUs are last.
func rankQueues(machine *batch.Machine) (queues []Queue) {
	for _, listed := range machine.Queues {
		if _, err := config.ParseBatchName(listed.Name); err != nil || !listed.Open {
			continue
		}
		queue := Queue{Name: listed.Name, Default: listed.Default}
		for _, set := range machine.NodeSets {
			if set.In(queue.Name) && set.StateIn(set.State, queue.Name).Available() {
				queue.Nodes += len(hostlist.Set(set.Names))
				queue.hasPlainNodes = queue.hasPlainNodes || !set.Devices
			}
		}
		if queue.Nodes > 0 || queue.Default { // a routing queue has no nodes of its own
			queues = append(queues, queue)
		}
	}
	slices.SortStableFunc(queues, func(a, b Queue) int { return cmp.Or(a.rank()-b.rank(), b.Nodes-a.Nodes) })
	return queues
}

// rank is lower for a queue that suits a canary better.
func (q Queue) rank() int {
	switch {
	case q.Default:
		return 0
	case q.hasPlainNodes && quickQueue.MatchString(q.Name):
		return 1
	case q.hasPlainNodes:
		return 2
	}
	return 3
}

var genericLabel = regexp.MustCompile(`^(login|ssh|submit|head|front(end)?|access|ln|hpc)[-_]?\d*$`)

// clusterName takes hawk from login2.hawk.example.org.
func clusterName(host string) string {
	if _, err := netip.ParseAddr(host); err == nil {
		return "cluster"
	}
	for label := range strings.SplitSeq(strings.ToLower(host), ".") {
		name := tidyName(label)
		if name != "" && !genericLabel.MatchString(name) {
			return name
		}
	}
	return "cluster"
}

var notInName = regexp.MustCompile(`[^a-z0-9_]+`)

func tidyName(text string) string {
	name := notInName.ReplaceAllString(strings.ToLower(text), "-")
	return strings.Trim(name[:min(len(name), 40)], "-")
}

// isWritable reports whether the mount has a folder that the account may write, and that a config can name.
func isWritable(mount payload.SharedMount) bool {
	return path.IsAbs(mount.Folder) && !strings.Contains(mount.Folder, "$") && plaintext.Line(mount.Folder, 1024) == mount.Folder
}

var plainFolder = regexp.MustCompile(`^[\w./+-]+$`)

// otherWorkdirs are for a site whose compute nodes lack the home. A folder that all may write is no place for an agent.
func (f Facts) otherWorkdirs() (folders []string) {
	for _, mount := range f.Mounts {
		hasOwnFolder := isWritable(mount) && mount.Folder != mount.Point && plainFolder.MatchString(mount.Folder)
		if hasOwnFolder && !mount.IsHome && !mount.NoExec {
			folders = append(folders, mount.Folder+"/.hpcanary")
		}
	}
	return folders
}

func (f Facts) clusterKeys() fields {
	keys := fields{}.with("batch", f.Batch).with("setup", f.Setup).with("workdir", f.Workdir).with("parallel_environment", f.Parallel)
	if f.SlotsPerNode > 1 {
		keys = keys.with("slots_per_node", strconv.Itoa(f.SlotsPerNode))
	}
	return keys
}
