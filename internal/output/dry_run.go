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

// NewDryRun adds up the cost of the jobs. Skipped holds the results of the nodes that would get no job.
func NewDryRun(jobs []sweep.Job, skipped []results.Result) DryRun {
	plan := DryRun{Jobs: []plannedJob{}, Untested: sweep.GroupFindings(skipped, results.Unknown)}
	for _, job := range jobs {
		plan.Jobs = append(plan.Jobs, plannedJob{Job: job, WalltimeSeconds: job.Walltime.Seconds()})
		plan.NodeHours += float64(job.Nodes) * job.Walltime.Hours()
	}
	plan.NodeHours = units.Measured(plan.NodeHours)
	return plan
}

// Print writes a line for each job, and then the nodes that would go untested.
func (d DryRun) Print(screen Screen) {
	cost := units.Format(d.NodeHours, units.Count)
	fmt.Fprintf(screen.Out, "%s, at most %s node-hours. Nothing was submitted.\n", plaintext.Plural(len(d.Jobs), "job"), cost)
	if len(d.Jobs) > 0 {
		fmt.Fprint(screen.Out, "That is by their walltimes; most end in seconds. Faults add jobs that retest.\n\n")
		d.printJobs(screen)
	}
	var untested []labelledLine
	for _, group := range d.Untested {
		line := nodeGroupLine("untested", group, 0)
		line.text = plaintext.Line(line.text, len(line.text))
		untested = append(untested, line)
	}
	screen.printBlock(nodeGroupColumn, untested)
}

func (d DryRun) printJobs(screen Screen) {
	var rows [][]string
	for _, job := range d.Jobs {
		checks := strings.Join(job.Checks, ",")
		queue := plaintext.Line(cmp.Or(job.Queue, "(default)"), screen.Width)
		nodes := cmp.Or(job.NodeList, "(any)")
		rows = append(rows, []string{checks, queue, units.FormatDuration(job.Walltime), fmt.Sprint(job.Nodes), nodes})
	}
	screen.Table([]string{"CHECKS", "QUEUE", "WALLTIME", "WIDTH", "NODES"}, rows)
}
