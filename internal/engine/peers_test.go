package engine_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"hpcanary/internal/report"
	"hpcanary/results"
)

// groupFigures are summed over all seeds.
type groupFigures struct{ outages, owed, inReach, twice, jobs, hours atomic.Int64 }

// HPCANARY_GROUPS picks one seed, as 17, or several, as 100+50.
func TestSeveralProbersTellEachOutageOnce(t *testing.T) {
	first, count := uint64(0), uint64(2)
	if os.Getenv("HPCANARY_SLOW") != "" {
		count = 24
	}
	if chosen := os.Getenv("HPCANARY_GROUPS"); chosen != "" {
		count = 1
		_, _ = fmt.Sscanf(chosen, "%d+%d", &first, &count) // the count may be left out
	}
	var figures groupFigures
	t.Cleanup(func() {
		t.Logf("%d outages; %d could be seen; %d with the probers in reach; %d told twice while they were not; %d jobs in %d hours",
			figures.outages.Load(), figures.owed.Load(), figures.inReach.Load(), figures.twice.Load(),
			figures.jobs.Load(), figures.hours.Load())
	})
	for seed := first; seed < first+count; seed++ {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			url, hooks := serveHooks(t)
			synctest.Test(t, func(t *testing.T) { simulateGroup(t, seed, url, hooks, &figures) })
		})
	}
}

// simulateGroup has three probers for an odd seed, and skewed clocks for half of the seeds.
func simulateGroup(t *testing.T, seed uint64, hookURL string, hooks map[string]*hook, figures *groupFigures) {
	const hours = 10
	time.Sleep(24*time.Hour + time.Duration(seed)*7919*time.Millisecond)
	random := rand.New(rand.NewPCG(seed, 22))
	names := []string{"a", "b", "c"}[:2+seed%2]
	g := &group{t: t, world: plantInGroup(random, names, hours*time.Hour)}
	hasSkew := seed%4 == 1 || seed%4 == 2
	for _, name := range names {
		p := g.addProber(name, names, hookURL, hooks[name])
		defer p.store.Close()
		if hasSkew {
			p.skew = time.Duration(random.IntN(600_000)-300_000) * time.Millisecond
		}
	}
	var all sync.WaitGroup
	for _, p := range g.probers {
		all.Go(p.live)
	}
	all.Wait()

	g.expectEachOutageTold(figures)
	g.expectNoFalseAlarm()
	g.expectEachAlertEnded()
	if !hasSkew {
		g.expectTheSameFigures()
	}
	for _, p := range g.probers {
		figures.jobs.Add(int64(p.cluster.submitted))
	}
	figures.hours.Add(hours)
	if t.Failed() {
		for _, fault := range g.faults {
			t.Log(fault)
		}
		for _, message := range g.alerts {
			t.Log(message)
		}
	}
}

func (g *group) outages() []planted {
	isOfProber := func(fault planted) bool {
		return !slices.Contains([]faultKind{loginRefuses, loginSilent, controllerDead}, fault.kind)
	}
	return slices.DeleteFunc(slices.Clone(g.faults), isOfProber)
}

// sees is when a prober is alive, and its path to the cluster is sound.
func (g *group) sees(p *prober) periodSet {
	return periodSet{g.Period}.without(g.periods(p.name, stopped, linkCut))
}

// areInReach means that no link between probers is cut in the period, and that one of them lives through it.
func (g *group) areInReach(period results.Period) bool {
	livesThrough := func(p *prober) bool { return len(periodSet{period}.and(g.periods(p.name, stopped))) == 0 }
	return len(periodSet{period}.and(g.periods("", peersCut))) == 0 && slices.ContainsFunc(g.probers, livesThrough)
}

func (g *group) expectEachOutageTold(figures *groupFigures) {
	const noticedWithin = 5 * time.Minute
	for _, outage := range g.outages() {
		around := periodSet{outage.Period}.widened(2*time.Minute, 15*time.Minute)[0]
		var told []groupAlert
		isBlind := false
		for _, message := range g.alerts {
			moments := []time.Time{message.Since, message.Since.Add(time.Minute), message.at}
			isOfIt := message.Event == "opened" && slices.ContainsFunc(moments, outage.Holds)
			if isOfIt && message.Kind == "incident" {
				told = append(told, message)
			}
			isBlind = isBlind || (isOfIt && message.Kind == "blind")
		}
		couldBeSeen := slices.ContainsFunc(g.probers, func(p *prober) bool {
			isLong := func(seen results.Period) bool { return seen.Length() >= noticedWithin }
			return slices.ContainsFunc(g.sees(p).and(periodSet{outage.Period}), isLong)
		})
		figures.outages.Add(1)
		if couldBeSeen {
			figures.owed.Add(1)
		}
		if couldBeSeen && len(told) == 0 {
			g.t.Errorf("%v was not told; the probers said that they were blind: %v", outage, isBlind)
		}
		switch {
		case g.areInReach(around):
			figures.inReach.Add(1)
			if len(told) > 1 {
				g.t.Errorf("%v was told more than once: %v", outage, told)
			}
		case len(told) > 1:
			figures.twice.Add(1)
		}
	}
}

// expectNoFalseAlarm wants a planted fault behind each alert.
func (g *group) expectNoFalseAlarm() {
	var outages periodSet
	for _, outage := range g.outages() {
		outages = outages.or(periodSet{outage.Period})
	}
	for _, message := range g.alerts {
		causes := map[string]periodSet{
			"incident": outages,
			"blind":    g.periods("", linkCut, stopped),
			"path":     g.periods(message.Prober, linkCut),
			"peer":     periodSet(g.periods(message.Prober, stopped)).or(g.periods("", peersCut)),
		}[message.Kind]
		lasted := results.Period{From: message.Since, To: message.at.Add(time.Millisecond)}
		if message.Event == "opened" && len(causes.widened(0, time.Minute).and(periodSet{lasted})) == 0 {
			g.t.Errorf("nothing was planted that would explain %v", message)
		}
	}
}

func (g *group) expectEachAlertEnded() {
	for i, message := range g.alerts {
		if message.Event != "opened" {
			continue
		}
		isNoEnd := func(other groupAlert) bool { return other.ID != message.ID || other.Until.IsZero() }
		ends := slices.DeleteFunc(slices.Clone(g.alerts[i:]), isNoEnd)
		for _, outage := range g.outages() {
			if len(ends) > 0 && message.Kind == "incident" && outage.Holds(message.at) && outage.Holds(ends[0].at) {
				g.t.Errorf("%v was ended while the fault lasted: %v", message, ends[0])
			}
		}
		isNoRepeat := func(other groupAlert) bool {
			isAlike := other.Event == "opened" && other.Kind == message.Kind && other.Prober == message.Prober
			return !isAlike || other.at.Sub(message.at) > 10*time.Minute
		}
		if again := slices.DeleteFunc(slices.Clone(g.alerts[i:]), isNoRepeat); len(again) > 2*len(g.probers) {
			g.t.Errorf("it is told again and again: %v", again)
		}
		switch {
		case len(ends) == 0:
			g.t.Errorf("no end was sent of %v", message)
		case len(ends) > 1 && g.areInReach(results.Period{From: message.Since, To: ends[1].at}):
			g.t.Errorf("the end was sent twice: %v", ends)
		}
	}
}

func (g *group) expectTheSameFigures() {
	period := results.Period{From: g.From, To: g.To.Add(-10 * time.Minute)}
	var first []byte
	for _, p := range g.probers {
		settings := p.plan.Config
		source := report.Source{Store: p.store, Vantage: p.name, Joined: settings.Vantages(), Rules: settings.Rules, Now: g.To}
		source.Checks = p.plan.CheckNames()
		history, err := source.Open(nil, period)
		g.must(err)
		figures := history.Report(nil)
		text, err := json.Marshal(figures)
		g.must(err)
		if first == nil {
			first = text
			g.expectOnlyRealDowntime(figures)
		}
		if string(text) != string(first) {
			g.t.Errorf("the report of %s is not that of a:\n%s\n%s", p.name, text, first)
		}
	}
}

func (g *group) expectOnlyRealDowntime(figures report.Report) {
	down := g.all(worldLogins, loginRefuses, loginSilent)
	var planted, unseen time.Duration
	var seen periodSet
	for _, p := range g.probers {
		seen = seen.or(g.sees(p))
	}
	for _, period := range down {
		planted += period.Length()
	}
	for _, period := range (periodSet{g.Period}).without(seen) {
		unseen += period.Length() + 3*time.Minute
	}
	for _, line := range figures.Checks {
		measured := time.Duration(line.Down) * time.Millisecond
		if line.Check == "login" && (measured-planted).Abs() > unseen+time.Duration(len(down))*2*time.Minute {
			g.t.Errorf("the report has logins down for %v, and they were for %v", measured, planted)
		}
	}
}
