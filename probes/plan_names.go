package probes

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
