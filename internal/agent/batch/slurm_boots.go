package batch

import (
	"context"
	"maps"
	"slices"
	"time"

	"hpcanary/internal/lib/hostlist"
)

// Boot is some nodes that were started at about the same time.
type Boot struct {
	// Nodes is a host list.
	Nodes string        `json:"nodes,omitempty"`
	Ago   time.Duration `json:"ago_ns,omitempty"`
}

func slurmBoots(ctx context.Context, host Host) ([]Boot, error) {
	listing, err := openSlurm(host).query(ctx, sinfoCalls, "scontrol", "--all", "--oneliner", "show", "nodes")
	return parseBoots(listing, time.Now()), err
}

// parseBoots gives the boots of the last day, the latest first. It rounds their ages up to a minute.
func parseBoots(listing string, now time.Time) (boots []Boot) {
	nodesByAge := map[time.Duration][]string{}
	for _, node := range scontrolRecords(listing, "NodeName") {
		booted := time.Unix(int64(leadingNumber(node.get("BootTime"))), 0)
		age := now.Sub(booted).Truncate(time.Minute) + time.Minute
		if age > 0 && age < 24*time.Hour {
			nodesByAge[age] = append(nodesByAge[age], node.name)
		}
	}
	for _, age := range slices.Sorted(maps.Keys(nodesByAge)) {
		boots = append(boots, Boot{Nodes: hostlist.Fold(nodesByAge[age]), Ago: age})
	}
	return boots
}
