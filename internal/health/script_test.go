package health

import (
	"fmt"
	"strings"
	"time"

	"hpcanary/config"
	"hpcanary/results"
)

// The tests write a history as text, with one letter for each minute from midnight. A space is a minute without a result.

var midnight = time.Date(2027, 3, 9, 0, 0, 0, 0, time.UTC)

func minute(number int) time.Time { return midnight.Add(time.Duration(number) * time.Minute) }

func between(from, to int) results.Period { return results.Period{From: minute(from), To: minute(to)} }

// findings says what each letter stands for.
var findings = map[rune]results.Finding{
	'.': {Status: results.Pass},
	'w': {Status: results.Warn, Reason: results.ReasonSlow},
	'q': {Status: results.Warn, Reason: results.ReasonBusy},
	'?': {Status: results.Unknown},
	'p': {Status: results.Unknown, Reason: results.ReasonProber},
	'b': {Status: results.Unknown, Reason: results.ReasonBlocked},
	// These two fail in something that only their own check tests. The second is a job that failed as it ran.
	'x': {Status: results.Fail},
	'r': {Status: results.Fail, Reason: results.ReasonExit, Phase: "run"},
	// These fail in the login, the controller and a mount.
	'l': {Status: results.Fail, Reason: results.ReasonTimeout},
	'c': {Status: results.Fail, Reason: results.ReasonController},
	'm': {Status: results.Fail, Reason: results.ReasonHung, Message: "it hangs"},
}

// leaves is the letter from which on a target has left service.
const leaves = '-'

var (
	loginCause      = results.Cause{Part: results.PartLogin, Of: "hawk"}
	controllerCause = results.Cause{Part: results.PartController, Of: "hawk"}
	mountCause      = results.Cause{Part: results.PartMount, Of: "hawk:/scratch"}
)

func causeOf(result results.Result) results.Cause {
	switch result.Reason {
	case results.ReasonTimeout:
		return loginCause
	case results.ReasonController:
		return controllerCause
	case results.ReasonHung:
		return mountCause
	default:
		return results.Cause{Part: results.PartCheck, Of: result.Check}
	}
}

// verdictAt holds for two minutes.
func verdictAt(at int, letter rune) results.Result {
	return results.Result{Finding: findings[letter], Start: minute(at), ValidUntil: minute(at + 2), Origin: results.Scheduled}
}

// runsOf gives verdicts that list no troubles, as an import has them.
func runsOf(minutes string) (runs []Run) {
	for at, letter := range minutes {
		if letter != ' ' {
			runs = Extend(runs, verdictAt(at, letter), NodeCount{})
		}
	}
	return InOrder(runs)
}

// windowsOf gives a maintenance window for each row of the letter M.
func windowsOf(minutes string, checks ...string) (windows []Window) {
	for at, letter := range minutes {
		switch {
		case letter != 'M':
		case at > 0 && minutes[at-1] == 'M':
			windows[len(windows)-1].To = minute(at + 1)
		default:
			windows = append(windows, Window{Checks: checks, Period: between(at, at+1)})
		}
	}
	return windows
}

// script is the history of a check that runs each minute.
type script struct {
	name string
	// whole is for a check without targets. Otherwise, targets has the histories of n1, n2 and so on, and one of them must be up.
	whole   string
	targets []string

	needs string
	tests results.Cause
	// looksAt is a cause for which it runs at once, and samples means that its targets are a few nodes of many.
	looksAt results.Cause
	samples bool
	// isDownAt is the minute, if any, in which a failure of such a sample counts for the whole check.
	isDownAt    int
	opensAtOnce bool
	// holdsLong makes each verdict hold for an hour.
	holdsLong bool
}

func (s script) rule() config.CheckRule {
	rule := config.DefaultCheckRule(s.name, time.Minute, true)
	rule.Needs = strings.Fields(s.needs)
	rule.Tests = s.tests
	rule.LooksAt = []results.Cause{s.looksAt}
	rule.Samples = s.samples
	if s.opensAtOnce {
		rule.After = 1
	}
	return rule
}

func (s script) minutes() int {
	if s.targets != nil {
		return len(s.targets[0])
	}
	return len(s.whole)
}

// states gives the check's state after each round, as the daemon would make it.
func (s script) states() (states []State) {
	var state State
	lastGood := map[string]time.Time{}
	for at := range s.minutes() {
		hasLeft := map[string]bool{}
		round := Round{
			CauseOf:  causeOf,
			Matters:  func(results.Result) bool { return true },
			HasLeft:  func(last results.Result) bool { return hasLeft[last.Target] },
			LastGood: func(target string) time.Time { return lastGood[target] },
			IsSample: s.samples && (at != s.isDownAt || at == 0),
		}
		for i, history := range s.targets {
			target := verdictAt(at, rune(history[at]))
			target.Check = s.name
			target.Target = fmt.Sprint("n", i+1)
			hasLeft[target.Target] = history[at] == leaves
			if target.Status.Up() {
				lastGood[target.Target] = target.Start
			}
			if target.Status != "" {
				round.Targets = append(round.Targets, target)
			}
		}
		switch {
		case round.Targets != nil:
			round.Verdict = verdictAt(at, '.')
			round.Verdict.Finding = Judge(round.Targets, config.Quorum{Count: 1})
		case s.whole != "" && s.whole[at] != ' ':
			round.Verdict = verdictAt(at, rune(s.whole[at]))
		default:
			continue
		}
		round.Verdict.Check = s.name
		if s.holdsLong {
			round.Verdict.ValidUntil = minute(at + 60)
		}
		state = round.After(state)
		states = append(states, state)
	}
	return states
}

// recordOf has today's rules.
func recordOf(scripts ...script) Record {
	record := Record{Runs: map[string][]Run{}, Rules: config.DefaultRules()}
	for _, check := range scripts {
		var runs []Run
		for _, state := range check.states() {
			runs = Extend(runs, state.Verdict, NodeCount{})
		}
		record.Runs[check.name] = InOrder(runs)
		record.Rules.Checks = append(record.Rules.Checks, check.rule())
	}
	return record
}

// justAfter is a second into the script's last minute.
func justAfter(check script) time.Time { return minute(check.minutes() - 1).Add(time.Second) }

// describeIncidents gives each one's check, severity, first and last bad minute and standing.
// Then come its targets, and after a plus the other checks that it took in.
func describeIncidents(scripts ...script) string {
	var lines []string
	for _, incident := range recordOf(scripts...).Incidents(justAfter(scripts[0])) {
		minutes := fmt.Sprintf("%d-%d", incident.FirstBad.Minute(), incident.LastBad.Minute())
		words := []string{incident.Check, string(incident.Severity), minutes, string(incident.Standing)}
		words = append(words, incident.Targets...)
		for _, check := range incident.Blocked {
			words = append(words, "+"+check)
		}
		lines = append(lines, strings.Join(words, " "))
	}
	return strings.Join(lines, "; ")
}
