package initconfig

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/plaintext"
)

// inJob adds the keys that every check in a job gets.
func (f Facts) inJob(keys fields, every string) fields {
	keys = keys.with("queue", f.Queue)
	if f.Account != "" {
		dialect, _ := batch.Find(f.Batch)
		keys = keys.withList("args", dialect.AccountArgs(f.Account)...)
	}
	return keys.with("every", every).withList("needs", checkLogin)
}

// These are the names of the checks, apart from those that are named after a mount.
const (
	checkDNS        = "dns"
	checkLogin      = "login"
	checkBatch      = "batch"
	checkNodes      = "nodes"
	checkController = "controller"
	checkUserJobs   = "user-jobs"
	checkGPU        = "gpu"
	checkFabric     = "fabric"
)

const aboutNodes = "Degraded when the machine, or a queue, has lost most of its nodes. " +
	"To hear of fewer, add limits: {available: {warn_below: 95%}}"

func kind(name string) fields { return fields{}.with("kind", name) }

// checks drafts every check. query is the name to look up, which is empty if DNS is not to be asked.
func (f Facts) checks(query string) (checks []draftCheck) {
	if query != "" {
		// A resolver that loses one packet asks again only after 5 s.
		keys := kind("dns").with("query", query).with("timeout", "20s")
		checks = append(checks, draftCheck{name: checkDNS, keys: keys, isGuess: true})
	}
	checks = append(checks, draftCheck{
		name:  checkLogin,
		about: "A fresh login to every address.",
		keys:  kind("ssh").with("every", "30s"),
	})
	checks = append(checks, f.batchChecks()...)
	checks = append(checks, f.storageChecks()...)
	if f.canRunOnTwoNodes() {
		keys := f.inJob(kind("fabric").with("size", "8MiB"), "6h")
		checks = append(checks, draftCheck{name: checkFabric, about: f.aboutFabric(), keys: keys, isGuess: true})
	}
	return slices.Concat(checks, f.gpuChecks(), f.journeys())
}

func (f Facts) batchChecks() []draftCheck {
	if f.Batch == "" {
		return nil
	}
	checks := []draftCheck{
		{name: checkBatch, about: "A tiny job, which must prove that it ran." + f.otherChoices(), keys: f.inJob(kind("job"), "15m")},
		{name: checkNodes, about: aboutNodes, keys: kind("nodes").with("every", "5m").withList("needs", checkLogin)},
	}
	dialect, _ := batch.Find(f.Batch)
	if dialect.HasController {
		keys := kind("controller").with("every", "1m").withList("needs", checkLogin)
		checks = append(checks, draftCheck{name: checkController, about: "One cheap call to the batch system.", keys: keys, isGuess: true})
	}
	if dialect.Records != nil && len(f.Accounts) > 0 { // a site that has accounts keeps records
		const about = "Reads the record of all users' jobs, without their names or paths, to count those that the system failed."
		keys := kind("accounting").with("every", "5m").withList("needs", checkLogin)
		checks = append(checks, draftCheck{name: checkUserJobs, about: about, keys: keys, isGuess: true})
	}
	return checks
}

func (f Facts) canRunOnTwoNodes() bool {
	dialect, _ := batch.Find(f.Batch)
	queueHasTwo := slices.ContainsFunc(f.Queues, func(queue Queue) bool { return queue.Name == f.Queue && queue.Nodes > 1 })
	return f.Batch != "" && queueHasTwo && dialect.Widest(batch.Request{Parallel: f.Parallel}) > 1
}

func (f Facts) otherChoices() (text string) {
	var queues []string
	for _, queue := range f.Queues {
		queues = append(queues, queue.Name)
	}
	list := func(what, chosen string, all []string) {
		others := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return name == chosen })
		if len(others) > 0 {
			text += fmt.Sprintf(" Other %s: %s.", what, plaintext.Cut(strings.Join(others, ", "), 150))
		}
	}
	list("queues", f.Queue, queues)
	list("accounts", f.Account, f.Accounts)
	return text
}

func (f Facts) aboutFabric() string {
	const about = "Two nodes talk over TCP."
	if len(f.Ports) == 0 {
		return about
	}
	how := "add transport: mpi"
	if !f.HasMPI {
		how = "load an MPI in the cluster's setup and " + how
	}
	return about + " The login node has InfiniBand (" + f.Ports[0] + "); to test RDMA, " + how
}

// storageChecks tests a few mounts from the login nodes, and the likeliest scratch from a job too.
func (f Facts) storageChecks() (checks []draftCheck) {
	const mostMounts = 4
	taken := []string{checkDNS, checkLogin, checkBatch, checkNodes, checkController, checkUserJobs, checkFabric}
	for _, check := range slices.Concat(f.gpuChecks(), f.journeys()) {
		taken = append(taken, check.name)
	}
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
		stem := cmp.Or(tidyName(path.Base(mount.Point)), "storage")
		check := draftCheck{name: unique(stem), isGuess: true}
		place := kind("storage").with("path", mount.Folder).with("mount", mount.Point)
		check.keys = place.with("every", "5m").withList("needs", checkLogin)
		if i == 0 {
			check.about = "Write, read back and delete a 1 MiB file on each login node."
		}
		checks = append(checks, check)
		if wantsJob && !mount.IsHome {
			checks = append(checks, draftCheck{
				name:    unique(check.name + "-job"),
				about:   "The same in a job, on another compute node each time.",
				keys:    f.inJob(place.with("from", "compute"), "1h"),
				isGuess: true,
			})
			wantsJob = false
		}
	}
	return checks
}
