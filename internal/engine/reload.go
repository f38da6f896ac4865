package engine

import (
	"errors"
	"maps"
	"slices"
	"sync/atomic"

	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

// Apply makes the plan the one that runs. Checks that have not changed are not
// touched, and a changed one starts only after its old rounds have ended.
func (d *Daemon) Apply(plan *probes.Plan) error {
	d.applying.Lock()
	defer d.applying.Unlock()
	if old := d.plan; old != nil &&
		(plan.Config.StateDir != old.Config.StateDir || plan.Config.Listen != old.Config.Listen || plan.Config.Vantage != old.Config.Vantage) {
		return errors.New("state_dir, listen and vantage cannot change while running; restart hpcanary, or change them back")
	}
	if d.plan == nil || !slices.Equal(d.plan.Config.Controls, plan.Config.Controls) {
		d.lookout.set(plan.Config.Controls)
	}
	d.uplink.SetPeers(plan.Peers())
	d.keepResults.Store(int64(plan.Config.KeepResults))
	oldSites := d.sites
	d.plan, d.sites = plan, d.sitesFor(plan)
	kept := map[string]*scheduled{}
	var names []string
	for _, check := range plan.Checks {
		names = append(names, check.Name)
		if old := d.checks[check.Name]; old != nil && old.site == d.sites.of(check) && old.Digest == check.Digest {
			kept[check.Name] = old
			delete(d.checks, check.Name)
		}
	}
	d.retire(d.checks, names)
	d.checks = kept
	var failures []error
	for _, check := range plan.Checks {
		if kept[check.Name] == nil && d.runs(check.Name) {
			var err error
			kept[check.Name], err = d.schedule(check)
			failures = append(failures, err)
		}
	}
	d.mu.Lock()
	d.running = slices.Collect(maps.Values(kept))
	d.mu.Unlock()
	d.disownJobs(plan, oldSites)
	return errors.Join(failures...)
}

func (d *Daemon) sitesFor(plan *probes.Plan) sites {
	d.mu.Lock()
	defer d.mu.Unlock()
	opened := sites{}
	calls := map[string]*atomic.Int64{}
	for _, cluster := range plan.Config.Clusters {
		calls[cluster.Name] = d.calls[cluster.Name]
		if calls[cluster.Name] == nil {
			calls[cluster.Name] = new(atomic.Int64)
		}
		if old := d.sites[cluster.Name]; old != nil && old.cluster.Config.Section.Digest() == cluster.Section.Digest() {
			opened[cluster.Name] = old
		} else {
			opened[cluster.Name] = d.openSite(plan, cluster, calls[cluster.Name])
		}
	}
	d.calls = calls
	return opened
}

// retire stops the old checks, and forgets those that are not among the names from now on.
func (d *Daemon) retire(old map[string]*scheduled, names []string) {
	for _, check := range old {
		check.dropTrigger()
		check.halt(0)
	}
	for name, check := range old {
		check.rounds.Wait()
		if !slices.Contains(names, name) {
			d.observer.Forget(name)
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.names = names
	for name := range old {
		if !slices.Contains(names, name) {
			delete(d.states, name)
			delete(d.adhoc, name)
		}
	}
}

// disownJobs cancels the waiting jobs of checks that are gone, and then closes the sites that are.
func (d *Daemon) disownJobs(plan *probes.Plan, oldSites sites) {
	journal, err := d.store.Jobs()
	if err != nil {
		d.log.Warn("jobs of removed checks cannot be looked for", "error", err)
	}
	unwanted := map[string]bool{}
	for _, job := range journal {
		if job.Origin == results.Scheduled && !slices.ContainsFunc(plan.Checks, func(check *probes.Check) bool {
			return check.Name == job.Check && check.InJob && check.Cluster.Name == job.Cluster &&
				(job.Endpoint == "" || d.sites[job.Cluster].canaries.Reaches(job))
		}) {
			unwanted[job.Token] = true
		}
	}
	reachable := sites{}
	maps.Copy(reachable, oldSites)
	maps.Copy(reachable, d.sites)
	current := d.sites
	d.background.Go(func() {
		for name, old := range oldSites { // only the old settings can reach an element that has left the config
			if current[name] != old {
				d.cleanUp(sites{name: old}, func(job store.Job) bool { return job.Endpoint != "" && unwanted[job.Token] })
			}
		}
		if len(unwanted) > 0 {
			d.cleanUp(reachable, func(job store.Job) bool { return unwanted[job.Token] })
		}
		for name, site := range oldSites {
			if current[name] != site {
				site.cluster.Close()
			}
		}
	})
}
