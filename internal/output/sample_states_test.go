package output_test

import (
	"fmt"
	"time"

	"hpcanary/canary"
	"hpcanary/canary/sweep"
	"hpcanary/internal/health"
	"hpcanary/internal/output"
	"hpcanary/results"
)

// now is the moment at which every sample is looked at.
var now = time.Date(2027, 3, 9, 14, 30, 0, 0, time.UTC)

const day = 24 * time.Hour

func ago(length time.Duration) time.Time { return now.Add(-length) }

func passes(message string) results.Finding {
	return results.Finding{Status: results.Pass, Message: message}
}

func warns(reason results.Reason, message string) results.Finding {
	return results.Finding{Status: results.Warn, Reason: reason, Message: message}
}

func fails(reason results.Reason, phase, message string) results.Finding {
	return results.Finding{Status: results.Fail, Reason: reason, Phase: phase, Message: message}
}

func isUnknown(reason results.Reason, message string) results.Finding {
	return results.Finding{Status: results.Unknown, Reason: reason, Message: message}
}

func resultOf(target string, seconds float64, finding results.Finding) results.Result {
	return results.Result{Target: target, Finding: finding, Start: ago(42 * time.Second), Seconds: seconds}
}

func stateOf(check string, seconds float64, verdict results.Finding, targets ...results.Result) health.State {
	state := health.State{Verdict: resultOf("", seconds, verdict), Targets: targets}
	state.Verdict.Check = check
	for i := range state.Targets {
		state.Targets[i].Check = check
	}
	return state
}

func goodLogin(number int) results.Result {
	host := fmt.Sprint("login", number)
	seconds := float64(200+50*number) / 1000
	result := resultOf(fmt.Sprint("192.0.2.", number), seconds, passes(host+" answered"))
	result.Phases.Set("connect", float64(2*number)/1000)
	result.Phases.Set("auth", 0.125)
	result.Notes.Set(results.NoteHost, host)
	result.Notes.Set(results.NoteKernel, "5.14.0-427")
	return result
}

func goodNode(name string, writeRate float64) results.Result {
	result := resultOf(name, 3.5, passes("wrote and read 64MB"))
	result.Values.Set("write_rate", writeRate)
	result.Units.Set("write_rate", results.BytesPerSecond)
	return result
}

func healthyLogin() health.State {
	return stateOf("login", 0.36, passes("3 of 3 pass"), goodLogin(1), goodLogin(2), goodLogin(3))
}

func healthyBatch() health.State {
	state := stateOf("batch", 12.4, passes("job 4711 ran on c017"))
	state.Verdict.Phases.Set("submit", 0.4)
	state.Verdict.Phases.Set("queue", 11)
	state.Verdict.Phases.Set("run", 1)
	return state
}

func healthyScratch() health.State {
	return stateOf("scratch", 19, passes("2 of 2 pass"), goodNode("c001", 1.2e9), goodNode("c002", 1.1e9))
}

func healthyStates() []health.State {
	return []health.State{healthyLogin(), healthyBatch(), healthyScratch()}
}

func degradedStates() []health.State {
	refused := resultOf("192.0.2.2", 0.003, fails(results.ReasonRefused, "connect", "connection refused"))
	login := stateOf("login", 0.36, warns(results.ReasonRefused, "1 of 3 fail: 192.0.2.2"), goodLogin(1), refused, goodLogin(3))
	batch := stateOf("batch", 900, warns(results.ReasonBusy, "job 4712 has waited 15m behind 212 others"))
	scratch := healthyScratch()
	scratch.Verdict.Values.Set("1_client_write_rate", 1.2e9)
	scratch.Verdict.Values.Set("2_client_write_rate", 2.1e9)
	for _, value := range scratch.Verdict.Values {
		scratch.Verdict.Units.Set(value.Name, results.BytesPerSecond)
	}
	return []health.State{login, batch, scratch}
}

func downStates() []health.State {
	// The message has characters that each plugin must escape.
	const message = "no answer in 30s; the home file system or the directory service may hang <or> be | slow"
	timeout := fails(results.ReasonTimeout, "auth", message)
	var logins []results.Result
	for i := range 6 {
		logins = append(logins, resultOf(fmt.Sprint("192.0.2.", i+1), 30, timeout))
	}
	neverRun := health.State{Verdict: results.Result{Check: "fabric", Finding: isUnknown(results.ReasonStale, "it has never run")}}
	return []health.State{
		stateOf("dns", 0.004, passes("6 addresses")),
		stateOf("login", 30, timeout, logins...),
		stateOf("batch", 0, isUnknown(results.ReasonBlocked, "login is down")),
		stateOf("portal.web", 0.1, isUnknown(results.ReasonProber, "the token file cannot be read")),
		neverRun,
	}
}

func statusOf(states []health.State) output.Summary {
	return output.Summary{States: states, Now: now, Remark: "daemon running", Ages: true}
}

func coverage() []canary.CoverageSummary {
	scratch := canary.CoverageSummary{Check: "scratch", Total: 128, Tested: 96, Oldest: ago(30 * time.Hour)}
	scratch.Never = "c[097-128]"
	scratch.Failing = "c042"
	return []canary.CoverageSummary{scratch}
}

func degradedSituation() output.Situation {
	return output.Situation{Incidents: []health.Incident{degradedIncident()}}
}

func downSituation() output.Situation {
	return output.Situation{
		Incidents:   []health.Incident{downIncident()},
		Maintenance: []health.Window{windowInForce().Window},
		Controls:    []health.Control{{Target: "gateway.example:443", Status: results.Fail}},
	}
}

var writeRate = []sweep.Speed{{Measure: "write_rate", Dimension: results.BytesPerSecond, HigherIsBetter: true}}

func goDecision() output.GoNoGo {
	return output.GoNoGo{
		Decision: sweep.Decision{
			Go:         true,
			Status:     results.Pass,
			Nodes:      &sweep.NodeTally{Total: 2, Passed: 2},
			NotCovered: []string{"GPUs", "MPI"},
		},
		Checks: []sweep.CheckOutcome{
			{State: healthyLogin(), OnLoginNodes: true},
			{State: healthyBatch()},
			{State: healthyScratch(), Swept: true, Speeds: writeRate},
		},
		Subject: "after-maintenance",
		Remark:  "took 48s",
		Started: now,
	}
}

func noGoDecision() output.GoNoGo {
	notMounted := fails(results.ReasonNotMounted, "", "/scratch is not mounted")
	drained := isUnknown(results.ReasonUntested, "drained: bad DIMM")
	slowLink := results.WithScope(resultOf("a~b", 1, warns(results.ReasonSlow, "2.1GB/s, and others have 11GB/s")), results.ScopeLink)
	nodes := []results.Result{goodNode("c001", 4e8), resultOf("c002", 1, notMounted), resultOf("c003", 1, notMounted)}
	scratch := stateOf("scratch", 19, notMounted, append(nodes, resultOf("c004", 0, drained))...)
	scratch.Verdict.Values = degradedStates()[2].Verdict.Values
	fabric := stateOf("fabric", 8, slowLink.Finding, resultOf("c001", 2, passes("")), slowLink)
	return output.GoNoGo{
		Decision: sweep.Decision{
			Status:     results.Fail,
			Nodes:      &sweep.NodeTally{Total: 4, Passed: 1, Failed: 2, Untested: 1, Needed: 4},
			LoginNodes: &sweep.NodeTally{Total: 3, Passed: 2, Failed: 1, Needed: 3},
			Failed:     []sweep.NodeGroup{{Checks: []string{"scratch"}, Nodes: "c[002-003]", Count: 2, Finding: notMounted}},
			Untested:   []sweep.NodeGroup{{Checks: []string{"scratch", "fabric"}, Nodes: "c004", Count: 1, Finding: drained}},
			Drain:      []string{"scontrol update nodename=c[002-003] state=drain reason='hpcanary: not_mounted'"},
		},
		Checks: []sweep.CheckOutcome{
			{State: degradedStates()[0], OnLoginNodes: true},
			{State: scratch, Swept: true, Speeds: writeRate},
			{State: fabric, Swept: true},
		},
		Comparison: &sweep.Comparison{
			Name:    "before",
			Started: ago(day),
			Before:  map[string]health.State{"login": healthyLogin(), "scratch": healthyScratch()},
			Changes: []sweep.Change{{Check: "scratch", Target: "c001", What: "kernel", Before: "5.14.0-362", Now: "5.14.0-427"}},
		},
		Subject:  "after-maintenance",
		Remark:   "took 2m",
		Notes:    []string{"Saved as after."},
		Started:  now,
		JobsLeft: 1,
	}
}

func dryRun() output.DryRun {
	jobs := []sweep.Job{
		{Checks: []string{"scratch", "fabric"}, Queue: "compute", NodeList: "c[001-064]", Nodes: 64, Walltime: 5 * time.Minute},
		{Checks: []string{"batch"}, Nodes: 1, Walltime: 2 * time.Minute},
	}
	drained := resultOf("c065", 0, isUnknown(results.ReasonUntested, "drained: bad DIMM"))
	drained.Check = "scratch"
	return output.NewDryRun(jobs, []results.Result{drained})
}

// loginHistory has two nodes that grow slower for half an hour. The second fails for three minutes, and later cannot be judged for one.
func loginHistory() *output.History {
	history := &output.History{Check: "login", Zone: time.UTC}
	for minute := range 30 {
		for node := 1; node <= 2; node++ {
			result := goodLogin(node)
			result.Seconds += float64(minute) / 50
			result.Values.Set("load", float64(minute%10))
			switch {
			case node == 2 && minute >= 10 && minute < 13:
				result = resultOf(result.Target, 0.003, fails(results.ReasonRefused, "connect", "connection refused"))
			case node == 2 && minute == 20:
				result = resultOf(result.Target, 0, isUnknown(results.ReasonProber, "too many open files"))
			}
			result.Start = ago(time.Duration(30-minute) * time.Minute)
			history.Add(result)
		}
	}
	return history
}
