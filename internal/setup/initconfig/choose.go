package initconfig

import (
	"cmp"
	"fmt"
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
	Queues []Queue `json:"queues,omitempty"`
	// Queue is empty for the default one, and Workdir for the usual one.
	Queue   string `json:"queue,omitempty"`
	Account string `json:"account,omitempty"`
	Workdir string `json:"workdir,omitempty"`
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

// rankQueues puts first where users' jobs go by default, then where short ones do, and last the GPUs.
func rankQueues(machine *batch.Machine) (queues []Queue) {
	for _, listed := range machine.Queues {
		if _, err := config.ParseBatchName(listed.Name); err != nil || !listed.Open {
			continue
		}
		queue := Queue{Name: listed.Name, Default: listed.Default}
		for _, set := range machine.NodeSets {
			if set.In(queue.Name) && set.StateIn(set.State, queue.Name).Available() {
				queue.Nodes = queue.Nodes + len(hostlist.Set(set.Names))
				queue.hasPlainNodes = queue.hasPlainNodes || !set.Devices
			}
		}
		if queue.Nodes > 0 || queue.Default { // a routing queue has no nodes of its own
			queues = append(queues, queue)
		}
	}
	rank := func(queue Queue) int {
		return slices.Index([]bool{queue.Default, queue.hasPlainNodes && quickQueue.MatchString(queue.Name), queue.hasPlainNodes, true}, true)
	}
	slices.SortStableFunc(queues, func(a, b Queue) int { return cmp.Or(rank(a)-rank(b), b.Nodes-a.Nodes) })
	return queues
}

var genericLabel = regexp.MustCompile(`^(login|ssh|submit|head|front(end)?|access|ln|hpc)[-_]?\d*$`)

// clusterName takes hawk from login2.hawk.example.org.
func clusterName(host string) string {
	if _, err := netip.ParseAddr(host); err == nil {
		return "cluster"
	}
	for label := range strings.SplitSeq(strings.ToLower(host), ".") {
		if name := tidyName(label); name != "" && !genericLabel.MatchString(name) {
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

// isWritable reports whether a config can name the mount's folder.
func isWritable(mount payload.SharedMount) bool {
	return path.IsAbs(mount.Folder) && !strings.Contains(mount.Folder, "$") && plaintext.Line(mount.Folder, 1024) == mount.Folder
}

var plainFolder = regexp.MustCompile(`^[\w./+-]+$`)

// otherWorkdirs are for a site whose compute nodes lack the home. A folder that all may write is no place for an agent.
func (f Facts) otherWorkdirs() (folders []string) {
	for _, mount := range f.Mounts {
		if !mount.IsHome && !mount.NoExec && isWritable(mount) && mount.Folder != mount.Point && plainFolder.MatchString(mount.Folder) {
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

func (f Facts) inJob(keys fields, every string) fields {
	keys = keys.with("queue", f.Queue)
	if f.Account != "" {
		dialect, _ := batch.Find(f.Batch)
		keys = keys.withList("args", dialect.AccountArgs(f.Account)...)
	}
	return keys.with("every", every).withList("needs", checkLogin)
}

const (
	checkLogin = "login"
	checkBatch = "batch"
)

const aboutNodes = "Degraded when the machine, or a queue, has lost most of its nodes. " +
	"To hear of fewer, add limits: {available: {warn_below: 95%}}"

func kind(name string) fields { return fields{}.with("kind", name) }

// checks takes the name to look up, which is empty if DNS is not to be asked.
func (f Facts) checks(query string) (checks []draftCheck) {
	if query != "" {
		// A resolver that loses one packet asks again only after 5 s.
		checks = append(checks, draftCheck{name: "dns", keys: kind("dns").with("query", query).with("timeout", "20s"), isGuess: true})
	}
	checks = append(checks, draftCheck{name: checkLogin, about: "A fresh login to every address.", keys: kind("ssh").with("every", "30s")})
	if f.Batch != "" {
		checks = append(checks,
			draftCheck{name: checkBatch, about: "A tiny job, which must prove that it ran." + f.otherChoices(), keys: f.inJob(kind("job"), "15m")},
			draftCheck{name: "nodes", about: aboutNodes, keys: kind("nodes").with("every", "5m").withList("needs", checkLogin)})
	}
	dialect, _ := batch.Find(f.Batch)
	if dialect.HasController {
		keys := kind("controller").with("every", "1m").withList("needs", checkLogin)
		checks = append(checks, draftCheck{name: "controller", about: "One cheap call to the batch system.", keys: keys, isGuess: true})
	}
	checks = append(checks, f.storageChecks()...)
	if f.Batch != "" && dialect.Widest(batch.Request{Parallel: f.Parallel}) > 1 && slices.ContainsFunc(f.Queues, func(queue Queue) bool { return queue.Name == f.Queue && queue.Nodes > 1 }) {
		checks = append(checks, draftCheck{name: "fabric", about: f.aboutFabric(), keys: f.inJob(kind("fabric").with("size", "8MiB"), "6h"), isGuess: true})
	}
	return checks
}

func (f Facts) otherChoices() (text string) {
	var queues []string
	for _, queue := range f.Queues {
		queues = append(queues, queue.Name)
	}
	list := func(what, chosen string, all []string) {
		if others := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return name == chosen }); len(others) > 0 {
			text += fmt.Sprintf(" Other %s: %s.", what, plaintext.Cut(strings.Join(others, ", "), 150))
		}
	}
	list("queues", f.Queue, queues)
	list("accounts", f.Account, f.Accounts)
	return text
}

func (f Facts) aboutFabric() string {
	const about = "Two nodes talk over TCP."
	switch {
	case len(f.Ports) == 0:
		return about
	case f.HasMPI:
		return about + " The login node has InfiniBand (" + f.Ports[0] + "); to test RDMA, add transport: mpi"
	}
	return about + " The login node has InfiniBand (" + f.Ports[0] + "); to test RDMA, load an MPI in the cluster's setup and add transport: mpi"
}

// storageChecks tests a few mounts from the login nodes, and the likeliest scratch from a job too.
func (f Facts) storageChecks() (checks []draftCheck) {
	const mostMounts = 4
	taken := []string{"dns", checkLogin, checkBatch, "nodes", "controller", "fabric"}
	unique := func(stem string) string {
		name := stem
		for number := 2; slices.Contains(taken, name); number++ {
			name = fmt.Sprint(stem, "-", number)
		}
		taken = append(taken, name)
		return name
	}
	mounts := slices.DeleteFunc(slices.Clone(f.Mounts), func(mount payload.SharedMount) bool { return !isWritable(mount) })
	wantsJob := f.Batch != ""
	for i, mount := range mounts[:min(len(mounts), mostMounts)] {
		check := draftCheck{name: unique(cmp.Or(tidyName(path.Base(mount.Point)), "storage")), isGuess: true}
		place := kind("storage").with("path", mount.Folder).with("mount", mount.Point)
		check.keys = place.with("every", "5m").withList("needs", checkLogin)
		if i == 0 {
			check.about = "Write, read back and delete a 1 MiB file on each login node."
		}
		checks = append(checks, check)
		if wantsJob && !mount.IsHome {
			checks = append(checks, draftCheck{
				name: unique(check.name + "-job"), about: "The same in a job, on another compute node each time.", keys: f.inJob(place.with("from", "compute"), "1h"), isGuess: true,
			})
			wantsJob = false
		}
	}
	return checks
}
