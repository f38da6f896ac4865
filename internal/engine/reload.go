package engine

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync/atomic"

	"hpcanary/config"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

// Apply makes the plan the one that runs. Checks that have not changed are not
// touched, and a changed one starts only after its old rounds have ended.
func (d *Daemon) Apply(plan *probes.Plan) error {
	d.applying.Lock()
	defer d.applying.Unlock()
	if d.plan != nil && needsRestart(d.plan.Config, plan.Config) {
		return errors.New("state_dir, listen and vantage cannot change while running; restart hpcanary, or change them back")
	}
	if d.plan == nil || !slices.Equal(d.plan.Config.Controls, plan.Config.Controls) {
		d.connectivity.setControls(plan.Config.Controls)
	}
	d.stopRotations()
	d.uplink.SetPeers(plan.Peers())
	d.hasPeers.Store(len(plan.Config.Vantages()) > 1)
	if d.only == nil { // a stand-in is a trial's, and works alone
		d.peers.Apply(plan)
	}
	d.mu.Lock()
	d.annotators = append(plan.Config.Vantages(), d.vantage)
	d.mu.Unlock()
	d.keepResults.Store(int64(plan.Config.KeepResults))
	oldClusters := d.clusters
	d.plan = plan
	d.clusters = d.clustersFor(plan)

	outdated := d.checks
	d.checks = map[string]*scheduled{}
	for _, check := range plan.Checks {
		old := outdated[check.Name]
		isUnchanged := old != nil && old.live == d.clusters.of(check) && old.Digest == check.Digest
		if isUnchanged {
			d.checks[check.Name] = old
			delete(outdated, check.Name)
		}
	}
	d.retire(outdated, plan.CheckNames())
	d.adoptJobsOfRenamedClusters(d.clusters)
	var failures []error
	for _, check := range plan.Checks {
		if d.checks[check.Name] == nil && d.runs(check.Name) {
			started, err := d.schedule(check)
			d.checks[check.Name] = started
			failures = append(failures, err)
		}
	}
	d.mu.Lock()
	d.running = slices.Collect(maps.Values(d.checks))
	d.mu.Unlock()
	d.cleanUpAfterReload(oldClusters)
	d.startRotations()
	return errors.Join(failures...)
}

func needsRestart(old, next *config.Config) bool {
	return next.StateDir != old.StateDir || next.Listen != old.Listen || next.Vantage != old.Vantage
}

// clustersFor keeps each open cluster whose settings have not changed, and opens the others.
func (d *Daemon) clustersFor(plan *probes.Plan) liveClusters {
	d.mu.Lock()
	defer d.mu.Unlock()
	opened := liveClusters{}
	calls := map[string]*atomic.Int64{}
	for _, settings := range plan.Config.Clusters {
		name := settings.Name
		calls[name] = cmp.Or(d.calls[name], new(atomic.Int64))
		old := d.clusters[name]
		if old != nil && old.connection.Config.Section.Digest() == settings.Section.Digest() {
			opened[name] = old
		} else {
			opened[name] = d.openCluster(plan, settings, calls[name])
		}
	}
	d.calls = calls
	return opened
}

// retire stops the checks that have changed or are gone, and waits for their rounds.
// Names are the new config's checks. What is known of any other is forgotten.
func (d *Daemon) retire(outdated map[string]*scheduled, names []string) {
	for _, check := range outdated {
		check.dropTrigger()
		check.halt(0)
	}
	var gone []string
	for name, check := range outdated {
		check.rounds.Wait()
		check.watcher.save()
		if !slices.Contains(names, name) {
			d.observer.Forget(name)
			gone = append(gone, name)
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.names = names
	for _, name := range gone {
		delete(d.states, name)
		delete(d.adhoc, name)
	}
}

// cleanUpAfterReload cancels the jobs that no check will follow any more, and then closes the clusters
// that have changed or are gone. It does both in the background.
func (d *Daemon) cleanUpAfterReload(oldClusters liveClusters) {
	orphans := d.orphanedJobs()
	isOrphan := func(job store.Job) bool { return orphans[job.Token] }
	isOrphanAtElement := func(job store.Job) bool { return job.Endpoint != "" && orphans[job.Token] }
	reachable := liveClusters{}
	maps.Copy(reachable, oldClusters)
	maps.Copy(reachable, d.clusters)
	d.warnOfJobsOutside(reachable)
	outdated := liveClusters{}
	for name, old := range oldClusters {
		if d.clusters[name] != old {
			outdated[name] = old
		}
	}
	d.background.Go(func() {
		for name, old := range outdated { // only the old settings can reach a compute element that has left the config
			d.removeJobs(liveClusters{name: old}, isOrphanAtElement)
		}
		if len(orphans) > 0 {
			d.removeJobs(reachable, isOrphan)
		}
		outdated.close()
	})
}

// orphanedJobs gives the tokens of the scheduled jobs that no check of the plan can follow.
func (d *Daemon) orphanedJobs() map[string]bool {
	journal, err := d.store.Jobs()
	if err != nil {
		d.log.Warn("jobs of removed checks cannot be looked for", "error", err)
	}
	orphans := map[string]bool{}
	for _, job := range journal {
		if job.Origin == results.Scheduled && !d.canFollow(job) {
			orphans[job.Token] = true
		}
	}
	return orphans
}

func (d *Daemon) canFollow(job store.Job) bool {
	check := d.plan.Check(job.Check)
	if check == nil || !check.InJob || check.Cluster.Name != job.Cluster {
		return false
	}
	return job.Endpoint == "" || d.clusters[job.Cluster].canaries.Reaches(job)
}
