package probes

import (
	"fmt"
	"strconv"
	"time"

	"hpcanary/canary/sweep"
	"hpcanary/config"
	"hpcanary/internal/agent/gpu"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/results"
)

var parseGPUCount = yamlfile.Int(1, 128)

func readGPU(check *config.Check) Probe {
	section := check.Section
	test := gpu.Test{
		Count:     yamlfile.Value(section, "count", parseGPUCount, 0),
		Burn:      yamlfile.Value(section, "burn", parseSoakLength, 0),
		AllReduce: yamlfile.Value(section, "all_reduce", parseAllReduce, ""),
		DCGMI:     yamlfile.Value(section, "dcgmi", yamlfile.Int(1, gpu.DeepestDCGMI), 0),
		Ignore:    yamlfile.List(section, "ignore", yamlfile.OneOf(gpu.Parts()...)),
	}
	rates := []value{
		{results.ValueComputeRate, units.OpsPerSecond},
		{results.ValueMemoryRate, units.BytesPerSecond},
		{results.ValueToGPURate, units.BytesPerSecond},
		{results.ValueFromGPURate, units.BytesPerSecond},
		{results.ValueAllReduceRate, units.BytesPerSecond},
	}
	others := []value{
		{results.ValueGPUs, units.Count},
		{results.ValueGPUsProven, units.Count},
		{results.ValueGPUsExpected, units.Count},
		{results.ValuePCIeWidth, units.Count},
		{results.ValueTemperature, units.Count},
	}
	probe := Probe{
		Subject:  "each GPU",
		measures: measures{phases: results.GPUPhases(), values: append(rates, others...)},
		gpus:     newGPUMemory(check),
	}
	if test.Count > 0 {
		probe.Subject = "GPUs, " + strconv.Itoa(test.Count) + " on a node"
	}
	if test.Burn > 0 {
		probe.Subject += ", under load for " + units.FormatDuration(test.Burn)
	}
	for _, rate := range rates {
		speed := sweep.Speed{Measure: rate.name, Dimension: rate.dimension, HigherIsBetter: true, Factor: health.GPUFactor, Far: 2}
		if rate.name == results.ValueToGPURate || rate.name == results.ValueFromGPURate {
			speed.Factor = health.GPUCopyFactor
		}
		probe.Speeds = append(probe.Speeds, speed)
		measure := watch(speed)
		measure.PeerFactor = 0 // each GPU is held against its own peers
		probe.watched = append(probe.watched, measure)
	}
	every := time.Hour
	if test.Burn > 0 || test.DCGMI > 1 {
		every = 24 * time.Hour
	}
	return inJob(check, probe, jobSpec{task: &payload.Task{GPU: &payload.GPU{Test: test}}, every: every})
}

// parseAllReduce takes true for the usual name.
func parseAllReduce(text string) (string, error) {
	isWanted, err := yamlfile.Bool(text)
	switch {
	case err != nil:
		return yamlfile.Text(text)
	case !isWanted:
		return "", fmt.Errorf("%q names no program; to run none, write ignore: [all_reduce]", text)
	}
	return gpu.AllReduceProgram, nil
}
