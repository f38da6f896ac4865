package health

import (
	"strings"
	"testing"

	"hpcanary/results"
)

// answering makes evidence of checks that are there to answer every question.
func answering(states ...State) (all []Evidence) {
	for _, state := range states {
		all = append(all, Evidence{State: state, Answers: Questions()})
	}
	return all
}

func TestAJobsVerdictAnswersSubmitAndStartApart(t *testing.T) {
	// Each verdict is a status, a reason and a phase, and a comma parts those of two checks.
	for verdicts, want := range map[string]string{
		"pass  ":                        "yes yes",
		"warn busy queue":               "yes busy",
		"warn submit_host submit":       "degraded yes",
		"fail stalled queue":            "yes no",
		"fail node_fail run":            "yes no",
		"fail rejected submit":          "no no",
		"fail rejected handoff":         "no no",
		"fail controller queue":         "no no",
		"fail timeout connect":          "no no",
		"unknown waiting queue":         "yes unknown",
		"unknown stale ":                "unknown unknown",
		"unknown prober queue":          "unknown unknown",
		"pass  ,fail closed queue":      "yes partly",
		"pass  ,unknown blocked ":       "unknown unknown",
		"warn busy queue,warn slow run": "yes degraded",
	} {
		var states []State
		for verdict := range strings.SplitSeq(verdicts, ",") {
			words := strings.Split(verdict, " ")
			finding := results.Finding{Status: results.Status(words[0]), Reason: results.Reason(words[1]), Phase: words[2]}
			states = append(states, State{Verdict: results.Result{Finding: finding}})
		}
		evidence := answering(states...)
		if got := string(Submit.Answer(evidence).Reply + " " + Start.Answer(evidence).Reply); got != want {
			t.Errorf("%s: want %s, got %s", verdicts, want, got)
		}
	}
}

func TestAJobThatWaitsSaysNothingOfFiles(t *testing.T) {
	busy := State{Verdict: results.Result{Finding: results.Finding{Status: results.Warn, Reason: results.ReasonBusy}}}
	passing := State{Verdict: results.Result{Finding: results.Finding{Status: results.Pass}}}
	alone := Files.Answer(answering(busy)).Reply
	beside := Files.Answer(answering(busy, passing)).Reply
	if alone != CannotTell || beside != Yes {
		t.Errorf("got %s and %s", alone, beside)
	}
}

func TestOneBadNodeIsNotTheWholeAnswer(t *testing.T) {
	failing := results.Result{Finding: results.Finding{Status: results.Fail}}
	passing := results.Result{Finding: results.Finding{Status: results.Pass}}
	state := State{Verdict: failing, Targets: []results.Result{failing, passing}}
	if got := Files.Answer(answering(state)); got.Reply != Partly || got.Status != results.Fail {
		t.Errorf("got %+v", got)
	}
}

func TestADeadControllerMendsNoMount(t *testing.T) {
	noController := results.Finding{Status: results.Fail, Reason: results.ReasonController}
	passing := State{Verdict: results.Result{Finding: results.Finding{Status: results.Pass}}}
	expect := func(want Reply, nodes ...string) {
		t.Helper()
		unmounted := results.Trouble{
			Finding:  results.Finding{Status: results.Fail, Reason: results.ReasonNotMounted},
			Cause:    results.Cause{Part: results.PartMount},
			Sighting: results.Held,
			Targets:  nodes,
		}
		troubles := []results.Trouble{unmounted, {Finding: noController, Cause: results.Cause{Part: results.PartController}}}
		inJob := State{Verdict: results.Result{Finding: noController, Troubles: troubles}}
		got := Files.Answer(answering(inJob, passing))
		if got.Reply != want || got.Reason != results.ReasonNotMounted {
			t.Errorf("want %s, got %+v", want, got)
		}
	}
	expect(Mostly, "c3")
	expect(Partly)
}
