package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"hpcanary/internal/store"
	"hpcanary/probes"
)

// configFile is the --config flag.
type configFile struct{ path string }

// find falls back on the usual places, and sets the path to the one that it finds.
func (f *configFile) find() (string, error) {
	if f.path != "" {
		return f.path, nil
	}
	for _, path := range []string{"hpcanary.yaml", "/etc/hpcanary/hpcanary.yaml"} {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			f.path = path
			return path, nil
		}
	}
	return "", errors.New("there is no ./hpcanary.yaml or /etc/hpcanary/hpcanary.yaml; " +
		"write one with hpcanary init USER@HOST, name one with --config FILE, or try hpcanary demo")
}

// plan is for commands that run checks, and so need the login keys.
func (f *configFile) plan() (*probes.Plan, error) { return f.loadWith(probes.Load) }

// read is for commands that only read results, and so need no key.
func (f *configFile) read() (*probes.Plan, error) { return f.loadWith(probes.Read) }

// planWithSecrets is plan, and also requires the secrets of the outputs. A probe by hand must not need those.
func (f *configFile) planWithSecrets() (*probes.Plan, error) { return requireSecrets(f.plan()) }

// readWithSecrets is read, and also requires the secrets of the outputs.
func (f *configFile) readWithSecrets() (*probes.Plan, error) { return requireSecrets(f.read()) }

func (f *configFile) loadWith(load func(path string) (*probes.Plan, error)) (*probes.Plan, error) {
	path, err := f.find()
	if err != nil {
		return nil, err
	}
	plan, err := load(path)
	if _, isUnreadable := errors.AsType[*fs.PathError](err); isUnreadable {
		return nil, fmt.Errorf("cannot read the config: %w; name a readable file with --config", err)
	}
	if err != nil {
		return nil, err
	}
	if !plan.Config.StatesVantage { // the state folder remembers the prober's name, so that renaming the host changes no history
		plan.Config.Vantage = store.VantageOf(plan.Config.StateDir, plan.Config.Vantage)
	}
	return plan, nil
}

func requireSecrets(plan *probes.Plan, err error) (*probes.Plan, error) {
	if err != nil {
		return nil, err
	}
	plan.Config.Outputs.RejectUnreadable()
	return plan, plan.Config.File.Err()
}
