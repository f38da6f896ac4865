package adhoc

import (
	"io"
	"strings"
	"time"

	"hpcanary/canary/sweep"
	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/output"
	"hpcanary/internal/output/web"
	"hpcanary/results"
)

// Report is what a run found, ready for each output format.
type Report struct {
	States []health.State
	// Outcome is the JSON document.
	Outcome output.Outcome
	// Decision is nil unless the run was a go or no-go.
	Decision *results.Finding
	// Print writes the text for a terminal.
	Print func(output.Screen)
	// WriteHTML writes the same as a page.
	WriteHTML func(io.Writer) error
}

// report takes the states in the order of the run's checks, and the number of jobs that could not be removed.
func (r *Run) report(states []health.State, jobsLeft int) Report {
	took := "took " + units.FormatDuration(time.Since(r.started))
	summary := output.Summary{
		States:     states,
		Now:        r.started,
		Remark:     took,
		Ages:       r.options.Rerun,
		Everything: r.options.Verbose || len(r.options.Checks) == 1,
	}
	found := Report{States: states, Outcome: output.NewOutcome(states), Print: summary.Print}
	if !r.once.IsGoNoGo {
		found.WriteHTML = func(out io.Writer) error {
			return web.WriteProbeHTML(out, summary.Sheet(), r.once.Plan, r.checkOutcomes(states))
		}
		return found
	}

	goNoGo := r.decide(states, took)
	goNoGo.JobsLeft = jobsLeft
	found.Outcome.Status = goNoGo.Status
	found.Outcome.Decision = &goNoGo.Decision
	if r.options.Compare != "" {
		found.Outcome.Comparison = r.comparison
	}
	found.Decision = new(goNoGo.Finding())
	found.Print = func(screen output.Screen) {
		goNoGo.Print(screen)
		if r.options.Verbose {
			summary.PrintEverything(screen)
		}
	}
	found.WriteHTML = func(out io.Writer) error {
		sheet := goNoGo.Sheet()
		if r.options.Verbose {
			summary.AddEverything(&sheet)
		}
		return web.WriteProbeHTML(out, sheet, r.once.Plan, goNoGo.Checks)
	}
	return found
}

// decide adds to the sweep's decision what the options have left untested.
func (r *Run) decide(states []health.State, remark string) output.GoNoGo {
	options := r.options
	checks := r.checkOutcomes(states)
	goNoGo := output.GoNoGo{
		Decision:   sweep.Decide(checks, r.once.Quorum),
		Checks:     checks,
		HasQuorum:  r.once.Quorum != config.Quorum{},
		Comparison: r.comparison,
		Subject:    r.subject(),
		Remark:     remark,
		Started:    r.started,
	}
	if options.Compare != "" {
		r.comparison.Compare(checks, options.Nodes == sweep.All)
	}
	if options.Reservation != "" {
		goNoGo.Remark += "  in " + options.Reservation
		goNoGo.NotCovered = append(goNoGo.NotCovered, "jobs outside the reservation")
	}
	if options.Nodes != "" && options.Nodes != sweep.All {
		goNoGo.NotCovered = append(goNoGo.NotCovered, "the nodes that were not chosen")
	}
	if options.Rerun {
		since := output.FormatMinute(r.firstStarted, r.started.Location())
		goNoGo.Notes = append(goNoGo.Notes, "What passed since "+since+" was not repeated.")
	}
	return goNoGo
}

// subject is what the decision is for.
func (r *Run) subject() string {
	switch {
	case r.options.Suite != "":
		return r.options.Suite
	case len(r.once.Checks) == len(r.once.Plan.Checks):
		return "all checks"
	}
	return strings.Join(r.checkNames(), ",")
}

// checkOutcomes says of each state what kind of check it is from. The states are in the order of the run's checks.
func (r *Run) checkOutcomes(states []health.State) []sweep.CheckOutcome {
	outcomes := make([]sweep.CheckOutcome, len(states))
	for i, check := range r.once.Checks {
		isSwept := r.once.Sweeps(check)
		outcomes[i] = sweep.CheckOutcome{
			State:        states[i],
			Cluster:      check.Cluster,
			Swept:        isSwept,
			Sampled:      check.InJob && !isSwept,
			OnLoginNodes: check.Usage.Task != nil || check.Usage.Proof != "",
			HasPayload:   check.InJob && len(check.Usage.Job.Tasks) > 0,
			Speeds:       check.Speeds,
		}
	}
	return outcomes
}
