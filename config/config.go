// Package config reads hpcanary.yaml. It knows the keys that all checks share, and those that all receivers share.
// The keys of each kind of check are read in package probes, and those of each kind of receiver in package alert.
//
// It is not a stable API: its names may change in any release.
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
	// StatesVantage means that the file sets vantage. If it does not, Vantage starts as
	// the host's name, and is later replaced by the name that the state folder has recorded.
	StatesVantage bool
	Timezone      *time.Location
	Clusters      []*Cluster
	Checks        []*Check
	// SuiteQuorums says, for each suite that sets it, how many of a sweep's nodes must pass.
	SuiteQuorums map[string]Quorum
	// Controls are ports outside the cluster. When none can be reached, the prober is blind.
	Controls []address.Endpoint
	// KeepResults is how long raw results are kept. Zero is for ever.
	KeepResults time.Duration
	// Rules has no Checks until package probes adds them, because their defaults depend on their kinds.
	Rules Rules
	// StatesRules means that the file sets availability or services.
	StatesRules bool
	// Outputs say what the daemon serves and sends.
	Outputs *Outputs
	// probers are those under peers, which may list this one.
	probers []Peer
	// File holds the problems found so far.
	File *yamlfile.File
}

const maxControls = 16

// Load reads the file. It fails only if the file cannot be parsed at all. Other problems
// gather in Config.File, so that they are reported together with those that package probes finds.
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
		Controls:      readControls(root),
		KeepResults:   yamlfile.Value(root, "keep_results", parseKeepResults, 90*24*time.Hour),
		StatesVantage: root.Has("vantage"),
		StatesRules:   root.Has("availability") || root.Has("services"),
	}
	if len(config.Controls) > maxControls {
		root.Reject("controls", fmt.Sprintf("there are more than %d; a few that seldom fail are enough", maxControls))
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
	config.probers = readPeers(root, &config.Outputs.secrets)
	config.Rules = readRules(root, config.Timezone, namesOf(config.Checks))
	root.Finish()
	return config
}

func readControls(root *yamlfile.Section) []address.Endpoint {
	hostLists := yamlfile.List(root, "controls", address.ListParser(0))
	return slices.Concat(hostLists...)
}

// eachNamed calls read for each key of a section whose keys are names that the user chose.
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

func parseKeepResults(text string) (time.Duration, error) {
	if strings.EqualFold(text, "forever") {
		return 0, nil
	}
	keep, err := units.ParseDuration(text)
	if err != nil || keep < 24*time.Hour {
		return 0, fmt.Errorf("%q is not a time of a day or more; write it as in 90d, or forever", text)
	}
	return keep, nil
}
