// Package config reads hpcanary.yaml. It knows the keys that all checks share;
// the keys of each kind are read by its probe.
package config

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // a static binary cannot count on the host's zone files

	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
)

// Config is one file's settings, with defaults filled in.
type Config struct {
	StateDir string
	Listen   string
	// Vantage names this prober in its results.
	Vantage string
	// StatesVantage is false where Vantage is only the host's name, which the state folder's own takes the place of.
	StatesVantage bool
	Timezone      *time.Location
	Clusters      []*Cluster
	Checks        []*Check
	// SuiteQuorums holds the share of swept nodes that must pass, for the suites that state one.
	SuiteQuorums map[string]Quorum
	// Controls are ports outside the cluster. When none can be reached, the prober is blind.
	Controls []address.Endpoint
	// KeepResults is how long raw results are kept. Zero is for ever.
	KeepResults time.Duration
	// Rules lack those of the checks, whose defaults depend on their kinds. StatesRules means that the file sets any.
	Rules       Rules
	StatesRules bool
	// Outputs say what the daemon serves and sends.
	Outputs *Outputs
	// File holds the problems found so far.
	File *yamlfile.File
}

const mostControls = 16

// Load reads the file. It fails only if the file cannot be parsed at all: other
// problems gather in File, so that those of the kinds can join them.
func Load(path string) (*Config, error) {
	file, err := yamlfile.Open(path)
	if err != nil {
		return nil, err
	}
	return Read(file), nil
}

// Read is Load for a file that has been parsed.
func Read(file *yamlfile.File) *Config {
	root := file.Root
	hostname, _ := os.Hostname()
	config := &Config{
		File:          file,
		StateDir:      yamlfile.Value(root, "state_dir", root.LocalPath, defaultStateDir()),
		Listen:        yamlfile.Value(root, "listen", parseListen, "127.0.0.1:9470"),
		Vantage:       yamlfile.Value(root, "vantage", yamlfile.Name, hostname),
		Timezone:      yamlfile.Value(root, "timezone", units.LoadZone, time.UTC),
		Controls:      slices.Concat(yamlfile.List(root, "controls", address.ListParser(0))...),
		KeepResults:   yamlfile.Value(root, "keep_results", parseKeep, 90*24*time.Hour),
		StatesVantage: root.Has("vantage"),
		StatesRules:   root.Has("availability") || root.Has("services"),
	}
	if len(config.Controls) > mostControls {
		root.Reject("controls", fmt.Sprintf("there are more than %d; a few that seldom fail are enough", mostControls))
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
	config.Outputs = readOutputs(root, config.Listen, config.Checks)
	config.Rules = readRules(root, config.Timezone, namesOf(config.Checks))
	root.Finish()
	return config
}

func eachNamed(parent *yamlfile.Section, read func(name string, section *yamlfile.Section)) {
	for _, name := range parent.Keys() {
		if _, err := yamlfile.Name(name); err != nil {
			parent.Reject(name, err.Error())
		}
		read(name, parent.Section(name))
	}
}

// ifSet calls read only if the key is written. Either way, it becomes one of the parent's known keys.
func ifSet(parent *yamlfile.Section, key string, read func(section *yamlfile.Section)) {
	section := parent.Section(key)
	if parent.Has(key) {
		read(section)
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

func parseKeep(text string) (time.Duration, error) {
	if strings.EqualFold(text, "forever") {
		return 0, nil
	}
	keep, err := units.ParseDuration(text)
	if err != nil || keep < 24*time.Hour {
		return 0, fmt.Errorf("%q is not a time of a day or more; write it as in 90d, or forever", text)
	}
	return keep, nil
}
