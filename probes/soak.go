package probes

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"hpcanary/config"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
)

const soakBlock = 64 << 10

func readSoak(check *config.Check) Probe {
	section := check.Section
	soak := &payload.Soak{
		For:    yamlfile.Value(section, "for", parseSoakLength, 10*time.Minute),
		CPUs:   yamlfile.Value(section, "cpus", parseCPUs, 0),
		Memory: yamlfile.Value(section, "memory", parseSize(payload.MaxSoakMemory), 0),
	}
	if section.Has("path") {
		soak.Mounts = append(soak.Mounts, *readFolder(check.Cluster, section, soakBlock))
	}
	for _, mount := range section.Sections("mounts", "path") {
		soak.Mounts = append(soak.Mounts, *readFolder(check.Cluster, mount, soakBlock))
		mount.Finish()
	}
	if len(soak.Mounts) > payload.MaxSoakMounts {
		section.Reject("mounts", fmt.Sprintf("there are more than %d; keep those that jobs use", payload.MaxSoakMounts))
	}
	exchanges := yamlfile.Value(section, "exchange", yamlfile.Bool, true)
	if exchanges {
		soak.Exchange = &payload.Fabric{Transport: payload.TCP, Bytes: soakBlock}
		readNetwork(section, soak.Exchange)
	}
	if section.Has("via") {
		section.Reject("via", "a soak reports through the workdir as it goes, so it needs a login; remove it")
	}
	probe := Probe{Subject: "a job that stays"}
	if len(soak.Mounts) == 1 {
		probe.tests = mountCause(check, cmp.Or(soak.Mounts[0].Mount, soak.Mounts[0].Path))
	}
	return inJob(check, probe, jobSpec{task: &payload.Task{Soak: soak}, every: time.Hour, keepsItsShape: true})
}

func parseSoakLength(text string) (time.Duration, error) {
	length, err := units.ParseDuration(text)
	if err == nil && (length < time.Second || length > payload.MaxSoak) {
		err = fmt.Errorf("%q is not a time from 1s to %s", text, units.FormatDuration(payload.MaxSoak))
	}
	return length, err
}

func parseCPUs(text string) (int, error) {
	if strings.EqualFold(text, "all") {
		return payload.AllCPUs, nil
	}
	count, err := yamlfile.Int(0, 4096)(text)
	if err != nil {
		return 0, fmt.Errorf("%q is neither a number of CPUs nor all", text)
	}
	return count, nil
}
