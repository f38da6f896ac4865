package canary

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// entries returns the journal's jobs on this cluster, oldest first.
func (r *Runner) entries() ([]store.Job, error) {
	all, err := r.store.Jobs()
	var ours []store.Job
	for _, entry := range all {
		if entry.Cluster == r.settings.Name {
			ours = append(ours, entry)
		}
	}
	return ours, err
}

// newEntry fills in what the journal holds of a job on either route.
func (r *Runner) newEntry(order Order, token string) store.Job {
	return store.Job{
		Token:     token,
		Cluster:   r.settings.Name,
		Check:     order.Check,
		Origin:    order.Origin,
		Owner:     r.owner,
		Digest:    r.digest(order),
		Submitted: time.Now(),
	}
}

// addEntry comes before every submit. If it fails, the job must not be submitted, since nobody would ever remove it.
func (r *Runner) addEntry(entry store.Job) error {
	if err := r.store.AddJob(entry); err != nil {
		return fault.Unknown(results.ReasonProber, results.PhaseSubmit, "no job was submitted: "+err.Error())
	}
	return nil
}

func stoppedBeforeSubmit() error {
	return fault.Unknown(results.ReasonUntested, results.PhaseSubmit, "stopped before the job was submitted")
}

// digest changes with anything that makes a waiting job the wrong one for its check.
func (r *Runner) digest(order Order) string {
	hash := sha256.New()
	settings := r.settings
	fmt.Fprintln(hash, settings.Batch, settings.BatchCluster, settings.Workdir)
	if order.Via != "" {
		fmt.Fprintln(hash, r.elementNamed(order.Via).settings.Endpoint())
	} else {
		fmt.Fprintln(hash, r.account())
	}
	_ = json.NewEncoder(hash).Encode(order.Job) // it holds only strings and numbers
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

// account is USER@HOST of the login, or empty if the agent runs on this host.
func (r *Runner) account() string {
	if login := r.settings.Login; login != nil {
		return login.User + "@" + login.Host
	}
	return ""
}

// CouldHaveSent reports whether the job went through this cluster's login, or one of its compute elements.
func (r *Runner) CouldHaveSent(entry store.Job) bool {
	if isDirect(entry) {
		return r.settings.Batch != "" && entry.Identity == r.account()
	}
	return r.Reaches(entry)
}

func ticketOf(entry store.Job) batch.Ticket {
	return batch.Ticket{Name: batch.NamePrefix + entry.Token, ID: entry.ID}
}

func siteOf(entry store.Job) agent.Site {
	return agent.Site{Workdir: entry.Workdir, BatchCluster: entry.BatchCluster}
}

// isDirect reports whether the job was submitted through a login node.
func isDirect(entry store.Job) bool { return entry.Endpoint == "" }

// findJob picks the entry's job, by its name, out of those that were listed.
func findJob(listed []batch.Job, entry store.Job) (batch.Job, bool) {
	name := ticketOf(entry).Name
	for _, job := range listed {
		if job.Name == name {
			return job, true
		}
	}
	return batch.Job{}, false
}

// NodesInJobs holds the nodes that have been picked for our jobs. A second job there would spoil what both measure.
func (r *Runner) NodesInJobs() map[string]bool {
	nodes := map[string]bool{}
	entries, _ := r.entries() // without the journal, no job is submitted
	for _, entry := range entries {
		if !entry.Done {
			maps.Copy(nodes, hostlist.Set(entry.NodeList))
		}
	}
	return nodes
}
