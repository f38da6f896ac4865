package probes

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"hpcanary/canary"
	"hpcanary/canary/sweep"
	"hpcanary/config"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/health"
	"hpcanary/internal/health/baseline"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/results"
)

const (
	valueMetadataSeconds = "metadata_seconds"
	valueScalingShare    = "scaling" + shareSuffix
)

func readStorage(check *config.Check) Probe {
	section := check.Section
	storage := readFolder(check.Cluster, section, 1<<20)
	storage.Retired = yamlfile.List(section, "retired_targets", parseStorageTarget)
	slowMetadata := health.Limit{Measure: valueMetadataSeconds, Dimension: units.Seconds, Status: results.Warn, Ceiling: true, Bound: 5}
	probe := Probe{
		Subject:  storage.Path,
		defaults: defaults{every: 5 * time.Minute, timeout: 30 * time.Second, limits: []health.Limit{slowMetadata}},
		measures: measures{
			phases: payload.StoragePhases(),
			values: []value{
				{"write_rate", units.BytesPerSecond},
				{"read_rate", units.BytesPerSecond},
				{valueMetadataSeconds, units.Seconds},
			},
		},
		Answers: []health.Question{health.Files},
		Speeds:  []sweep.Speed{{Measure: health.WholeTime, Dimension: units.Seconds, Factor: 4, Margin: 0.25, Far: 10, FarMargin: 1}},
		watched: watchedInStorage(storage.Bytes),
		tests:   mountCause(check, cmp.Or(storage.Mount, storage.Path)),
		mounts:  newMountMemory(check, storage),
	}
	task := payload.Task{Storage: storage}
	from := yamlfile.Value(section, "from", yamlfile.OneOf(fromLogin, fromCompute), placeOf(check, fromLogin))
	if from == fromLogin {
		return onLoginNodes(check, probe, task)
	}

	probe.Subject += ", from compute"
	storage.Scaling = yamlfile.Value(section, "scaling", yamlfile.Bool, false)
	if !storage.Scaling {
		return inJob(check, probe, jobSpec{task: &task, rework: judgeClients})
	}
	poorScaling := health.Limit{Measure: valueScalingShare, Dimension: units.Ratio, Status: results.Warn, Bound: 0.5}
	probe.defaults.limits = append(probe.defaults.limits, poorScaling)
	return inJob(check, probe, jobSpec{
		task:          &task,
		leastNodes:    2,
		values:        []value{{valueScalingShare, units.Ratio}},
		keepsItsShape: true,
		rework:        sumRates,
	})
}

// watchedInStorage minds no rate at which the file still takes less than 20 ms.
func watchedInStorage(bytes int) []baseline.Measure {
	rate := func(name string) baseline.Measure {
		enough := float64(bytes) / 0.02
		return baseline.Measure{Name: name, Dimension: units.BytesPerSecond, HigherIsBetter: true, Enough: enough, PeerFactor: 4}
	}
	return []baseline.Measure{rate("write_rate"), rate("read_rate"), timeOf(valueMetadataSeconds, 0.25), timeTaken(0.25)}
}

var parseStorageTarget = yamlfile.Matching(
	regexp.MustCompile(`^(OST|MDT)[0-9a-f]{4}$`),
	"a target's name without the file system's, such as OST001c",
)

// readFolder reads the keys of one folder under test, for a storage check or a soak.
func readFolder(cluster *config.Cluster, section *yamlfile.Section, defaultSize int) *payload.Storage {
	section.Require("path", "/scratch/canary")
	storage := &payload.Storage{
		Path:   yamlfile.Value(section, "path", parseFolder, ""),
		Mount:  yamlfile.Value(section, "mount", parseFolder, ""),
		FSType: strings.ToLower(yamlfile.Value(section, "fstype", yamlfile.Text, "")),
		Bytes:  yamlfile.Value(section, "size", parseSize(payload.MaxStorageBytes), defaultSize),
	}
	storage.Bytes = (storage.Bytes + payload.StorageBlock - 1) / payload.StorageBlock * payload.StorageBlock
	mount := cmp.Or(storage.Mount, storage.Path)
	if cluster != nil && mount != "" && mount != "/" && payload.Within(cluster.Workdir, mount) {
		section.Warn("path", "the workdir "+cluster.Workdir+" lies on the mount under test, "+
			"so its fault would stop every job's proof too; move the workdir")
	}
	if storage.Mount != "" && strings.HasPrefix(storage.Path, "/") && !payload.Within(storage.Path, storage.Mount) {
		section.Warn("mount", storage.Path+" is not below it, so the check will fail unless a link leads there")
	}
	return storage
}

func judgeClients(_ context.Context, _ Round, _ canary.Order, seen *Observation) {
	seen.Parts = health.JudgeStorageJob(seen.Parts)
}

// sumRates moves the rates of a scaling test from the nodes to the job, as totals.
func sumRates(ctx context.Context, round Round, order canary.Order, seen *Observation) {
	judgeClients(ctx, round, order, seen)
	job := &seen.Result
	var last, peak float64
	for _, clients := range payload.ClientCounts(order.Job.Nodes) {
		name := payload.RateWith(clients)
		total, writers := takeRates(seen.Parts, name)
		last = total
		if writers == clients {
			job.Values.Set(name, units.Measured(total))
			job.Units.Set(name, units.BytesPerSecond)
			peak = max(peak, total)
		} else if job.Status.Up() {
			message := fmt.Sprintf("the rate of %d clients at once was not measured; if all nodes pass, raise the timeout", clients)
			job.Finding = fault.Unknown(results.ReasonUntested, results.PhaseRun, message).Finding
		}
	}
	if job.Status.Up() && peak > 0 {
		job.Values.Set(valueScalingShare, units.Measured(last/peak))
		lastRate := units.Format(last, units.BytesPerSecond)
		peakRate := units.Format(peak, units.BytesPerSecond)
		job.Message = fmt.Sprintf("%d clients write %s in all, and the peak is %s", order.Job.Nodes, lastRate, peakRate)
	}
}

// takeRates removes the rate of that name from each result. It returns their sum, and how many there were.
func takeRates(parts []results.Result, name string) (total float64, count int) {
	hasName := func(value results.Entry[float64]) bool { return value.Name == name }
	for i, part := range parts {
		rate, wrote := part.Values.Get(name)
		if wrote {
			total += rate
			count++
			parts[i].Values = slices.DeleteFunc(part.Values, hasName)
		}
	}
	return total, count
}
