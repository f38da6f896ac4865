package report

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/health/userjobs"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/ledger"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// jobAccount is what became of one cluster's users' jobs in some time.
type jobAccount struct {
	totals ledger.Totals
	// notable are the runs that the system failed, that a note is about, or that were asked for, in the order of their ends.
	notable []userjobs.Judged
}

// lost returns a copy.
func (a jobAccount) lost() []userjobs.Judged {
	return slices.DeleteFunc(slices.Clone(a.notable), func(job userjobs.Judged) bool { return job.Blame == userjobs.User })
}

// readJobAccounts reads those of the history's period.
func (h *History) readJobAccounts(checks []string) (err error) {
	h.jobAccounts = map[string]jobAccount{}
	for _, cluster := range h.recordedClusters(checks) {
		if h.period.Length() > 0 && err == nil {
			h.jobAccounts[cluster], err = h.readJobs(cluster, ledger.SpanOf(h.period), nil)
		}
	}
	return err
}

// readJobs reads the jobs only of the hours in which the system may have failed one, unless there is an isWanted to ask of each.
func (h *History) readJobs(cluster string, span ledger.Span, isWanted func(ledger.Job) bool) (account jobAccount, _ error) {
	pages := h.Store.Ledger(h.Vantage, cluster)
	around := ledger.Span{From: span.From - userjobs.Before, To: span.To + userjobs.After}
	summaries, summariesErr := pages.Summaries(around)
	notes, notesErr := pages.Notes(h.annotators()...)
	faults := h.checkFaults(cluster, around)
	hasDetail := hoursWithDetail(summaries, faults, notes)

	var detailed []ledger.Summary
	isCut := map[int64]bool{}
	for _, summary := range summaries {
		isWhole := summary.Read() == summary.Read().Within(span)
		isCut[summary.Hour] = !isWhole
		if isWhole {
			account.totals.Add(summary.Totals)
		}
		if !isWhole || isWanted != nil || hasDetail[summary.Hour] {
			detailed = append(detailed, summary)
		}
	}
	// A page's jobs wait for the next page, whose drains may explain them.
	var waiting []ledger.Job
	var lately []userjobs.Fault
	judge := func() {
		evidence := userjobs.NewEvidence(slices.Concat(faults, lately), notes)
		for _, job := range waiting {
			judged := evidence.Judge(job)
			if span.Holds(job.End) && (judged.Blame != userjobs.User || judged.Note != nil || (isWanted != nil && isWanted(job))) {
				account.notable = append(account.notable, judged)
			}
		}
	}
	readErr := pages.Pages(detailed, func(page ledger.Page) {
		if isCut[page.Hour] {
			account.totals.Add(page.TotalsIn(span))
		}
		lately = append(lately, userjobs.FaultsOf(page)...)
		judge()
		lately = slices.DeleteFunc(lately, func(fault userjobs.Fault) bool { return fault.Reach().To < page.Hour })
		waiting = page.Jobs
	})
	judge()
	slices.SortStableFunc(account.notable, byJobEnd)
	return account, errors.Join(summariesErr, notesErr, readErr)
}

// hoursWithDetail marks the hours in which a node has failed a job or a check, or has left service, and those that a note is about.
func hoursWithDetail(summaries []ledger.Summary, faults []userjobs.Fault, notes []userjobs.Note) map[int64]bool {
	marked := map[int64]bool{}
	mark := func(span ledger.Span) {
		for hour := ledger.HourOf(span.From); hour < span.To; hour += ledger.Hour {
			marked[hour] = true
		}
	}
	for _, summary := range summaries {
		marked[summary.Hour] = marked[summary.Hour] || summary.Count(ledger.NodeFail, ledger.BootFail) > 0
		for _, onset := range summary.Onsets {
			mark(userjobs.Fault{From: onset, To: onset}.Reach())
		}
	}
	for _, fault := range faults {
		mark(fault.Reach())
	}
	for _, note := range notes {
		marked[ledger.HourOf(note.End.Unix())] = true
	}
	return marked
}

// checkFaults are the times in which a cluster's compute nodes were failing a check.
func (h *History) checkFaults(cluster string, span ledger.Span) (faults []userjobs.Fault) {
	isAddress := func(target string) bool {
		_, err := netip.ParseAddr(target)
		return err == nil
	}
	for _, check := range h.Checks {
		if rule := h.Rules.Of(check); rule.Cluster != cluster || rule.Tests.Part == results.PartQueues {
			continue
		}
		for _, run := range health.During(h.Record.Runs[check], span.Period()) {
			for _, trouble := range run.Troubles {
				nodes := slices.DeleteFunc(slices.Clone(trouble.Targets), isAddress)
				if trouble.Status == results.Fail && trouble.IsFault() && len(nodes) > 0 {
					says := fmt.Sprintf("failed the check %s (%s)", check, trouble.Reason)
					faults = append(faults, userjobs.Fault{Nodes: nodes, From: run.From.Unix(), To: run.Until.Unix(), Says: says})
				}
			}
		}
	}
	return faults
}

// costSpan is the time in which an incident may have ended a job. A fault begins before a check finds it.
func costSpan(incident health.Incident) ledger.Span {
	lasted := ledger.SpanOf(incident.Period())
	return ledger.Span{From: lasted.From - userjobs.Before, To: lasted.To + userjobs.After}
}

// isHitBy reports whether a run ended in an incident's time, and on its nodes if it is about some.
func (h *History) isHitBy(incident health.Incident, job userjobs.Judged) bool {
	if !costSpan(incident).Holds(job.End) {
		return false
	}
	if incident.Severity == health.Down || h.Rules.Of(incident.Check).Tests.Part == results.PartQueues {
		return true
	}
	if job.Node != "" {
		return slices.Contains(incident.Targets, job.Node)
	}
	isOwn := hostlist.Set(job.Nodes)
	return slices.ContainsFunc(incident.Targets, func(target string) bool { return isOwn[target] })
}

// costOf is nil if nothing of the incident's cluster has been read.
func (h *History) costOf(incident health.Incident, account jobAccount) *health.JobCost {
	if account.totals.Seconds == 0 {
		return nil
	}
	cost := &health.JobCost{}
	var seconds int64
	for _, job := range account.notable {
		if job.Blame != userjobs.User && h.isHitBy(incident, job) {
			cost.Jobs++
			seconds += job.NodeSeconds()
		}
	}
	cost.NodeHours = inHours(seconds)
	return cost
}

// addCost reads the users' jobs of a dossier's time.
func (h *History) addCost(dossier *Dossier) error {
	cluster := h.Rules.Of(dossier.Check).Cluster
	if !slices.Contains(h.recordedClusters(h.Checks), cluster) {
		return nil
	}
	account, err := h.readJobs(cluster, costSpan(dossier.Incident), func(job ledger.Job) bool { return job.State == ledger.Failed })
	dossier.Cost = h.costOf(dossier.Incident, account)
	for _, job := range account.notable {
		if job.Blame == userjobs.User && job.State == ledger.Failed && h.isHitBy(dossier.Incident, job) {
			dossier.OtherJobsFailed++
		}
	}
	return err
}

// JobRuns lists the runs that the system failed in the history's period, or else all the runs of the jobs that are named.
func (h *History) JobRuns(ids []string) ([]JobRun, error) {
	clusters := h.recordedClusters(h.Checks)
	if len(clusters) == 0 {
		return nil, errors.New("no check reads the users' jobs; add one, as in jobs: {kind: accounting}")
	}
	isNamed := func(job ledger.Job) bool {
		return slices.ContainsFunc(ids, func(id string) bool {
			return job.ID == id || strings.HasPrefix(job.ID, id+"_") || strings.HasPrefix(job.ID, id+"+") // a task of an array, or a part
		})
	}
	runs := []JobRun{}
	for _, cluster := range clusters {
		account := h.jobAccounts[cluster]
		if len(ids) > 0 && h.Store != nil {
			var err error
			account, err = h.readJobs(cluster, ledger.SpanOf(h.period), isNamed)
			if err != nil {
				return nil, err
			}
		}
		for _, job := range account.notable {
			if len(ids) == 0 || isNamed(job.Job) {
				runs = append(runs, runOf(cluster, job))
			}
		}
	}
	return runs, nil
}

// AddJobNote stores a note on the one run of that job, in the history's period, which did not complete.
func (h *History) AddJobNote(id string, note userjobs.Note) (userjobs.Note, error) {
	runs, err := h.JobRuns([]string{id})
	if err != nil {
		return note, err
	}
	runs = slices.DeleteFunc(runs, func(run JobRun) bool { return run.State == ledger.Completed && len(runs) > 1 })
	var ends []string
	for _, run := range runs {
		ends = append(ends, run.End.In(h.Rules.Zone()).Format(time.DateTime))
	}
	switch {
	case len(runs) == 0:
		return note, fmt.Errorf("no run of the job %s has ended in that time; check the id, or give an earlier --from", plaintext.Quote(id))
	case runs[0].Job != id && len(runs) > 1:
		return note, fmt.Errorf("the job %s has several tasks; name one, as in %s", id, runs[0].Job)
	case len(runs) > 1:
		return note, fmt.Errorf("runs of the job %s ended at %s; choose one with --from and --to", id, strings.Join(ends, " and "))
	}
	note.Vantage = h.Vantage
	note.Cluster = runs[0].Cluster
	note.Job = runs[0].Job
	note.End = runs[0].End
	note.Written = h.Now.Truncate(time.Millisecond).UTC()
	return note, h.Store.AddOverlay(store.Overlay{JobNotes: []userjobs.Note{note}})
}
