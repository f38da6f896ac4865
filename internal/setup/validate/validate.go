// Package validate describes a config for hpcanary validate: its checks, and what they cost each cluster.
package validate

import (
	"fmt"
	"strconv"

	"hpcanary/config"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output"
	"hpcanary/internal/setup/cost"
	"hpcanary/probes"
)

// Report is the JSON of hpcanary validate.
type Report struct {
	Valid    bool               `json:"valid"`
	Errors   []yamlfile.Problem `json:"errors"`
	Warnings []yamlfile.Problem `json:"warnings"`
	Clusters []Cluster          `json:"clusters,omitempty"`
	Checks   []Check            `json:"checks,omitempty"`
}

type Cluster struct {
	Cluster string         `json:"cluster"`
	Groups  []config.Group `json:"groups,omitempty"`
	Cost    cost.Total     `json:"cost"`
	// Rotations come on top of the Cost.
	Rotations []cost.Rotation `json:"rotations,omitempty"`

	login *config.Login
}

type Check struct {
	Check    string    `json:"check"`
	Kind     string    `json:"kind"`
	Schedule string    `json:"schedule"`
	Timeout  float64   `json:"timeout_seconds"`
	Subject  string    `json:"subject"`
	Cost     cost.Cost `json:"cost"`

	cluster *config.Cluster
	// assumesGPUs means that its cost rests on cost.AssumedGPUs.
	assumesGPUs bool
}

// Refuse is the report on a config that has errors.
func Refuse(problems yamlfile.Problems) Report {
	return Report{Errors: problems, Warnings: []yamlfile.Problem{}}
}

// Describe is the report on a config that is valid.
func Describe(plan *probes.Plan) Report {
	found := Report{Valid: true, Errors: []yamlfile.Problem{}, Warnings: []yamlfile.Problem{}}
	found.Warnings = append(found.Warnings, plan.Config.File.Warnings()...)
	for _, cluster := range plan.Config.Clusters {
		found.Clusters = append(found.Clusters, Cluster{
			Cluster:   cluster.Name,
			Groups:    cluster.Groups,
			Cost:      cost.OfCluster(plan, cluster),
			Rotations: cost.RotationsOf(plan, cluster),
			login:     cluster.Login,
		})
	}
	for _, check := range plan.Checks {
		_, assumesGPUs := cost.GPUsOnEachNode(check)
		found.Checks = append(found.Checks, Check{
			Check:       check.Name,
			Kind:        check.Kind,
			Schedule:    check.Schedule.String(),
			Timeout:     check.Timeout.Seconds(),
			Subject:     check.Subject,
			Cost:        cost.Of(plan, check),
			cluster:     check.Cluster,
			assumesGPUs: assumesGPUs,
		})
	}
	return found
}

// Print writes the report on a valid config, which was read from path.
func (r Report) Print(screen output.Screen, path string) {
	fmt.Fprintf(screen.Out, "%s is valid: %s.\n\n", path, plaintext.Plural(len(r.Checks), "check"))
	var rows [][]string
	for _, check := range r.Checks {
		timeout := units.Format(check.Timeout, units.Seconds)
		rows = append(rows, []string{check.Check, check.Kind, check.Schedule, timeout, check.Subject})
	}
	screen.Table([]string{"CHECK", "KIND", "RUNS", "TIMEOUT", "TESTS"}, rows)
	r.printGroups(screen)
	for _, cluster := range r.Clusters {
		r.printCost(screen, cluster)
	}
}

func (r Report) printGroups(screen output.Screen) {
	var rows [][]string
	for _, cluster := range r.Clusters {
		for _, group := range cluster.Groups {
			rows = append(rows, []string{cluster.Cluster, group.Name, strconv.Itoa(len(group.Nodes)), hostlist.Fold(group.Nodes)})
		}
	}
	if rows != nil {
		fmt.Fprintln(screen.Out)
		screen.Table([]string{"CLUSTER", "GROUP", "SIZE", "NODES"}, rows)
	}
}

// printCost writes nothing for a cluster whose checks cost it nothing.
func (r Report) printCost(screen output.Screen, cluster Cluster) {
	var rows [][]string
	for _, check := range r.Checks {
		if check.Cost != (cost.Cost{}) && check.cluster.Name == cluster.Cluster {
			rows = append(rows, costRow(check.Check, check.Cost))
		}
	}
	if rows == nil {
		return
	}
	rows = append(rows, costRow("(in all)", cluster.Cost.Cost))
	fmt.Fprintf(screen.Out, "\nThe most that it costs %s while all is well:\n", cluster.Cluster)
	screen.Table([]string{"CHECK", "LOGINS/HOUR", "CALLS/MINUTE", "JOBS/MONTH", "NODE-HOURS/MONTH"}, rows)
	for _, remark := range cluster.remarksOnCost() {
		fmt.Fprintln(screen.Out, remark)
	}
	for _, check := range r.Checks {
		if check.Cost.GPUHoursPerDay == 0 || check.cluster.Name != cluster.Cluster {
			continue
		}
		assumption := ""
		if check.assumesGPUs {
			assumption = fmt.Sprintf(", on nodes of %d GPUs", cost.AssumedGPUs)
		}
		fmt.Fprintf(screen.Out, "%s takes at most %s GPU-hours a day%s.\n", check.Check, formatCount(check.Cost.GPUHoursPerDay), assumption)
	}
	for _, rotation := range cluster.Rotations {
		fmt.Fprintln(screen.Out, describeRotation(rotation))
	}
}

func describeRotation(rotation cost.Rotation) string {
	hours := formatCount(rotation.NodeHoursPerDay) + " node-hours"
	if rotation.GPUHoursPerDay > 0 {
		hours += " (" + formatCount(rotation.GPUHoursPerDay) + " GPU-hours)"
	}
	const format = "Getting %s round every node within %s adds up to %s a day for each 1,000 nodes,\n" +
		"if a job takes %s. Its calls stay within calls_per_minute."
	cover := units.Format(rotation.Cover, units.Seconds)
	return fmt.Sprintf(format, output.JoinNames(rotation.Checks), cover, hours, units.FormatDuration(cost.AssumedJob))
}

func costRow(name string, of cost.Cost) []string {
	cells := []string{name}
	for _, value := range []float64{of.LoginsPerHour, of.CallsPerMinute, of.JobsPerMonth, of.NodeHoursPerMonth} {
		cell := formatCount(value)
		if value == 0 {
			cell = "-"
		}
		cells = append(cells, cell)
	}
	return cells
}

func formatCount(value float64) string { return units.Format(value, units.Count) }

func (c Cluster) remarksOnCost() []string {
	total := c.Cost
	hasJobs := total.JobsPerMonth > 0
	remarks := []string{"Logins are to each login node, and calls to the batch controller."}
	if c.login != nil && len(c.login.Jumps) > 0 {
		remarks = append(remarks, "A jump host gets those of all login nodes together.")
	} else if c.login != nil && c.login.SystemSSH && hasJobs {
		remarks = append(remarks, "The system's ssh logs in for each request, unless ssh_options has it share a connection.")
	}
	if hasJobs {
		remarks = append(remarks, "Node-hours count whole nodes, for all of each job's walltime.")
	}
	if total.MostLoginsPerHour > total.LoginsPerHour {
		most := formatCount(total.MostLoginsPerHour)
		remarks = append(remarks, "While checks fail or jobs wait, that can rise to "+most+" logins an hour.")
	}
	if total.MostCallsPerMinute > total.CallsPerMinute {
		most := formatCount(total.MostCallsPerMinute)
		remarks = append(remarks, "While jobs wait, calls_per_minute holds it to "+most+" calls a minute.")
	}
	return remarks
}
