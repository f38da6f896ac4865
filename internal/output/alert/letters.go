package alert

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/output"
	"hpcanary/internal/status"
	"hpcanary/results"
)

// Letter is an alert in words. Its Subject holds only the config's names and ours, and nothing that a cluster said.
type Letter struct {
	Subject string `json:"subject"`
	Text    string `json:"text"`
}

func letter(subject, opening string, details output.Facts, link string) Letter {
	var text strings.Builder
	screen := output.Screen{Out: &text, Width: 76}
	screen.Labelled("", 0, opening)
	details.Add("Page", link)
	if len(details) > 0 {
		text.WriteString("\n")
		details.Print(screen)
	}
	return Letter{subject, text.String()}
}

func clockTime(moment time.Time, view status.View) string {
	return output.FormatTime(moment, view.Now.Location(), "Mon 2 Jan 15:04:05 MST")
}

func subjectOf(view status.View, check string) string {
	if cluster := view.ClusterOf(check); cluster != "" {
		return check + " on " + cluster
	}
	return check
}

// impactOf says what users can and cannot do now.
func impactOf(view status.View, cluster string) string {
	var parts []string
	for _, topic := range view.Topics() {
		if topic.Cluster == cluster && topic.Reply != health.Unchecked {
			parts = append(parts, strings.ReplaceAll(strings.ToLower(output.QuestionWords[topic.Question])+": "+output.ReplyWords[topic.Reply], " ", output.NoBreak))
		}
	}
	return strings.Join(parts, "; ")
}

// IncidentLetter leaves out what the failures have in common, which takes time to find, and says how to get it.
func IncidentLetter(view status.View, incident health.Incident, link string) Letter {
	brief := view.History.Brief(incident, view.State(incident.Check))
	what := subjectOf(view, incident.Check)
	brief.Command = output.RepeatCommand(view.Plan.Check(incident.Check), brief.FailedNodes)
	subject := strings.ToUpper(string(incident.Severity)) + ": " + what
	if slices.Contains(results.Reasons(), incident.Reason) {
		subject += " (" + string(incident.Reason) + ")"
	}
	opening := fmt.Sprintf("%s has been failing since %s: %s.", what, clockTime(incident.FirstBad, view), cmp.Or(output.CauseWords(incident.Finding), "failed"))
	if incident.Severity == health.Degraded {
		opening = fmt.Sprintf("%s is up, but has been degraded since %s%s: %s.",
			what, clockTime(incident.FirstBad, view), output.OnTargets(incident.Remaining()), cmp.Or(output.CauseWords(incident.Finding), "a warning"))
	}
	if incident.Flapping {
		opening += " It comes and goes, and this one alert covers all of that."
	} else if incident.Standing == health.Recovering {
		opening += " It is up just now, and has yet to settle."
	}
	var details output.Facts
	details.Add("Can users", impactOf(view, view.ClusterOf(incident.Check)))
	scope := ""
	if !brief.Pruned {
		scope = output.ScopeWords(brief)
	}
	details = append(details, output.IncidentFacts(brief, scope)...)
	if !incident.LastGood.IsZero() {
		details.Add("Last good", clockTime(incident.LastGood, view))
	}
	details.Add("More", "on "+view.Plan.Config.Vantage+": hpcanary"+output.NoBreak+"incident"+output.NoBreak+"show"+output.NoBreak+incident.ID)
	return letter(subject, opening, details, link)
}

// RecoveryLetter takes the incident's check, and then those that it blocked.
func RecoveryLetter(view status.View, checks []string, lasted results.Period, link string) Letter {
	what := subjectOf(view, checks[0])
	took := units.FormatWholeSeconds(lasted.Length())
	var details output.Facts
	details.Add("Now", output.Describe(view.State(checks[0]).Verdict.Finding))
	details.Add("Can users", impactOf(view, view.ClusterOf(checks[0])))
	addRemaining(&details, view)
	return letter("RECOVERED: "+what+", after "+took, fmt.Sprintf("%s has been up since %s. It first failed %s before that.", what, clockTime(lasted.To, view), took), details, link)
}

// MendedLetter ends a degraded alert. Left are those of its targets that left service, and were not seen to recover.
func MendedLetter(view status.View, check string, targets, left []string, lasted results.Period, link string) Letter {
	what := subjectOf(view, check)
	took := units.FormatWholeSeconds(lasted.Length())
	mended := slices.DeleteFunc(slices.Clone(targets), func(target string) bool { return slices.Contains(left, target) })
	var details output.Facts
	details.Add("Now", output.Describe(view.State(check).Verdict.Finding))
	details.Add("Left", plaintext.Cut(hostlist.Fold(left), 400))
	details.Add("Can users", impactOf(view, view.ClusterOf(check)))
	addRemaining(&details, view)
	opening := fmt.Sprintf("The fault that degraded %s%s has been over since %s. It was first seen %s before that.",
		what, output.OnTargets(mended), clockTime(lasted.To, view), took)
	return letter("RECOVERED: "+what+", degraded for "+took, opening, details, link)
}

// addRemaining keeps a recovery from reading as the end of all trouble.
func addRemaining(details *output.Facts, view status.View) {
	var notUp, degraded []string
	for _, state := range view.States {
		if !state.Verdict.Status.Up() {
			notUp = append(notUp, state.Verdict.Check+" ("+string(state.Verdict.Reason)+")")
		} else if state.IsDegraded() {
			degraded = append(degraded, state.Verdict.Check+output.OnTargets(state.Suspects()))
		}
	}
	details.Add("Not yet up", output.ListOf(notUp))
	details.Add("Degraded", output.ListOf(degraded))
}

func someOf(checks []string) string {
	if len(checks) == 1 {
		return checks[0]
	}
	return checks[0] + " and " + plaintext.Plural(len(checks)-1, "other check")
}

// BlindLetter takes first the check that has been blind for longest.
func BlindLetter(view status.View, checks []string, since time.Time, link string) Letter {
	vantage := view.Plan.Config.Vantage
	first := view.State(checks[0]).Verdict
	var details output.Facts
	details.Add("Checks", output.ListOf(checks))
	details.Add("Why", output.Describe(first.Finding))
	details.Add("Prober", view.Troubles()...)
	details.Add("Look at", output.LookAt(first.Check, first.Reason))
	details.Add("Repeat", "hpcanary probe "+first.Check)
	return letter("BLIND: "+vantage+" cannot judge "+someOf(checks), fmt.Sprintf("The prober %s has not been able to tell whether %s works since %s. "+
		"This is not an outage, but one would go unseen.", vantage, someOf(checks), clockTime(since, view)), details, link)
}

// SightLetter ends a BlindLetter's alert. The checks may well be failing.
func SightLetter(view status.View, checks []string, lasted results.Period) Letter {
	var details output.Facts
	details.Add("Now", output.Summary{States: view.StatesOf(checks)}.Tally())
	vantage := view.Plan.Config.Vantage
	return letter("SEEING AGAIN: "+vantage+" can judge "+someOf(checks),
		fmt.Sprintf("The prober %s has verdicts again, after %s. That time counts as unknown.", vantage, units.FormatWholeSeconds(lasted.Length())), details, "")
}

// WithdrawalLetter ends an alert that has not recovered.
func WithdrawalLetter(subject, why string) Letter {
	return letter("WITHDRAWN: "+subject, "This alert is withdrawn, because "+why+". It was not seen to recover.", nil, "")
}

// TestLetter says what the receiver will be told of.
func TestLetter(vantage, receiver string, checks []string) Letter {
	var details output.Facts
	details.Add("Checks", output.ListOf(checks))
	return letter("TEST: alerts from "+vantage+" arrive", "This is a test of the receiver "+receiver+", and says nothing of any cluster. Alerts about these checks will come the same way.", details, "")
}
