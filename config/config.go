// Package config reads hpcanary.yaml. It knows the keys that all checks share;
// the keys of each kind are read by its probe.
package config

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"time"
	_ "time/tzdata" // a static binary cannot count on the host's zone files
	"unicode/utf8"

	"hpcanary/internal/yamlfile"
)

// Config is one file's settings, with defaults filled in.
type Config struct {
	StateDir string
	Listen   string
	// Vantage names this prober in its results.
	Vantage  string
	Timezone *time.Location
	Clusters []*Cluster
	Checks   []*Check
	// SuiteQuorums holds the share of swept nodes that must pass, for the suites that state one.
	SuiteQuorums map[string]Quorum
	// File holds the problems found so far.
	File *yamlfile.File
}

// A counted repeat of all letters would take milliseconds to compile, at every start of the agent too.
var namePattern = regexp.MustCompile(`^[\pL\d_][\pL\d_.-]*$`)

func parseName(text string) (string, error) {
	if !namePattern.MatchString(text) || utf8.RuneCountInString(text) > 64 {
		return "", fmt.Errorf("%q is not a name of up to 64 letters, digits, '.', '_' and '-'", text)
	}
	return text, nil
}

// Load reads the file. It fails only if the file cannot be parsed at all: other
// problems gather in File, so that those of the kinds can join them.
func Load(path string) (*Config, error) {
	file, err := yamlfile.Open(path)
	if err != nil {
		return nil, err
	}
	root := file.Root
	hostname, _ := os.Hostname()
	config := &Config{
		File:     file,
		StateDir: yamlfile.Value(root, "state_dir", root.LocalPath, defaultStateDir()),
		Listen:   yamlfile.Value(root, "listen", parseListen, "127.0.0.1:9470"),
		Vantage:  yamlfile.Value(root, "vantage", parseName, hostname),
		Timezone: yamlfile.Value(root, "timezone", parseZone, time.UTC),
	}
	if config.StateDir == "" && !root.Has("state_dir") {
		root.Reject("", "HOME is not set, so there is no default state folder; add state_dir: /var/lib/hpcanary")
	}
	eachNamed(root.Section("clusters"), func(name string, section *yamlfile.Section) {
		config.Clusters = append(config.Clusters, readCluster(name, section))
	})
	eachNamed(root.Section("checks"), func(name string, section *yamlfile.Section) {
		config.Checks = append(config.Checks, config.readCheck(name, section))
	})
	if len(config.Checks) == 0 {
		root.Reject("checks", "there are none; add one, as in checks: {dns: {kind: dns, query: login.example.org}}")
	}
	validateNeeds(config.Checks)
	config.readSuites(root.Section("suites"))
	root.Finish()
	return config, nil
}

func eachNamed(parent *yamlfile.Section, read func(name string, section *yamlfile.Section)) {
	for _, name := range parent.Keys() {
		if _, err := parseName(name); err != nil {
			parent.Reject(name, err.Error())
		}
		read(name, parent.Section(name))
	}
}

func defaultStateDir() string {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "hpcanary")
	}
	if home, err := os.UserHomeDir(); err == nil {
		return filepath.Join(home, ".local", "state", "hpcanary")
	}
	return ""
}

func parseListen(text string) (string, error) {
	_, port, splitErr := net.SplitHostPort(text)
	_, portErr := yamlfile.Int(0, 65535)(port)
	if errors.Join(splitErr, portErr) != nil {
		return "", fmt.Errorf("%q is not ADDRESS:PORT, such as 127.0.0.1:9470", text)
	}
	return text, nil
}

func parseZone(text string) (*time.Location, error) {
	zone, err := time.LoadLocation(text)
	if err != nil {
		return nil, fmt.Errorf("%q is not a time zone; write it as in Europe/London or UTC", text)
	}
	return zone, nil
}
