package engine_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/report"
	"hpcanary/results"
)

// spans are a Union.
type spans []results.Period

func (s spans) or(others ...spans) spans { return results.Union(slices.Concat(append(others, s)...)) }

func (s spans) and(other spans) (both spans) {
	for _, a := range s {
		for _, b := range other {
			both = append(both, a.Within(b))
		}
	}
	return results.Union(both)
}

func (s spans) without(other spans) spans {
	rest := spans{}
	from := results.AllTime().From
	for _, period := range other {
		rest = append(rest, results.Period{From: from, To: period.From})
		from = period.To
	}
	return s.and(append(rest, results.Period{From: from, To: results.AllTime().To}))
}

func (s spans) widened(before, after time.Duration) (wide spans) {
	for _, period := range s {
		wide = append(wide, results.Period{From: period.From.Add(-before), To: period.To.Add(after)})
	}
	return results.Union(wide)
}

// toldIn is the time within which a check must tell of a fault that nothing hides.
// The first figure holds at init's interval, which is the second.
func (w *week) toldIn(check string, within, atInterval time.Duration) time.Duration {
	return within + (w.plan.Check(check).Schedule.Every-atInterval)*5/4
}

// condition is one thing that an alert may claim.
type condition struct {
	name     string
	cause    faultKind
	severity health.Severity
	target   string
	// holds is when it is true, and hidden when the prober could not know or must not tell.
	holds, hidden spans
	toldIn        time.Duration
}

// fourNodesLost is when four jobs in a row can fail on four nodes, which the prober takes for a fault of them all.
func (w *week) fourNodesLost() (found spans) {
	for _, fault := range w.faults {
		lost := slices.DeleteFunc(slices.Clone(worldComputes), func(node string) bool { return !w.has(mountLost, node, fault.From) })
		if len(lost) >= 4 {
			found = found.or(spans{fault.Period})
		}
	}
	return found
}

func (w *week) all(nodes []string, kinds ...faultKind) spans {
	found := spans{w.Period}
	for _, node := range nodes {
		found = found.and(w.periods(node, kinds...))
	}
	return found
}

// blind is when nothing answers, whoever is at fault.
func (w *week) blind() spans {
	return w.all(worldLogins, loginSilent).and(w.periods("", resolverDead)).or(w.periods("", linkCut))
}

func (w *week) noLogin() spans {
	return w.all(worldLogins, loginSilent, loginRefuses).or(w.periods("", resolverDead))
}

func (w *week) conditions() []condition {
	loginToldIn := w.toldIn("login", 90*time.Second, 30*time.Second)
	blindToldIn := w.toldIn("login", 2*time.Minute, 30*time.Second)
	controllerToldIn := w.toldIn("controller", 2*time.Minute, time.Minute)
	resolverToldIn := w.toldIn("dns", 150*time.Second, time.Minute)
	mountToldIn := w.toldIn("scratch", 8*time.Minute, 5*time.Minute) // its alert may wait two minutes for the jobs' word
	const nodeToldIn = 8 * time.Minute                               // from the first job that meets the fault
	unseen := w.blind().or(w.periods("", stopped, inWindow))
	noNames := unseen.or(w.periods("", resolverDead))
	noLogin := unseen.or(w.noLogin())
	noJobs := noLogin.or(w.periods("", ctlDead, queueFull))
	noScratch := spans{w.Period}
	all := []condition{
		{"all login nodes", loginRefuses, health.Down, "", w.all(worldLogins, loginSilent, loginRefuses), noNames, loginToldIn},
		{"the controller", ctlDead, health.Down, "", w.periods("", ctlDead), noLogin, controllerToldIn},
		{"the resolver", resolverDead, health.Down, "", w.periods("", resolverDead), unseen, resolverToldIn},
		{"our own link", linkCut, "", "", w.blind(), w.periods("", stopped, inWindow), blindToldIn},
	}
	for _, node := range worldLogins {
		dead := spans(w.periods(node, loginSilent, loginRefuses))
		lost := spans(w.periods(node, mountLost))
		noScratch = noScratch.and(lost.or(dead))
		all = append(all,
			condition{"a login node", loginRefuses, health.Degraded, node, dead, noLogin, loginToldIn},
			condition{"scratch on a login node", mountLost, health.Degraded, node, lost, noLogin.or(dead), mountToldIn})
	}
	for _, node := range worldComputes {
		lost := spans(w.periods(node, mountLost))
		unmet := spans{}
		for _, period := range lost {
			if at := slices.IndexFunc(w.met[node], period.Holds); at >= 0 {
				period.To = w.met[node][at]
			}
			unmet = append(unmet, period)
		}
		all = append(all, condition{"scratch on a compute node", mountLost, health.Degraded, node, lost, noJobs.or(unmet), nodeToldIn})
	}
	noScratch = noScratch.and(w.periods("", mountLost)).or(w.all(worldComputes, mountLost))
	return append(all, condition{"scratch everywhere", mountLost, health.Down, "", noScratch, noLogin, mountToldIn})
}

func (m told) cause() faultKind {
	switch {
	case m.Kind == "blind":
		return linkCut
	case m.Check == "dns" || m.Reason == results.ReasonResolve:
		return resolverDead
	case m.Reason == results.ReasonRefused || m.Reason == results.ReasonTimeout:
		return loginRefuses
	}
	return map[results.Reason]faultKind{results.ReasonController: ctlDead, results.ReasonNotMounted: mountLost}[m.Reason]
}

// claims reports whether the message says that the condition holds.
func (m told) claims(c condition) bool {
	return m.cause() == c.cause && m.Severity == c.severity && (c.target == "" || slices.Contains(m.Targets, c.target))
}

// endOf is the last message of the alert that the one at that place belongs to.
func (w *week) endOf(at int) told {
	for _, message := range w.told[at:] {
		if message.ID == w.told[at].ID && (message.Event == "recovered" || message.Event == "withdrawn") {
			return message
		}
	}
	return told{at: results.AllTime().To}
}

func (w *week) judge(figures *truthFigures) {
	conditions := w.conditions()
	for _, c := range conditions {
		w.expectTold(c, figures)
		w.expectToldOnceAndNoEarlyRecovery(c)
	}
	for at, message := range w.told {
		w.expectGrounds(message, conditions)
		if message.Event == "opened" && w.endOf(at).Event != "recovered" {
			w.complain(message.at, "no recovery followed %v", message)
		}
	}
	w.expectOneAlertForAFaultAlone()
	w.expectDowntime(figures)
	if w.mostWaiting > 3 {
		w.t.Errorf("three checks had %d jobs at once", w.mostWaiting)
	}
	figures.addWeek(len(w.faults), w.told)
}

// expectTold wants an alert to be alive for each stretch in which the condition held, in plain sight, for long enough.
// An outage of the same cause speaks for its nodes.
func (w *week) expectTold(c condition, figures *truthFigures) {
	for _, stretch := range c.holds.without(c.hidden) {
		due := stretch.From.Add(c.toldIn)
		if !stretch.Holds(due) {
			continue
		}
		first := -1
		for at, message := range slices.Backward(w.told) {
			covers := message.claims(c) || (message.cause() == c.cause && message.Severity == health.Down)
			if covers && (message.Event == "opened" || message.Event == "updated") && !message.at.After(due) &&
				w.endOf(at).at.After(stretch.From) {
				first = at
			}
		}
		if first < 0 {
			w.complain(due, "%s %s was not told within %v of %s", c.name, c.target, c.toldIn, clock(stretch.From))
		} else if took := w.told[first].at.Sub(stretch.From); took > 0 && w.isAsInit {
			figures.add("told: "+c.name, took)
		}
	}
}

// episodeOf is the latest stretch of the condition that had begun when the message was sent.
func episodeOf(c condition, message told) (episode results.Period) {
	const slowestProbe = time.Minute // an incident is dated from the start of its first probe
	for _, period := range c.holds {
		isBefore := period.From.Before(message.at) && period.To.After(message.Since.Add(-slowestProbe))
		if isBefore && (episode.To.IsZero() || episode.To.Before(message.Since) || c.severity == health.Degraded) {
			episode = period
		}
	}
	return episode
}

func (w *week) expectToldOnceAndNoEarlyRecovery(c condition) {
	toldBy := map[results.Period]told{}
	for at, message := range w.told {
		episode := episodeOf(c, message)
		if !message.claims(c) || (message.Event != "opened" && message.Event != "updated") || episode.To.IsZero() {
			continue
		}
		if earlier, isTold := toldBy[episode]; isTold && earlier.ID != message.ID {
			w.complain(message.at, "%s %s was told twice: %v and %v", c.name, c.target, earlier, message)
		}
		toldBy[episode] = message
		if end := w.endOf(at); episode.Holds(end.at) {
			w.complain(end.at, "%s %s still held at %v", c.name, c.target, end)
		}
	}
}

func (w *week) expectGrounds(message told, conditions []condition) {
	if message.Event != "opened" && message.Event != "updated" {
		return
	}
	claimed := 0
	for _, c := range conditions {
		if !message.claims(c) {
			continue
		}
		claimed++
		if c.cause == mountLost && c.severity == health.Down {
			c.holds = c.holds.or(w.fourNodesLost())
		}
		if episodeOf(c, message).To.IsZero() {
			w.complain(message.at, "%v was told, and %s %s had no such fault", message, c.name, c.target)
		}
	}
	if claimed == 0 || (message.Severity == health.Degraded && claimed != len(message.Targets)) {
		w.complain(message.at, "%v matches no fault that can be planted", message)
	}
}

// expectOneAlertForAFaultAlone counts across all checks and nodes.
func (w *week) expectOneAlertForAFaultAlone() {
	const apart = 30 * time.Minute
	for i, fault := range w.faults {
		around := results.Period{From: fault.From.Add(-apart), To: fault.To.Add(apart)}
		others := slices.Delete(slices.Clone(w.faults), i, i+1)
		if slices.ContainsFunc(others, func(other planted) bool { return other.Within(around).Length() > 0 }) {
			continue
		}
		opened := slices.DeleteFunc(
			slices.Clone(w.told),
			func(message told) bool { return message.Event != "opened" || !around.Holds(message.at) },
		)
		if len(opened) > 1 {
			w.complain(opened[1].at, "%v gave %d alerts", fault, len(opened))
		}
	}
}

// expectDowntime holds the report's time down against the truth. An edge may be off by one interval, and the time that a probe can take.
func (w *week) expectDowntime(figures *truthFigures) {
	source := report.Source{Store: w.store, Vantage: "v", Rules: w.plan.Config.Rules, Now: w.To}
	for _, check := range w.plan.Checks {
		source.Checks = append(source.Checks, check.Name)
	}
	books, err := source.Open(nil, w.Period)
	w.must(err)
	noLogin := w.noLogin()
	truth := map[string]spans{
		"dns": w.periods("", resolverDead), "login": noLogin,
		"controller": noLogin.or(w.periods("", ctlDead)), "batch": noLogin.or(w.periods("", ctlDead)),
	}
	for _, line := range books.Report(nil).Checks {
		down, isJudged := truth[line.Check]
		if !isJudged {
			continue
		}
		var reported spans
		from := time.UnixMilli(line.Timeline.From)
		for _, span := range line.Timeline.Spans {
			if span.State == health.TimeDown {
				reported = append(reported, results.Period{From: from, To: time.UnixMilli(span.To)})
			}
			from = time.UnixMilli(span.To)
		}
		check := w.plan.Check(line.Check)
		edge := check.Schedule.Every + check.Timeout
		// A failure holds on for up to two intervals while no prober runs, and time in which it is blind is unknown.
		halted := spans(w.periods("", stopped)).widened(edge, edge)
		unseen := halted.or(w.blind().widened(edge, 2*edge), spans(w.periods("", inWindow)).widened(0, edge))
		controller := w.plan.Check("controller")
		lastEdge := min(edge, controller.Schedule.Every+controller.Timeout+5*time.Minute) // a job follows the controller's return, even into a full queue
		for _, wrong := range reported.without(down.widened(edge, lastEdge)).without(halted) {
			w.complain(wrong.From, "%s was reported down for %v without a fault", line.Check, wrong.Length())
		}
		handOver := noLogin.widened(0, edge).without(noLogin.widened(0, -edge)) // from one cause to the next
		for _, missed := range down.widened(-edge, -edge).without(unseen.or(handOver)).without(reported) {
			w.complain(missed.From, "%s was down for %v more than was reported", line.Check, missed.Length())
		}
		if w.isAsInit {
			figures.addEdges(line.Check, down, reported, unseen)
		}
	}
}

func (w *week) complain(at time.Time, format string, args ...any) {
	w.t.Helper()
	if w.t.Failed() { // one fault often breaks several rules
		return
	}
	w.t.Errorf(
		"%s: %s\n%s",
		clock(at),
		fmt.Sprintf(format, args...),
		w.story(results.Period{From: at.Add(-time.Hour), To: at.Add(10 * time.Minute)}),
	)
}

func (w *week) story(period results.Period) string {
	var lines []string
	for _, fault := range w.faults {
		if fault.Within(period).Length() > 0 {
			lines = append(lines, clock(fault.From)+": planted "+fault.String())
		}
	}
	for _, message := range w.told {
		if period.Holds(message.at) {
			lines = append(lines, message.String())
		}
	}
	for _, line := range w.changes {
		if line > clock(period.To.Add(-20*time.Minute)) && line < clock(period.To.Add(-9*time.Minute)) {
			lines = append(lines, plaintext.Cut(line, 150))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}
