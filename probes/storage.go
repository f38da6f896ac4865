package probes

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"hpcanary/canary"
	"hpcanary/canary/sweep"
	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/results"
)

const scalingShare = "scaling" + shareSuffix

func readStorage(check *config.Check) probe {
	section := check.Section
	storage := readFolder(check.Cluster, section, 1<<20)
	storage.Retired = yamlfile.List(section, "retired_targets", parseStorageTarget)
	base := probe{
		subject: storage.Path, every: 5 * time.Minute, timeout: 30 * time.Second, phases: payload.StoragePhases(),
		answers:       []health.Question{health.Files},
		values:        []value{{"write_rate", units.BytesPerSecond}, {"read_rate", units.BytesPerSecond}, {"metadata_seconds", units.Seconds}},
		speeds:        []sweep.Speed{{Measure: health.WholeTime, Dimension: units.Seconds, Factor: 4, Margin: 0.25, Far: 10, FarMargin: 1}},
		defaultLimits: []health.Limit{{Measure: "metadata_seconds", Dimension: units.Seconds, Status: results.Warn, Ceiling: true, Bound: 5}},
	}
	base.tests = mountCause(check, cmp.Or(storage.Mount, storage.Path))
	base.mounts = newMountMemory(check, storage)
	task := payload.Task{Storage: storage}
	if yamlfile.Value(section, "from", yamlfile.OneOf(fromLogin, fromCompute), placeOf(check, fromLogin)) == fromLogin {
		return onLoginNodes(check, base, task)
	}
	base.subject = base.subject + ", from compute"
	base.digest = judgeClients
	base.every = 0
	job := agent.Job{Request: batch.Request{Nodes: 1}, Tasks: []payload.Task{task}}
	storage.Scaling = yamlfile.Value(section, "scaling", yamlfile.Bool, false)
	if storage.Scaling {
		job.Nodes = 2
		base.digest = sumRates
		base.keepsItsShape = true
		base.jobValues = []value{{scalingShare, units.Ratio}}
		base.defaultLimits = append(base.defaultLimits, health.Limit{Measure: scalingShare, Dimension: units.Ratio, Status: results.Warn, Bound: 0.5})
	}
	return inJob(check, base, job)
}

var parseStorageTarget = yamlfile.Matching(regexp.MustCompile(`^(OST|MDT)[0-9a-f]{4}$`), "a target's name without the file system's, such as OST001c")

func readFolder(cluster *config.Cluster, section *yamlfile.Section, size int) *payload.Storage {
	section.Require("path", "/scratch/canary")
	storage := &payload.Storage{
		Path:   yamlfile.Value(section, "path", parseFolder, ""),
		Mount:  yamlfile.Value(section, "mount", parseFolder, ""),
		FSType: strings.ToLower(yamlfile.Value(section, "fstype", yamlfile.Text, "")),
		Bytes:  yamlfile.Value(section, "size", parseSize(payload.MaxStorageBytes), size),
	}
	storage.Bytes = (storage.Bytes + payload.StorageBlock - 1) / payload.StorageBlock * payload.StorageBlock
	if mount := cmp.Or(storage.Mount, storage.Path); cluster != nil && mount != "" && mount != "/" && payload.Within(cluster.Workdir, mount) {
		section.Warn("path", "the workdir "+cluster.Workdir+" lies on the mount under test, so its fault would stop every job's proof too; move the workdir")
	}
	if storage.Mount != "" && strings.HasPrefix(storage.Path, "/") && !payload.Within(storage.Path, storage.Mount) {
		section.Warn("mount", storage.Path+" is not below it, so the check will fail unless a link leads there")
	}
	return storage
}

func judgeClients(_ context.Context, _ Round, _ canary.Order, seen *Observation) {
	seen.Parts = append(seen.Parts, health.JudgeClients(health.NodesAmong(seen.Parts))...)
}

// sumRates moves the rates of a scaling test from the nodes to the job, as totals.
func sumRates(ctx context.Context, round Round, order canary.Order, seen *Observation) {
	judgeClients(ctx, round, order, seen)
	var total, peak float64
	for _, clients := range payload.ClientCounts(order.Job.Nodes) {
		name := payload.RateWith(clients)
		writers := 0
		total = 0
		for i, part := range seen.Parts {
			if rate, wrote := part.Values.Get(name); wrote {
				total, writers = total+rate, writers+1
				seen.Parts[i].Values = slices.DeleteFunc(part.Values, func(value results.Entry[float64]) bool { return value.Name == name })
			}
		}
		if writers == clients {
			seen.Result.Values.Set(name, units.Measured(total))
			seen.Result.Units.Set(name, units.BytesPerSecond)
			peak = max(peak, total)
		} else if seen.Result.Status.Up() {
			seen.Result.Finding = fault.Unknown(results.ReasonUntested, "run", fmt.Sprintf("the rate of %d clients at once was not measured; if all nodes pass, raise the timeout", clients)).Finding
		}
	}
	if seen.Result.Status.Up() && peak > 0 {
		seen.Result.Values.Set(scalingShare, units.Measured(total/peak))
		seen.Result.Message = fmt.Sprintf("%d clients write %s in all, and the peak is %s", order.Job.Nodes, units.Format(total, units.BytesPerSecond), units.Format(peak, units.BytesPerSecond))
	}
}

func parseFolder(text string) (string, error) {
	cleaned := path.Clean(text)
	if cleaned == "~" {
		cleaned = "~/"
	}
	if (!path.IsAbs(cleaned) && !strings.HasPrefix(cleaned, "~/")) || strings.ContainsAny(text, "\x00\n$") {
		return "", fmt.Errorf("%q is not a folder on the cluster; write it out from / or ~/, without variables", text)
	}
	return cleaned, nil
}

func parseSize(most int) yamlfile.Parser[int] {
	return func(text string) (int, error) {
		size, err := units.Parse(text, units.Bytes)
		if err == nil && (size < 1 || size > float64(most)) {
			err = fmt.Errorf("%q is not a size from 1B to %dGiB; this is a test of health, so keep it small", text, most>>30)
		}
		return int(size), err
	}
}
