package probes

import (
	"errors"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health/userjobs"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/ledger"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// accuser finds the nodes that users' jobs accuse. Only one round of its check uses it at a time.
type accuser struct {
	check *config.Check
	// lemons are from a month of jobs, and so are sought only once an hour, or when a node has failed.
	lemons   []userjobs.Suspect
	soughtAt int64
	crashes  int64
}

// review gives a warning for each suspect, and a pass for each node that has ceased to be one.
func (a *accuser) review(round Round) (found []results.Result, _ error) {
	now := time.Now().Unix()
	holes, crashes, err := blackHoles(round.Ledger, now)
	if err == nil && (now-a.soughtAt >= ledger.Hour || now < a.soughtAt || crashes > a.crashes) {
		a.lemons, err = lemons(round.Ledger, now)
		a.soughtAt = now
	}
	if err != nil {
		a.soughtAt = 0
		return nil, err
	}
	a.crashes = crashes

	var accused []string
	for _, suspect := range slices.Concat(holes, a.lemons) {
		if now-suspect.Last() < userjobs.Standing && !slices.Contains(accused, suspect.Node) {
			accused = append(accused, suspect.Node)
			warning := fault.Warn(results.ReasonSuspect, suspect.Describe(round.Zone))
			found = append(found, results.Result{Target: suspect.Node, Finding: warning})
		}
	}
	key := "suspects/" + a.check.Name
	before, _ := store.LoadMemo[[]string](round.Memory, key) // without it, their warnings lapse in a few rounds
	for _, node := range before {
		if !slices.Contains(accused, node) {
			found = append(found, results.Result{Target: node, Finding: fault.Pass("users' jobs no longer accuse " + node)})
		}
	}
	if round.Origin == results.Scheduled && !slices.Equal(before, accused) {
		store.SaveMemo(round.Memory, key, accused)
	}
	return found, nil
}

// latestPages are those of the time before now, as far as a bounded number of jobs reaches.
func latestPages(pages store.Ledger, now, seconds int64) ([]ledger.Summary, error) {
	const mostJobs = 500_000
	summaries, err := pages.Summaries(ledger.Span{From: now - seconds, To: now + 1})
	var jobs int64
	for i, summary := range slices.Backward(summaries) {
		if jobs > mostJobs {
			return summaries[i+1:], err
		}
		jobs += summary.Count()
	}
	return summaries, err
}

// blackHoles also counts the runs of the last day that a node's failure has ended.
func blackHoles(pages store.Ledger, now int64) (_ []userjobs.Suspect, crashes int64, _ error) {
	var jobs []ledger.Job
	var departures []userjobs.Fault
	summaries, err := latestPages(pages, now, userjobs.Standing)
	for _, summary := range summaries {
		crashes += summary.Count(ledger.NodeFail, ledger.BootFail)
	}
	readErr := pages.Pages(summaries, func(page ledger.Page) {
		jobs = append(jobs, page.Jobs...)
		departures = append(departures, userjobs.FaultsOf(page)...)
	})
	return userjobs.BlackHoles(jobs, departures), crashes, errors.Join(err, readErr)
}

func lemons(pages store.Ledger, now int64) ([]userjobs.Suspect, error) {
	var found userjobs.Lemons
	var faults []userjobs.Fault
	var crashed []ledger.Job
	summaries, err := latestPages(pages, now, userjobs.LemonWindow)
	notes, notesErr := pages.Notes()
	readErr := pages.Pages(summaries, func(page ledger.Page) {
		faults = append(faults, userjobs.FaultsOf(page)...)
		for _, job := range page.Jobs {
			if job.State.IsSystemFailure() {
				crashed = append(crashed, job)
			} else {
				found.Add(userjobs.Judged{Job: job})
			}
		}
	})
	evidence := userjobs.NewEvidence(faults, notes)
	for _, job := range crashed {
		found.Add(evidence.Judge(job))
	}
	return found.Suspects(), errors.Join(err, notesErr, readErr)
}
