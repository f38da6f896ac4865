package agent

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/units"
)

// admit refuses a request that leaves the policy. In one that does not, it puts
// the policy's own values wherever a value is run or names a place.
func (p *Policy) admit(request *Request) error {
	var err error
	switch {
	case request.Discover && !p.Discovery:
		err = errors.New("the policy refuses to describe the cluster; if it is wanted, the site must set discovery")
	case request.Submit != nil:
		err = cmp.Or(p.admitSite(request.Site, true), p.admitJob(request.Submit))
	case request.Measure != nil:
		err = cmp.Or(p.admitSetup(request.Site), p.admitTask(request.Measure, "login_commands", p.LoginCommands))
	case request.Ready, request.Survey != nil, request.Remove != nil, request.Follow != nil:
		err = p.admitSite(request.Site, request.Follow == nil)
	}
	if err != nil {
		return err
	}
	request.Site.Workdir, request.Site.Batch, request.Site.Setup = p.Workdir, p.Batch, p.Setup
	return p.admitRate(request)
}

func refusal(what, value, key string) error {
	return fmt.Errorf("the policy refuses %s %q; if it is wanted, the site must add it under %s", what, value, key)
}

func admitListed(what, value, key string, allowed []string) error {
	if value == "" || slices.Contains(allowed, value) {
		return nil
	}
	return refusal(what, value, key)
}

func admitAmount(what, key string, amount, most float64, dimension units.Dimension) error {
	if amount <= most {
		return nil
	}
	return fmt.Errorf("the policy refuses %s of %s; its %s is %s", what, units.Format(amount, dimension), key, units.Format(most, dimension))
}

func (p *Policy) admitSetup(site Site) error {
	return admitListed("the setup line", site.Setup, "setup", []string{p.Setup})
}

func (p *Policy) admitSite(site Site, usesBatch bool) error {
	err := admitListed("the workdir", site.Workdir, "workdir", []string{p.Workdir})
	if !usesBatch {
		return err
	}
	return cmp.Or(err, p.admitSetup(site), admitListed("the batch system", site.Batch, "batch", []string{p.Batch}),
		admitListed("the cluster", site.BatchCluster, "batch_clusters", p.BatchClusters))
}

func (p *Policy) admitJob(job *Job) error {
	if job.Queue == "" && !p.DefaultQueue {
		return errors.New("the policy refuses a job without a queue; name one, or the site must set default_queue")
	}
	if len(job.Args) > 0 && !slices.ContainsFunc(p.Args, func(allowed []string) bool { return slices.Equal(allowed, job.Args) }) {
		return refusal("the arguments", strings.Join(job.Args, " "), "submit")
	}
	err := cmp.Or(admitListed("the queue", job.Queue, "queues", p.Queues),
		admitListed("the reservation", job.Reservation, "reservations", p.Reservations),
		admitListed("the parallel environment", job.Parallel, "parallel_environment", []string{p.Parallel}),
		admitAmount("slots on a node", "slots_per_node", float64(job.SlotsPerNode), float64(p.SlotsPerNode), units.Count),
		admitAmount("a width", "max_nodes", float64(job.Nodes), float64(p.MaxNodes), units.Count),
		admitAmount("a walltime", "max_time", job.Walltime.Seconds(), p.MaxTime.Seconds(), units.Seconds))
	for i := range job.Tasks {
		err = cmp.Or(err, p.admitTask(&job.Tasks[i], "job_commands", p.JobCommands))
	}
	return err
}

// LookupEntry is how a policy lists a DNS query.
func LookupEntry(query payload.Lookup) string {
	if query.Server.IsValid() {
		return query.Name + " at " + query.Server.String()
	}
	return query.Name
}

func (p *Policy) admitTask(task *Task, commandsKey string, commands []string) error {
	if err := admitAmount("a timeout", "max_time", task.Limit.Seconds(), p.MaxTime.Seconds(), units.Seconds); err != nil {
		return err
	}
	switch {
	case task.Command != nil && !slices.Contains(commands, task.Command.Line):
		return refusal("the command", task.Command.Line, commandsKey)
	case task.Lookup != nil && !slices.Contains(p.Lookups, LookupEntry(*task.Lookup)):
		return refusal("the lookup", LookupEntry(*task.Lookup), "lookups")
	case task.usesMPI() && !slices.Contains(p.MPICompilers, task.Fabric.Compiler):
		return refusal("the compiler", task.Fabric.Compiler, "mpi_compilers")
	case task.usesMPI() && !slices.Contains(p.MPILaunchers, task.Fabric.Launcher):
		return refusal("the launcher", task.Fabric.Launcher, "mpi_launchers")
	case task.Fabric != nil:
		return p.admitFabric(task.Fabric)
	case task.Soak != nil:
		return p.admitSoak(task.Soak)
	case task.Storage != nil:
		return p.admitStorage(task.Storage)
	}
	return nil
}

func (p *Policy) admitFabric(fabric *payload.Fabric) error {
	return admitAmount("a fabric test", "max_fabric_size", float64(max(fabric.Bytes, 1)), float64(p.MaxFabricSize), units.Bytes)
}

func (p *Policy) admitSoak(soak *payload.Soak) error {
	err := cmp.Or(admitAmount("a soak", "max_time", soak.For.Seconds(), p.MaxTime.Seconds(), units.Seconds),
		admitAmount("a load on memory", "max_soak_memory", float64(soak.Memory), float64(p.MaxSoakMemory), units.Bytes))
	if soak.CPUs != 0 && !p.SoakCPUs {
		err = errors.New("the policy refuses a load on the CPUs; if it is wanted, the site must set soak_cpus")
	}
	if soak.Exchange != nil {
		err = cmp.Or(err, p.admitFabric(soak.Exchange))
	}
	for i := range soak.Mounts {
		err = cmp.Or(err, p.admitStorage(&soak.Mounts[i]))
	}
	return err
}

func (p *Policy) admitStorage(storage *payload.Storage) error {
	if !slices.ContainsFunc(p.Paths, func(root string) bool { return payload.Within(storage.Path, root) }) {
		return refusal("the path", storage.Path, "paths")
	}
	storage.Roots = p.Paths // links are followed where the test runs, by a process that may hang
	return cmp.Or(admitListed("the mount", storage.Mount, "mounts", p.Mounts),
		admitAmount("a file", "max_file_size", float64(storage.Bytes), float64(p.MaxFileSize), units.Bytes))
}

// admitRate never holds up the removal of a job that exists.
func (p *Policy) admitRate(request *Request) error {
	if request.Remove != nil && slices.ContainsFunc(request.Remove.Tokens, func(token string) bool {
		_, err := os.Lstat(filepath.Join(p.Workdir, batch.NamePrefix+token))
		return err == nil
	}) {
		return nil
	}
	// Each host counts requests by itself, so that a hung workdir does not stop logins from being checked.
	if err := (rate{"requests_per_minute", p.RequestsPerMinute, time.Minute}).spend(privateTempDir(p.Workdir), 1); err != nil {
		return err
	}
	dialect, _ := batch.Find(p.Batch)
	calls := rate{"calls_per_minute", p.CallsPerMinute, time.Minute}
	switch {
	case request.Rehearse:
	case request.Discover:
		return calls.spend(p.Workdir, batch.MostEntitlementCalls)
	case request.Submit != nil:
		entries, _ := os.ReadDir(p.Workdir) // before the first job there is none
		jobs := slices.DeleteFunc(entries, func(entry os.DirEntry) bool {
			return !entry.IsDir() || !strings.HasPrefix(entry.Name(), batch.NamePrefix)
		})
		if len(jobs) >= p.MaxJobs {
			return fmt.Errorf("the policy refuses another job beside the %d in the workdir (max_jobs); run hpcanary cleanup", len(jobs))
		}
		return rate{"jobs_per_hour", p.JobsPerHour, time.Hour}.spend(p.Workdir, 1)
	case request.Survey != nil:
		return calls.spend(p.Workdir, request.Survey.Cost(dialect.Costs))
	case request.Remove != nil && request.Remove.Cancel:
		return calls.spend(p.Workdir, dialect.Costs.Jobs)
	}
	return nil
}
