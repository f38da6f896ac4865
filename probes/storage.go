package probes

import (
	"cmp"
	"fmt"
	"path"
	"strings"
	"time"

	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/batch"
	"hpcanary/internal/payload"
	"hpcanary/internal/units"
	"hpcanary/internal/yamlfile"
)

func readStorage(check *config.Check) probe {
	section := check.Section
	section.Require("path", "/scratch/canary")
	storage := &payload.Storage{
		Path:   yamlfile.Value(section, "path", parseFolder, ""),
		Mount:  yamlfile.Value(section, "mount", parseFolder, ""),
		FSType: strings.ToLower(yamlfile.Value(section, "fstype", yamlfile.Text, "")),
		Bytes:  yamlfile.Value(section, "size", parseSize(agent.MaxStorageBytes), 1<<20),
	}
	storage.Bytes = (storage.Bytes + payload.StorageBlock - 1) / payload.StorageBlock * payload.StorageBlock
	if mount := cmp.Or(storage.Mount, storage.Path); check.Cluster != nil && mount != "" && mount != "/" && payload.Within(check.Cluster.Workdir, mount) {
		section.Warn("path", "the workdir "+check.Cluster.Workdir+" lies on the mount under test, so its fault would stop every job's proof too; move the workdir")
	}
	if storage.Mount == "" && storage.FSType == "" {
		section.Warn("path", "without mount or fstype, a bare mount point on a local disk could pass; name the mount point, as in mount: /scratch")
	} else if storage.Mount != "" && strings.HasPrefix(storage.Path, "/") && !payload.Within(storage.Path, storage.Mount) {
		section.Warn("mount", storage.Path+" is not below it, so the check will fail unless a link leads there")
	}
	base := probe{
		subject: storage.Path, every: 5 * time.Minute, timeout: 30 * time.Second, phases: payload.StoragePhases(),
		values: []value{{"write_rate", units.BytesPerSecond}, {"read_rate", units.BytesPerSecond}},
	}
	task := agent.Task{Storage: storage}
	if yamlfile.Value(section, "from", yamlfile.OneOf(fromLogin, fromCompute), fromLogin) == fromLogin {
		return onLoginNodes(check, base, task)
	}
	base.subject += ", from compute"
	return inJob(check, base, agent.Job{Request: batch.Request{Nodes: 1}, Task: &task})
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
