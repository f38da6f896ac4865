package alert

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/output"
	"hpcanary/internal/status"
	"hpcanary/results"
)

// wording is the part of a message that people read.
type wording struct {
	// Subject holds only our own words and the config's names, and nothing that a cluster said.
	Subject string `json:"subject"`
	Text    string `json:"text"`
}

// newWording lays out an opening paragraph, and under it the details and any link.
func newWording(subject, opening string, details output.Facts, link string) wording {
	var text strings.Builder
	screen := output.Screen{Out: &text, Width: 76}
	screen.Labelled("", 0, opening)
	details.Add("Page", link)
	if len(details) > 0 {
		text.WriteString("\n")
		details.Print(screen)
	}
	return wording{Subject: subject, Text: text.String()}
}

// incidentWording leaves out what the failures have in common, which takes time to find. It gives the command that shows it.
func incidentWording(view status.View, incident health.Incident, link string) wording {
	subject := strings.ToUpper(string(incident.Severity)) + ": " + checkOnCluster(view, incident.Check)
	if slices.Contains(results.Reasons(), incident.Reason) {
		subject += " (" + string(incident.Reason) + ")"
	}

	brief := view.History.Brief(incident, view.State(incident.Check))
	brief.Command = output.RepeatCommand(view.Plan.Check(incident.Check), brief.FailedNodes)
	scope := ""
	if !brief.Pruned {
		scope = output.DescribeScope(brief)
	}
	var details output.Facts
	details.Add("Can users", userImpact(view, incident.Check))
	details = append(details, output.IncidentFacts(brief, scope)...)
	details.Add("Probers", view.DescribeSightings(incident.Check)...)
	if !incident.LastGood.IsZero() {
		details.Add("Last good", clockTime(view, incident.LastGood))
	}
	command := strings.Join([]string{"hpcanary", "incident", "show", incident.ID}, output.NoBreak)
	details.Add("More", "on "+view.Plan.Config.Vantage+": "+command)
	return newWording(subject, incidentOpening(view, incident), details, link)
}

func incidentOpening(view status.View, incident health.Incident) string {
	what := checkOnCluster(view, incident.Check)
	since := clockTime(view, incident.FirstBad)
	cause := output.DescribeCause(incident.Finding)
	var opening string
	if incident.Severity == health.Degraded {
		onTargets := output.OnTargets(incident.Remaining())
		opening = fmt.Sprintf("%s is up, but has been degraded since %s%s: %s.", what, since, onTargets, cmp.Or(cause, "a warning"))
	} else {
		opening = fmt.Sprintf("%s has been failing since %s: %s.", what, since, cmp.Or(cause, "failed"))
	}
	if incident.Flapping {
		opening += " It comes and goes, and this one alert covers all of that."
	} else if incident.Standing == health.Recovering {
		opening += " It is up just now, and has yet to settle."
	}
	return opening
}

func downRecoveryWording(view status.View, end message, isRecorded bool) wording {
	check := end.Checks[0] // the incident's own check comes before those that it blocked
	what := checkOnCluster(view, check)
	lasted := units.FormatWholeSeconds(end.period().Length())
	opening := fmt.Sprintf("%s has been up since %s. It first failed %s before that.", what, clockTime(view, end.Until), lasted)
	var details output.Facts
	details.Add("Now", output.DescribeFinding(view.State(check).Verdict.Finding))
	details.Add("Can users", userImpact(view, check))
	if !isRecorded {
		details.Add("Gap", "The prober lost its results of this outage. Reports have no incident for it, and count the time as unknown.")
	}
	addRemainingTrouble(&details, view)
	return newWording("RECOVERED: "+what+", after "+lasted, opening, details, end.URL)
}

func degradedRecoveryWording(view status.View, end message, leftService []string) wording {
	what := checkOnCluster(view, end.Check)
	lasted := units.FormatWholeSeconds(end.period().Length())
	recoveredTargets := without(end.Targets, func(target string) bool { return slices.Contains(leftService, target) })
	opening := fmt.Sprintf("The fault that degraded %s%s has been over since %s. It was first seen %s before that.",
		what, output.OnTargets(recoveredTargets), clockTime(view, end.Until), lasted)
	var details output.Facts
	details.Add("Now", output.DescribeFinding(view.State(end.Check).Verdict.Finding))
	details.Add("Left", foldTargets(leftService))
	details.Add("Can users", userImpact(view, end.Check))
	addRemainingTrouble(&details, view)
	return newWording("RECOVERED: "+what+", degraded for "+lasted, opening, details, end.URL)
}

// addRemainingTrouble keeps one recovery from reading as the end of all trouble.
func addRemainingTrouble(details *output.Facts, view status.View) {
	var notUp, degraded []string
	for _, state := range view.States {
		if !state.Verdict.Status.Up() {
			notUp = append(notUp, state.Verdict.Check+" ("+string(state.Verdict.Reason)+")")
		} else if state.IsDegraded() {
			degraded = append(degraded, state.Verdict.Check+output.OnTargets(state.Suspects()))
		}
	}
	details.Add("Not yet up", output.JoinNames(notUp))
	details.Add("Degraded", output.JoinNames(degraded))
}

// blindWording explains the first of the checks, which has been blind for longest.
func blindWording(view status.View, checks []string, since time.Time, link string) wording {
	vantage := view.Plan.Config.Vantage
	what := firstAndOthers(checks)
	opening := fmt.Sprintf("The prober %s has not been able to tell whether %s works since %s.", vantage, what, clockTime(view, since))
	opening += " This is not an outage, but one would go unseen."
	first := view.State(checks[0]).Verdict
	var details output.Facts
	details.Add("Checks", output.JoinNames(checks))
	details.Add("Why", output.DescribeFinding(first.Finding))
	details.Add("Probers", view.DescribeSightings(first.Check)...)
	details.Add("Prober", view.ProberTroubles()...)
	details.Add("Look at", output.WhatToLookAt(first.Check, first.Finding))
	details.AddCommand("Repeat", "hpcanary probe "+first.Check)
	return newWording("BLIND: "+vantage+" cannot judge "+what, opening, details, link)
}

// blindRecoveryWording does not say that the checks are up, because they may well be failing.
func blindRecoveryWording(view status.View, end message) wording {
	vantage := view.Plan.Config.Vantage
	lasted := units.FormatWholeSeconds(end.period().Length())
	opening := fmt.Sprintf("The prober %s has verdicts again, after %s. That time counts as unknown.", vantage, lasted)
	summary := output.Summary{States: view.StatesOf(end.Checks)}
	var details output.Facts
	details.Add("Now", summary.StatusCounts())
	return newWording("SEEING AGAIN: "+vantage+" can judge "+firstAndOthers(end.Checks), opening, details, "")
}

func withdrawalWording(subject, why string) wording {
	opening := "This alert is withdrawn, because " + why + ". It was not seen to recover."
	return newWording("WITHDRAWN: "+subject, opening, nil, "")
}

func testWording(vantage string, to config.Receiver) wording {
	opening := "This is a test of the receiver " + to.Name + ", and says nothing of any cluster."
	opening += " Alerts about these checks will come the same way."
	var details output.Facts
	details.Add("Checks", output.JoinNames(to.Checks))
	return newWording("TEST: alerts from "+vantage+" arrive", opening, details, "")
}

// userImpact says what users can and cannot do now on the check's cluster.
func userImpact(view status.View, check string) string {
	cluster := view.ClusterOf(check)
	var answers []string
	for _, topic := range view.Topics() {
		if topic.Cluster != cluster || topic.Reply == health.Unchecked {
			continue
		}
		question := strings.ToLower(output.QuestionWords[topic.Question])
		answer := question + ": " + output.ReplyWords[topic.Reply]
		answers = append(answers, strings.ReplaceAll(answer, " ", output.NoBreak))
	}
	return strings.Join(answers, "; ")
}

// checkOnCluster gives "login on hawk", or only the name of a check that has no cluster.
func checkOnCluster(view status.View, check string) string {
	cluster := view.ClusterOf(check)
	if cluster == "" {
		return check
	}
	return check + " on " + cluster
}

// firstAndOthers gives "login", or "login and 2 other checks".
func firstAndOthers(checks []string) string {
	if len(checks) == 1 {
		return checks[0]
	}
	return checks[0] + " and " + plaintext.Plural(len(checks)-1, "other check")
}

// foldTargets gives a host list that is short enough for a sentence.
func foldTargets(targets []string) string { return plaintext.Cut(hostlist.Fold(targets), 400) }

// clockTime is in the config's time zone.
func clockTime(view status.View, moment time.Time) string {
	return output.FormatTime(moment, view.Now.Location(), "Mon 2 Jan 2006 15:04:05 MST")
}
