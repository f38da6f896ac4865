package report

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/ledger"
	"hpcanary/results"
)

// ErrNoTarget begins the error for a name that no record has.
var ErrNoTarget = errors.New("nothing is known of the target")

// targetPast is a record that has its counts and its history, and no times yet.
type targetPast struct {
	TargetRecord
	// seen are the times in which it is known how the target stood, and checks are those that have seen it.
	seen   []results.Period
	checks []string
}

func (p *targetPast) addSeen(period results.Period) {
	last := len(p.seen) - 1
	if last >= 0 && !period.From.Before(p.seen[last].From) && !period.From.After(p.seen[last].To) {
		p.seen[last].To = results.Later(p.seen[last].To, period.To)
	} else {
		p.seen = append(p.seen, period)
	}
}

type targetKey struct{ cluster, name string }

type targetPasts map[targetKey]*targetPast

// of adds the target if it is new. A target stays a server only if nothing says that it is more.
func (t targetPasts) of(cluster, name string, kind TargetKind, checks ...string) *targetPast {
	key := targetKey{cluster: cluster, name: name}
	if t[key] == nil {
		t[key] = &targetPast{TargetRecord: TargetRecord{Target: name, Cluster: cluster, Kind: kind}}
	}
	past := t[key]
	if past.Kind == Server {
		past.Kind = kind
	}
	for _, check := range checks {
		if !slices.Contains(past.checks, check) {
			past.checks = append(past.checks, check)
		}
	}
	return past
}

func (h *History) readTargets() (targetPasts, error) {
	pasts := targetPasts{}
	if h.Store == nil {
		return pasts, nil
	}
	var err error
	for _, cluster := range h.clustersOf(h.Checks) {
		err = errors.Join(err, h.readLedgerTargets(pasts, cluster))
		for _, job := range h.jobAccounts[cluster].lost() {
			if job.Node == "" {
				continue
			}
			past := pasts.of(cluster, job.Node, ComputeNode)
			past.JobsLost++
			past.NodeHoursLost += inHours(job.NodeSeconds())
			event := TargetEvent{Kind: JobEvent, Job: job.ID, Reason: string(job.State), Message: job.Evidence}
			event.Period = results.Period{From: ledger.Time(job.End), To: ledger.Time(job.End)}
			past.History = append(past.History, event)
		}
	}
	for _, check := range h.Checks {
		countsNodes := slices.ContainsFunc(h.Record.Runs[check], func(run health.Run) bool { return run.Nodes.Total > 0 })
		if !countsNodes && h.Rules.Of(check).Tests.Part != results.PartQueues { // its targets would be queues
			err = errors.Join(err, h.readCheckTargets(pasts, check))
		}
	}
	return pasts, err
}

func (h *History) kindOfTargets(check string) TargetKind {
	switch {
	case len(h.accounts[check].Jobs) > 0 || h.Rules.ReadsRecords(check):
		return ComputeNode
	case h.Rules.Of(check).Tests.Part == results.PartLogin:
		return LoginNode
	}
	return Server
}

// readCheckTargets takes the faults from the check's runs, and the passes from its raw results.
// For the time in which those have been pruned, a target that is tested in each round was seen whenever its check was up.
func (h *History) readCheckTargets(pasts targetPasts, check string) error {
	const longestValidity = 24 * time.Hour
	cluster := h.Rules.Of(check).Cluster
	kind := h.kindOfTargets(check)
	own := map[string]*targetPast{}
	pastOf := func(name string, kind TargetKind) *targetPast {
		if own[name] == nil {
			own[name] = pasts.of(cluster, name, kind, check)
		}
		return own[name]
	}
	ranJobs := map[string]bool{}
	ofSet := map[string][]string{}
	firstRaw := h.period.To
	var err error
	if !h.Rules.ReadsRecords(check) {
		reach := results.Period{From: h.period.From.Add(-min(2*h.Rules.Of(check).Interval.Duration(), longestValidity)), To: h.period.To}
		err = h.Store.Scan(check, h.Vantage, reach, func(result results.Result) {
			firstRaw = results.Earlier(firstRaw, result.Start)
			if node, ranJob := result.Notes.Get(results.NoteNode); ranJob {
				ranJobs[node] = true
			}
			if _, isWide := result.Notes.Get(results.NoteNodes); isWide && result.IsVerdict() && result.ValidUntil.After(h.period.From) {
				for _, node := range health.SilentNodes(health.State{Verdict: health.Clean(result)}) {
					pastOf(node, kind).addSeen(results.Period{From: result.Start, To: result.ValidUntil})
				}
			}
			scope := results.ScopeOf(result)
			if scope == results.ScopeNodeSet && ofSet[result.Target] == nil {
				ofSet[result.Target] = health.NodesOfSet(health.Clean(result))
			}
			isOfSeveral := scope == results.ScopeLink || scope == results.ScopeNodeSet
			if result.IsVerdict() || isOfSeveral || !result.ValidUntil.After(h.period.From) {
				return
			}
			past := own[result.Target]
			if past == nil {
				result = health.Clean(result)
				past = pastOf(result.Target, cmp.Or(serverIf(scope == results.ScopeStorageTarget), kind))
				host, isLoginNode := result.Notes.Get(results.NoteHost)
				if isLoginNode && past.Kind == Server && scope != results.ScopeStorageTarget {
					past.Kind = LoginNode
				}
				past.Host = cmp.Or(past.Host, host)
			}
			if result.Status.Up() {
				past.addSeen(results.Period{From: result.Start, To: result.ValidUntil})
			}
		})
	}
	isNode := func(name string) bool {
		known := pasts[targetKey{cluster: cluster, name: name}]
		return ranJobs[name] || (known != nil && known.Kind == ComputeNode)
	}
	h.addFaults(check, knownNodes{isNode: isNode, ofSet: ofSet}, func(name string) *targetPast { return pastOf(name, kind) })
	if kind == ComputeNode {
		return err
	}
	for _, run := range health.During(h.Record.Runs[check], results.Period{From: h.period.From, To: firstRaw}) {
		pruned := results.Period{From: run.From, To: results.Earlier(run.Until, firstRaw.Truncate(24*time.Hour))}
		for _, past := range own {
			if run.Status.Up() && pruned.Length() > 0 {
				past.addSeen(pruned)
			}
		}
	}
	return err
}

func serverIf(isServer bool) TargetKind {
	if isServer {
		return Server
	}
	return ""
}

// readLedgerTargets takes a compute node to have been seen in each hour that lists it, for as long as drains would have been seen.
func (h *History) readLedgerTargets(pasts targetPasts, cluster string) error {
	keepers := slices.DeleteFunc(slices.Clone(h.Checks), func(check string) bool { return !h.Rules.KeepLedger(cluster, []string{check}) })
	if len(keepers) == 0 {
		return nil
	}
	pages := h.Store.Ledger(h.Vantage, cluster)
	span := ledger.SpanOf(h.period)
	summaries, err := pages.Summaries(span)
	watched := map[string][]ledger.Span{} // by host list
	drainedUntil := map[ledger.Drain]int64{}
	readErr := pages.Pages(summaries, func(page ledger.Page) {
		watched[page.Nodes] = append(watched[page.Nodes], page.Read())
		watched[page.Watch.Nodes] = append(watched[page.Watch.Nodes], page.Watch.Spans...)
		for _, drain := range page.AllDrains() {
			until := drain.To
			drain.To = 0
			drainedUntil[drain] = max(drainedUntil[drain], until)
		}
	})
	for list, spans := range watched {
		spans = ledger.Union(spans)
		for node := range hostlist.Set(list) {
			past := pasts.of(cluster, node, ComputeNode, keepers...)
			for _, seen := range spans {
				past.addSeen(seen.Period())
			}
		}
	}
	for drain, until := range drainedUntil {
		drain.To = until
		if drain.To < span.From || drain.From >= span.To {
			continue
		}
		for node := range hostlist.Set(drain.Nodes) {
			past := pasts.of(cluster, node, ComputeNode, keepers...)
			event := TargetEvent{Kind: DrainEvent, Period: drain.Period(), Reason: drain.State, Message: drain.Reason}
			past.History = append(past.History, event)
		}
	}
	return errors.Join(err, readErr)
}
