package probes

import (
	"fmt"

	"hpcanary/config"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/remote"
)

// Plan is a config that is fit to run.
type Plan struct {
	Config *config.Config
	Checks []*Check
	// Access holds the loaded credentials of each cluster that has a login.
	Access map[*config.Cluster]*remote.Access
}

// Check returns the check of that name, or nil.
func (p *Plan) Check(name string) *Check {
	for _, check := range p.Checks {
		if check.Name == name {
			return check
		}
	}
	return nil
}

// CheckNames are in the order of the config.
func (p *Plan) CheckNames() []string {
	names := make([]string, len(p.Checks))
	for i, check := range p.Checks {
		names[i] = check.Name
	}
	return names
}

// ClusterNames are in the order of the config.
func (p *Plan) ClusterNames() []string {
	names := make([]string, len(p.Config.Clusters))
	for i, cluster := range p.Config.Clusters {
		names[i] = cluster.Name
	}
	return names
}

// Load reads and checks a config and the key files that it names, and contacts
// nothing. Its error lists every problem that it found.
func Load(path string) (*Plan, error) { return load(path, true) }

// Read is Load for a command that runs no check, and so needs no key.
func Read(path string) (*Plan, error) { return load(path, false) }

func load(path string, withKeys bool) (*Plan, error) {
	settings, err := config.Load(path)
	if err != nil {
		return nil, err
	}
	plan := &Plan{Config: settings, Access: map[*config.Cluster]*remote.Access{}}
	for _, cluster := range settings.Clusters {
		checkBatch(cluster)
		if withKeys {
			plan.Access[cluster] = remote.LoadAccess(cluster.Login)
			for _, element := range cluster.Elements {
				checkElement(element)
			}
		}
	}
	for _, check := range settings.Checks {
		plan.Checks = append(plan.Checks, readCheck(check))
	}
	if err := settings.File.Err(); err != nil {
		return nil, err
	}
	for _, cluster := range settings.Clusters {
		plan.warnOfBudget(cluster)
	}
	plan.relate()
	for _, check := range plan.Checks {
		check.Baseline.Zone = settings.Timezone
		settings.Rules.Checks = append(settings.Rules.Checks, check.Rule)
	}
	settings.Rules.RejectBounds(settings.Rules.Bounds, settings.File.Root.Section("availability").Section("targets"))
	if err := settings.File.Err(); err != nil {
		return nil, err
	}
	return plan, nil
}

// checkBatch rejects what the cluster's batch system cannot do.
func checkBatch(cluster *config.Cluster) {
	section := cluster.Section
	dialect, known := batch.Find(cluster.Batch)
	if !known && cluster.Batch != "" {
		suggestion := yamlfile.Suggest(cluster.Batch, batch.Names())
		section.Reject("batch", fmt.Sprintf("%q is not a supported batch system; %s", cluster.Batch, suggestion))
		return
	}
	if cluster.BatchCluster != "" && !dialect.HasClusters {
		section.Reject("batch_cluster", "only Slurm's clients address another cluster in this way; "+
			"choose the server or cell in the setup line")
	}
	if cluster.Parallel != "" && !dialect.NeedsParallel {
		section.Reject("parallel_environment", "only Grid Engine has parallel environments; remove it")
	}
}

// warnOfBudget warns if the checks that ask the controller want more calls than the cluster's budget has for them.
func (p *Plan) warnOfBudget(cluster *config.Cluster) {
	callsPerHour := 0.0
	for _, check := range p.Checks {
		if check.Cluster == cluster && check.Usage.Calls > 0 {
			callsPerHour += float64(check.Usage.Calls) * check.PeakRoundsPerHour()
		}
	}
	wanted := callsPerHour / 60
	dialect, _ := batch.Find(cluster.Batch)
	left := max(cluster.CallsPerMinute-dialect.Costs.WaitingJob(), 0)
	if wanted > float64(left) {
		const warning = "the nodes and controller checks want %s calls a minute, and %d are left beside waiting jobs, " +
			"so some rounds will reuse an answer; run them less often, or raise this"
		cluster.Section.Warn("calls_per_minute", fmt.Sprintf(warning, units.Format(wanted, units.Count), left))
	}
}
