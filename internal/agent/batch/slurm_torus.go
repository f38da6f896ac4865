package batch

import (
	"cmp"
	"context"
	"regexp"

	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/yamlfile"
)

// torusDomains reads the controller's copy of topology.yaml, since only that says where in a torus each node lies.
// Without it, all that is known is that a job stays within one torus.
func (s slurm) torusDomains(ctx context.Context, name string, toruses []topologyUnit) (domains []Domain) {
	config, _ := s.query(ctx, scontrolCalls, "scontrol", "show", "topoconf")
	grids := parseToruses(config, name)
	for _, torus := range toruses {
		if grid := grids[torus.name]; grid != nil {
			domains = append(domains, Domain{Grid: grid})
		} else {
			domains = append(domains, Domain{Nodes: torus.nodes, Unsure: true})
		}
	}
	return domains
}

var yamlMarker = regexp.MustCompile(`(?m)^(%|---|\.\.\.).*$`)

// parseToruses returns the toruses of the topology with that name, or of the default one, which Slurm lists first.
func parseToruses(config, name string) map[string]*Grid {
	asMapping := "topologies:\n" + yamlMarker.ReplaceAllString(config, "")
	file, err := yamlfile.Parse("topology.yaml", []byte(asMapping))
	if err != nil {
		return nil
	}
	for _, topology := range file.Root.Sections("topologies", "topology") {
		if name != "" && textOf(topology, "topology") != name {
			continue
		}
		grids := map[string]*Grid{}
		for _, torus := range topology.Section("torus3d").Sections("toruses", "name") {
			grids[textOf(torus, "name")] = readTorus(torus)
		}
		return grids
	}
	return nil
}

func readTorus(torus *yamlfile.Section) *Grid {
	grid := &Grid{Size: pointOf(torus, "dims")}
	if nodes := textOf(torus, "nodes"); nodes != "" {
		grid.Regions = append(grid.Regions, Region{Size: grid.Size, Nodes: nodes})
	}
	for _, region := range torus.Sections("regions", "nodes") {
		read := Region{Corner: pointOf(region, "anchor"), Size: pointOf(region, "dims"), Nodes: textOf(region, "nodes")}
		grid.Regions = append(grid.Regions, read)
	}
	for _, placement := range torus.Sections("placements", "dims") {
		box := Box{Size: pointOf(placement, "dims"), First: pointOf(placement, "anchor_seed")}
		for axis, spacing := range pointOf(placement, "anchor_spacing") {
			box.Step[axis] = cmp.Or(spacing, box.Size[axis])
		}
		grid.Boxes = append(grid.Boxes, box)
	}
	return grid
}

func textOf(section *yamlfile.Section, key string) string {
	return yamlfile.Value(section, key, yamlfile.Text, "")
}

func pointOf(section *yamlfile.Section, key string) (point Point) {
	coordinates := section.Section(key)
	for axis, name := range []string{"x", "y", "z"} {
		point[axis] = yamlfile.Value(coordinates, name, yamlfile.Int(0, hostlist.MaxHosts), 0)
	}
	return point
}
