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

// announces is true of a message that opens an alert or changes it.
func (m sentAlert) announces() bool { return m.Event == "opened" || m.Event == "updated" }

// cause is the kind of fault that the message speaks of.
func (m sentAlert) cause() faultKind {
	switch {
	case m.Kind == "blind":
		return linkCut
	case m.Check == "dns" || m.Reason == results.ReasonResolve:
		return resolverDead
	case m.Reason == results.ReasonRefused || m.Reason == results.ReasonTimeout:
		return loginRefuses
	case m.Reason == results.ReasonController:
		return controllerDead
	case m.Reason == results.ReasonNotMounted:
		return mountLost
	}
	return ""
}

// claims reports whether the message says that the condition holds.
func (m sentAlert) claims(c condition) bool {
	return m.cause() == c.cause && m.Severity == c.severity && (c.target == "" || slices.Contains(m.Targets, c.target))
}

// endOf is the last message of the alert that the one at that place belongs to.
func (w *week) endOf(at int) sentAlert {
	for _, message := range w.alerts[at:] {
		if message.ID == w.alerts[at].ID && (message.Event == "recovered" || message.Event == "withdrawn") {
			return message
		}
	}
	return sentAlert{at: results.AllTime().To}
}

func (w *week) judge(figures *weekFigures) {
	conditions := w.conditions()
	for _, c := range conditions {
		w.expectAlerts(c, figures)
		w.expectOneAlertAndNoEarlyRecovery(c)
	}
	for at, message := range w.alerts {
		w.expectRealFault(message, conditions)
		if message.Event == "opened" && w.endOf(at).Event != "recovered" {
			w.failAt(message.at, "no recovery followed %v", message)
		}
	}
	w.expectOneAlertForAFaultAlone()
	w.expectDowntime(figures)
	if w.mostWaiting > 3+1 {
		w.t.Errorf("three checks and the rotation had %d jobs at once", w.mostWaiting)
	}
	figures.addWeek(len(w.faults), w.alerts)
}

// expectAlerts wants an alert to be open for each stretch in which the condition held, and was not hidden, for long enough.
// An alert on an outage of the same cause also covers each of its nodes.
func (w *week) expectAlerts(c condition, figures *weekFigures) {
	for _, stretch := range c.holds.without(c.hidden) {
		due := stretch.From.Add(c.alertIn)
		if !stretch.Holds(due) {
			continue
		}
		first := -1
		for at, message := range slices.Backward(w.alerts) {
			covers := message.claims(c) || (message.cause() == c.cause && message.Severity == health.Down)
			isInTime := covers && message.announces() && !message.at.After(due)
			if isInTime && w.endOf(at).at.After(stretch.From) {
				first = at
			}
		}
		if first < 0 {
			w.failAt(due, "%s %s was not told within %v of %s", c.name, c.target, c.alertIn, dayAndTime(stretch.From))
		} else if took := w.alerts[first].at.Sub(stretch.From); took > 0 && w.hasInitIntervals {
			figures.add("told: "+c.name, took)
		}
	}
}

// episodeOf is the latest stretch of the condition that had begun when the message was sent.
func episodeOf(c condition, message sentAlert) (episode results.Period) {
	const slowestProbe = time.Minute // an incident is dated from the start of its first probe
	for _, period := range c.holds {
		isBefore := period.From.Before(message.at) && period.To.After(message.Since.Add(-slowestProbe))
		if isBefore && (episode.To.IsZero() || episode.To.Before(message.Since) || c.severity == health.Degraded) {
			episode = period
		}
	}
	return episode
}

// isUpdateWithNews reports whether a message is an update that has a target which no open alert has named.
func (w *week) isUpdateWithNews(at int) bool {
	update := w.alerts[at]
	var named []string
	for i, earlier := range w.alerts[:at] {
		if earlier.announces() && w.endOf(i).at.After(update.at) {
			named = append(named, earlier.Targets...)
		}
	}
	isNews := func(target string) bool { return !slices.Contains(named, target) }
	return update.Event == "updated" && slices.ContainsFunc(update.Targets, isNews)
}

func (w *week) expectOneAlertAndNoEarlyRecovery(c condition) {
	alertOf := map[results.Period]sentAlert{}
	for at, message := range w.alerts {
		episode := episodeOf(c, message)
		if !message.claims(c) || !message.announces() || episode.To.IsZero() {
			continue
		}
		if earlier, hasAlert := alertOf[episode]; hasAlert && earlier.ID != message.ID {
			if w.isUpdateWithNews(at) { // it lists the whole incident, which may have taken in one that has its own alert
				continue
			}
			w.failAt(message.at, "%s %s was told twice: %v and %v", c.name, c.target, earlier, message)
		}
		alertOf[episode] = message
		if end := w.endOf(at); episode.Holds(end.at) {
			w.failAt(end.at, "%s %s still held at %v", c.name, c.target, end)
		}
	}
}

func (w *week) expectRealFault(message sentAlert, conditions []condition) {
	if !message.announces() {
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
			w.failAt(message.at, "%v was told, and %s %s had no such fault", message, c.name, c.target)
		}
	}
	if claimed == 0 || (message.Severity == health.Degraded && claimed != len(message.Targets)) {
		w.failAt(message.at, "%v matches no fault that can be planted", message)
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
		opened := slices.DeleteFunc(slices.Clone(w.alerts), func(message sentAlert) bool {
			return message.Event != "opened" || !around.Holds(message.at) || message.at.Before(fault.From)
		})
		if len(opened) > 1 {
			w.failAt(opened[1].at, "%v gave %d alerts", fault, len(opened))
		}
	}
}

// expectDowntime holds the report's time down against the truth.
// An edge may be off by one interval, and the time that a probe can take.
func (w *week) expectDowntime(figures *weekFigures) {
	source := report.Source{Store: w.store, Vantage: "v", Rules: w.plan.Config.Rules, Now: w.To}
	for _, check := range w.plan.Checks {
		source.Checks = append(source.Checks, check.Name)
	}
	history, err := source.Open(nil, w.Period)
	w.must(err)
	noLogin := w.noLogin()
	noController := noLogin.or(w.periods("", controllerDead))
	truth := map[string]periodSet{"dns": w.periods("", resolverDead), "login": noLogin, "controller": noController, "batch": noController}
	for _, line := range history.Report(nil).Checks {
		down, isJudged := truth[line.Check]
		if !isJudged {
			continue
		}
		var reported periodSet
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
		halted := periodSet(w.periods("", stopped)).widened(edge, edge)
		unseen := halted.or(w.blind().widened(edge, 2*edge), periodSet(w.periods("", inWindow)).widened(0, edge))
		controller := w.plan.Check("controller")
		// A job follows the controller's return, even into a full queue.
		lastEdge := min(edge, controller.Schedule.Every+controller.Timeout+5*time.Minute)
		for _, wrong := range reported.without(down.widened(edge, lastEdge)).without(halted) {
			w.failAt(wrong.From, "%s was reported down for %v without a fault", line.Check, wrong.Length())
		}
		handOver := noLogin.widened(0, edge).without(noLogin.widened(0, -edge)) // from one cause to the next
		for _, missed := range down.widened(-edge, -edge).without(unseen.or(handOver)).without(reported) {
			w.failAt(missed.From, "%s was down for %v more than was reported", line.Check, missed.Length())
		}
		if w.hasInitIntervals {
			figures.addEdges(line.Check, down, reported, unseen)
		}
	}
}

func (w *week) failAt(at time.Time, format string, args ...any) {
	w.t.Helper()
	if w.t.Failed() { // one fault often breaks several rules
		return
	}
	around := results.Period{From: at.Add(-time.Hour), To: at.Add(10 * time.Minute)}
	w.t.Errorf("%s: %s\n%s", dayAndTime(at), fmt.Sprintf(format, args...), w.eventsDuring(around))
}

func (w *week) eventsDuring(period results.Period) string {
	var lines []string
	for _, fault := range w.faults {
		if fault.Within(period).Length() > 0 {
			lines = append(lines, dayAndTime(fault.From)+": planted "+fault.String())
		}
	}
	for _, message := range w.alerts {
		if period.Holds(message.at) {
			lines = append(lines, message.String())
		}
	}
	for _, line := range w.changes {
		if line > dayAndTime(period.To.Add(-20*time.Minute)) && line < dayAndTime(period.To.Add(-9*time.Minute)) {
			lines = append(lines, plaintext.Cut(line, 150))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}
