package status

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"hpcanary/canary"
	"hpcanary/config"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/store"
	"hpcanary/internal/trial"
	"hpcanary/results"
)

// Node has the worst of the last results that the checks got on it, and the newest of those that tie. Its Status is empty if none has.
type Node struct {
	Name, Check string
	canary.NodeVisit
}

// Machine is what is known of a cluster's compute nodes, from scheduled jobs and from sweeps.
type Machine struct {
	Cluster string
	// Checks have tested some node.
	Checks []string
	Nodes  []Node
	// Links are by check.
	Links map[string]map[string]canary.LinkVisit
}

// Machines leaves out a cluster of which no node is known. Only, if set, is the one check to go by.
func (v View) Machines(only string) (machines []Machine) {
	for _, cluster := range v.Plan.Config.Clusters {
		if machine := v.machineOf(cluster, only); len(machine.Nodes) > 0 {
			machines = append(machines, machine)
		}
	}
	return machines
}

func (v View) machineOf(cluster *config.Cluster, only string) Machine {
	machine := Machine{Cluster: cluster.Name, Links: map[string]map[string]canary.LinkVisit{}}
	nodes := map[string]Node{}
	groups := map[string]string{}
	listed := map[string]bool{}
	for _, check := range v.Plan.Checks {
		if check.Cluster != cluster || !check.InJob {
			continue
		}
		ledger := canary.LoadCoverage(v.History.Store, check.Name)
		maps.Copy(listed, hostlist.Set(ledger.Nodes))
		if len(ledger.Visits) > 0 {
			machine.Checks = append(machine.Checks, check.Name)
		}
		isShown := only == "" || only == check.Name
		if isShown && len(ledger.Links) > 0 {
			machine.Links[check.Name] = ledger.Links
		}
		for name, visit := range ledger.Visits {
			known := nodes[name]
			listed[name] = true
			groups[name] = cmp.Or(visit.Group, groups[name])
			if isShown && visit.Tested > 0 && (visit.Status.WorseThan(known.Status) || (visit.Status == known.Status && visit.Tested > known.Tested)) {
				nodes[name] = Node{Check: check.Name, NodeVisit: visit}
			}
		}
	}
	for _, group := range cluster.Groups {
		for _, name := range group.Nodes {
			listed[name] = true
			groups[name] = group.Name
		}
	}
	for name := range listed {
		node := nodes[name]
		node.Name, node.Group = name, groups[name]
		machine.Nodes = append(machine.Nodes, node)
	}
	return machine
}

// Canaries are the jobs that have been submitted and have not ended, oldest first.
func (v View) Canaries() ([]store.Job, error) {
	jobs, err := v.History.Store.Jobs()
	return slices.DeleteFunc(jobs, func(job store.Job) bool { return job.Done }), err
}

// WordOn is its check's verdict, if that is about this job.
func (v View) WordOn(job store.Job) (results.Finding, bool) {
	verdict := v.State(job.Check).Verdict
	token, _ := verdict.Notes.Get(results.NoteToken)
	return verdict.Finding, token == job.Token
}

// IsTrialRunning reports whether some process runs one.
func (v View) IsTrialRunning() bool { return v.History.Store.IsTrialRunning() }

// judged is a trial's verdict, which takes too long to find for every request.
type judged struct {
	verdict *trial.Verdict
	err     error
	at      time.Time
	// done is set while it is being judged.
	done chan struct{}
}

// Trial is nil if none is under way. A verdict that takes more than a moment is left for the next call.
func (w *Status) Trial() (*trial.Verdict, error) {
	const fresh, moment = 15 * time.Second, time.Second
	w.mu.Lock()
	if w.trial.done == nil && time.Since(w.trial.at) > fresh {
		w.trial.done = make(chan struct{})
		go w.judgeTrial()
	}
	done := w.trial.done
	w.mu.Unlock()
	if done != nil {
		select {
		case <-done:
		case <-time.After(moment):
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.trial.verdict, w.trial.err
}

func (w *Status) judgeTrial() {
	began := time.Now()
	var verdict *trial.Verdict
	err := w.Survive(func() error {
		trials, err := w.store.Trials()
		if last := len(trials) - 1; err == nil && last >= 0 && trials[last].Ended.IsZero() {
			verdict = new(trial.Verdict)
			*verdict, err = trial.Judge(w.store, trials[last], began)
		}
		return err
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	close(w.trial.done)
	w.trial = judged{verdict: verdict, err: err, at: time.Now().Add(20 * time.Since(began))} // a long trial is judged less often
}
