package engine_test

import (
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/results"
)

// This file works out, from the planted faults alone, what the operator should be told and when.

// periodSet is sorted periods that do not overlap, as results.Union gives them.
type periodSet []results.Period

func (s periodSet) or(others ...periodSet) periodSet {
	return results.Union(slices.Concat(append(others, s)...))
}

func (s periodSet) and(other periodSet) (both periodSet) {
	for _, a := range s {
		for _, b := range other {
			both = append(both, a.Within(b))
		}
	}
	return results.Union(both)
}

func (s periodSet) without(other periodSet) periodSet {
	rest := periodSet{}
	from := results.AllTime().From
	for _, period := range other {
		rest = append(rest, results.Period{From: from, To: period.From})
		from = period.To
	}
	return s.and(append(rest, results.Period{From: from, To: results.AllTime().To}))
}

func (s periodSet) widened(before, after time.Duration) (wide periodSet) {
	for _, period := range s {
		wide = append(wide, results.Period{From: period.From.Add(-before), To: period.To.Add(after)})
	}
	return results.Union(wide)
}

// alertIn is the time within which a check must alert on a fault that nothing hides. It is given for the interval
// that init writes, and grows with a longer one.
func (w *week) alertIn(check string, within, atInterval time.Duration) time.Duration {
	return within + (w.plan.Check(check).Schedule.Every-atInterval)*5/4
}

// condition is one thing that an alert may claim.
type condition struct {
	name     string
	cause    faultKind
	severity health.Severity
	target   string
	// holds is when it is true, and hidden when the prober could not know of it or must not alert.
	holds, hidden periodSet
	alertIn       time.Duration
}

// fourNodesLost is when four jobs in a row can fail on four nodes, which the prober takes for a fault of them all.
func (w *week) fourNodesLost() (found periodSet) {
	for _, fault := range w.faults {
		lost := slices.DeleteFunc(slices.Clone(worldComputes), func(node string) bool { return !w.has(mountLost, node, fault.From) })
		if len(lost) >= 4 {
			found = found.or(periodSet{fault.Period})
		}
	}
	return found
}

// all is when every one of the nodes has a fault of those kinds.
func (w *world) all(nodes []string, kinds ...faultKind) periodSet {
	found := periodSet{w.Period}
	for _, node := range nodes {
		found = found.and(w.periods(node, kinds...))
	}
	return found
}

// blind is when nothing answers, whoever is at fault.
func (w *week) blind() periodSet {
	return w.all(worldLogins, loginSilent).and(w.periods("", resolverDead)).or(w.periods("", linkCut))
}

func (w *week) noLogin() periodSet {
	return w.all(worldLogins, loginSilent, loginRefuses).or(w.periods("", resolverDead))
}

func (w *week) conditions() []condition {
	loginAlertIn := w.alertIn("login", 90*time.Second, 30*time.Second)
	blindAlertIn := w.alertIn("login", 2*time.Minute, 30*time.Second)
	controllerAlertIn := w.alertIn("controller", 2*time.Minute, time.Minute)
	resolverAlertIn := w.alertIn("dns", 150*time.Second, time.Minute)
	mountAlertIn := w.alertIn("scratch", 8*time.Minute, 5*time.Minute) // its alert may wait two minutes for the jobs
	const nodeAlertIn = 8 * time.Minute                                // from the first job that meets the fault
	unseen := w.blind().or(w.periods("", stopped, inWindow))
	noNames := unseen.or(w.periods("", resolverDead))
	noLogin := unseen.or(w.noLogin())
	noJobs := noLogin.or(w.periods("", controllerDead, queueFull))
	noScratch := periodSet{w.Period}
	var all []condition
	down := func(name string, cause faultKind, holds, hidden periodSet, alertIn time.Duration) {
		all = append(all, condition{name: name, cause: cause, severity: health.Down, holds: holds, hidden: hidden, alertIn: alertIn})
	}
	degraded := func(name string, cause faultKind, node string, holds, hidden periodSet, alertIn time.Duration) {
		all = append(all, condition{
			name: name, cause: cause, severity: health.Degraded, target: node, holds: holds, hidden: hidden, alertIn: alertIn,
		})
	}
	down("all login nodes", loginRefuses, w.all(worldLogins, loginSilent, loginRefuses), noNames, loginAlertIn)
	down("the controller", controllerDead, w.periods("", controllerDead), noLogin, controllerAlertIn)
	down("the resolver", resolverDead, w.periods("", resolverDead), unseen, resolverAlertIn)
	all = append(all, condition{
		name: "our own link", cause: linkCut, holds: w.blind(), hidden: w.periods("", stopped, inWindow), alertIn: blindAlertIn,
	})
	for _, node := range worldLogins {
		dead := periodSet(w.periods(node, loginSilent, loginRefuses))
		lost := periodSet(w.periods(node, mountLost))
		noScratch = noScratch.and(lost.or(dead))
		degraded("a login node", loginRefuses, node, dead, noLogin, loginAlertIn)
		degraded("scratch on a login node", mountLost, node, lost, noLogin.or(dead), mountAlertIn)
	}
	for _, node := range worldComputes {
		lost := periodSet(w.periods(node, mountLost))
		unmet := periodSet{}
		for _, period := range lost {
			if at := slices.IndexFunc(w.met[node], period.Holds); at >= 0 {
				period.To = w.met[node][at]
			}
			unmet = append(unmet, period)
		}
		degraded("scratch on a compute node", mountLost, node, lost, noJobs.or(unmet), nodeAlertIn)
	}
	noScratch = noScratch.and(w.periods("", mountLost)).or(w.all(worldComputes, mountLost))
	down("scratch everywhere", mountLost, noScratch, noLogin, mountAlertIn)
	return all
}
