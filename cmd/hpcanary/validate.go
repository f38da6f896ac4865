package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"hpcanary/config"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output"
	"hpcanary/internal/setup/cost"
	"hpcanary/probes"
)

type validation struct {
	Valid    bool               `json:"valid"`
	Errors   []yamlfile.Problem `json:"errors"`
	Warnings []yamlfile.Problem `json:"warnings"`
	Clusters []validatedCluster `json:"clusters,omitempty"`
	Checks   []validatedCheck   `json:"checks,omitempty"`
}

type validatedCluster struct {
	Cluster string         `json:"cluster"`
	Groups  []config.Group `json:"groups,omitempty"`
	Cost    cost.Total     `json:"cost"`

	login *config.Login
}

type validatedCheck struct {
	Check    string    `json:"check"`
	Kind     string    `json:"kind"`
	Schedule string    `json:"schedule"`
	Timeout  float64   `json:"timeout_seconds"`
	Subject  string    `json:"subject"`
	Cost     cost.Cost `json:"cost"`
	cluster  *config.Cluster
}

func validateCommand(file *configFile) *cobra.Command {
	var format format
	command := &cobra.Command{
		Use:   "validate",
		Short: "Check the config and its key files offline, and show what it will cost",
		Long: `Check the config and its key files, without contacting anything, and list every error as FILE:LINE.
Then show what its schedule asks of each cluster: logins, calls to the controller and node-hours.`,
		Example: "  hpcanary validate\n  hpcanary validate --config new.yaml --format json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			plan, err := file.planWithSecrets()
			if problems, ok := errors.AsType[yamlfile.Problems](err); ok && format == formatJSON {
				return errors.Join(err, output.WriteJSON(os.Stdout, validation{Errors: problems, Warnings: []yamlfile.Problem{}}))
			}
			if err != nil {
				return err
			}
			found := describePlan(plan)
			for _, warning := range found.Warnings {
				warning.Message = "warning: " + warning.Message
				fmt.Fprintln(os.Stderr, warning)
			}
			if format == formatJSON {
				return output.WriteJSON(os.Stdout, found)
			}
			found.print(file.path)
			return nil
		},
	}
	formatFlag(command, &format)
	return command
}

func describePlan(plan *probes.Plan) validation {
	found := validation{Valid: true, Errors: []yamlfile.Problem{}, Warnings: append([]yamlfile.Problem{}, plan.Config.File.Warnings()...)}
	for _, cluster := range plan.Config.Clusters {
		found.Clusters = append(found.Clusters, validatedCluster{cluster.Name, cluster.Groups, cost.OfCluster(plan, cluster), cluster.Login})
	}
	for _, check := range plan.Checks {
		found.Checks = append(found.Checks, validatedCheck{check.Name, check.Kind, check.Schedule.String(), check.Timeout.Seconds(), check.Subject, cost.Of(plan, check), check.Cluster})
	}
	return found
}

func (v validation) print(path string) {
	fmt.Printf("%s is valid: %s.\n\n", path, plaintext.Plural(len(v.Checks), "check"))
	var rows [][]string
	for _, check := range v.Checks {
		rows = append(rows, []string{check.Check, check.Kind, check.Schedule, units.Format(check.Timeout, units.Seconds), check.Subject})
	}
	screen := stdoutScreen()
	screen.Table([]string{"CHECK", "KIND", "RUNS", "TIMEOUT", "TESTS"}, rows)
	rows = nil
	for _, cluster := range v.Clusters {
		for _, group := range cluster.Groups {
			rows = append(rows, []string{cluster.Cluster, group.Name, fmt.Sprint(len(group.Nodes)), hostlist.Fold(group.Nodes)})
		}
	}
	if rows != nil {
		fmt.Println()
		screen.Table([]string{"CLUSTER", "GROUP", "SIZE", "NODES"}, rows)
	}
	for _, cluster := range v.Clusters {
		v.printCost(screen, cluster)
	}
}

func (v validation) printCost(screen output.Screen, cluster validatedCluster) {
	count := func(value float64) string { return units.Format(value, units.Count) }
	row := func(name string, of cost.Cost) []string {
		cells := []string{name}
		for _, value := range []float64{of.LoginsPerHour, of.CallsPerMinute, of.JobsPerMonth, of.NodeHoursPerMonth} {
			cells = append(cells, count(value))
			if value == 0 {
				cells[len(cells)-1] = "-"
			}
		}
		return cells
	}
	var rows [][]string
	for _, check := range v.Checks {
		if check.Cost != (cost.Cost{}) && check.cluster.Name == cluster.Cluster {
			rows = append(rows, row(check.Check, check.Cost))
		}
	}
	if rows == nil {
		return
	}
	total := cluster.Cost
	fmt.Printf("\nThe most that it costs %s while all is well:\n", cluster.Cluster)
	screen.Table([]string{"CHECK", "LOGINS/HOUR", "CALLS/MINUTE", "JOBS/MONTH", "NODE-HOURS/MONTH"}, append(rows, row("(in all)", total.Cost)))
	fmt.Println("Logins are to each login node, and calls to the batch controller.")
	if login := cluster.login; login != nil && len(login.Jumps) > 0 {
		fmt.Println("A jump host gets those of all login nodes together.")
	} else if login != nil && login.SystemSSH && total.JobsPerMonth > 0 {
		fmt.Println("The system's ssh logs in for each request, unless ssh_options has it share a connection.")
	}
	if total.JobsPerMonth > 0 {
		fmt.Println("Node-hours count whole nodes, for all of each job's walltime.")
	}
	if total.MostLoginsPerHour > total.LoginsPerHour {
		fmt.Printf("While checks fail or jobs wait, that can rise to %s logins an hour.\n", count(total.MostLoginsPerHour))
	}
	if total.MostCallsPerMinute > total.CallsPerMinute {
		fmt.Printf("While jobs wait, calls_per_minute holds it to %s calls a minute.\n", count(total.MostCallsPerMinute))
	}
}
