package output

import (
	"cmp"
	"fmt"
	"strings"

	"hpcanary/canary/sweep"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// DryRun is the jobs that a run would submit.
type DryRun struct {
	Jobs []plannedJob `json:"jobs"`
	// NodeHours is the cost if every job used all of its walltime.
	NodeHours float64           `json:"node_hours"`
	Untested  []sweep.NodeGroup `json:"untested"`
}

type plannedJob struct {
	sweep.Job
	WalltimeSeconds float64 `json:"walltime_seconds"`
}

// NewDryRun takes the results of the nodes that would get no job.
func NewDryRun(jobs []sweep.Job, skipped []results.Result) DryRun {
	plan := DryRun{Jobs: []plannedJob{}, Untested: sweep.GroupFindings(skipped, results.Unknown)}
	for _, job := range jobs {
		plan.Jobs = append(plan.Jobs, plannedJob{job, job.Walltime.Seconds()})
		plan.NodeHours += float64(job.Nodes) * job.Walltime.Hours()
	}
	plan.NodeHours = units.Measured(plan.NodeHours)
	return plan
}

// Print writes a line for each job.
func (d DryRun) Print(screen Screen) {
	fmt.Fprintf(screen.Out, "%s, at most %s node-hours. Nothing was submitted.\n", plaintext.Plural(len(d.Jobs), "job"), units.Format(d.NodeHours, units.Count))
	if len(d.Jobs) > 0 {
		fmt.Fprint(screen.Out, "That is by their walltimes; most end in seconds. Faults add jobs that retest.\n\n")
		var rows [][]string
		for _, job := range d.Jobs {
			rows = append(rows, []string{
				strings.Join(job.Checks, ","), plaintext.Line(cmp.Or(job.Queue, "(default)"), screen.Width), units.FormatDuration(job.Walltime), fmt.Sprint(job.Nodes), cmp.Or(job.NodeList, "(any)"),
			})
		}
		screen.Table([]string{"CHECKS", "QUEUE", "WALLTIME", "WIDTH", "NODES"}, rows)
	}
	for i, line := range groupLines("untested", d.Untested, 0) {
		if i == 0 {
			fmt.Fprintln(screen.Out)
		}
		screen.Labelled(line.label, labelWidth, plaintext.Line(line.text, len(line.text)))
	}
}
