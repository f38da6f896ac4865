package cost

import (
	"time"

	"hpcanary/canary/rotation"
	"hpcanary/config"
	"hpcanary/probes"
)

// AssumedJob is how long a job of the rotation is taken to hold its nodes.
const AssumedJob = 15 * time.Second

// Rotation is the most that the checks which share their jobs take, to get round 1,000 healthy nodes.
type Rotation struct {
	Checks []string `json:"checks"`
	// Cover is the shortest of the checks' cover times.
	Cover           float64 `json:"cover_seconds"`
	NodeHoursPerDay float64 `json:"node_hours_per_day_per_1000_nodes"`
	GPUHoursPerDay  float64 `json:"gpu_hours_per_day_per_1000_nodes,omitempty"`
}

// RotationsOf gives the cost of each of the cluster's rotations.
func RotationsOf(plan *probes.Plan, cluster *config.Cluster) (rotations []Rotation) {
	const turnsInCover = 1.5 // a node is due after two thirds of it
	for _, group := range plan.Rotations(cluster) {
		one := Rotation{Cover: group[0].Cover.Seconds()}
		for _, check := range group {
			one.Checks = append(one.Checks, check.Name)
			one.Cover = min(one.Cover, check.Cover.Seconds())
		}
		first := plan.Check(group[0].Name)
		held := max(AssumedJob, gpuHold(first.Usage.Job)+rotation.JobOverhead)
		share := min(max(turnsInCover*held.Seconds()/one.Cover, rotation.NodeTimeShare), 1)
		one.NodeHoursPerDay = round(share * 24 * 1000)
		gpus, _ := GPUsOnEachNode(first)
		one.GPUHoursPerDay = round(one.NodeHoursPerDay * float64(gpus))
		rotations = append(rotations, one)
	}
	return rotations
}
