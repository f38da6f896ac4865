package agent

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// Discovery is what a login node shows of its cluster. Finding it changes nothing there.
type Discovery struct {
	Platform string `json:"platform"`
	// Batch is empty if no batch system was found. Setup is the line that finds its commands, if one is needed.
	Batch string `json:"batch,omitempty"`
	Setup string `json:"setup,omitempty"`
	// SetupFailure says why the request's own setup line did not run.
	SetupFailure string `json:"setup_failure,omitempty"`
	batch.Entitlement
	Mounts []payload.SharedMount `json:"mounts,omitempty"`
	// Ports are the node's active InfiniBand ports, with their rates.
	Ports  []string `json:"ports,omitempty"`
	HasMPI bool     `json:"has_mpi,omitempty"`
}

func (s *server) discover(ctx context.Context) *Discovery {
	found := &Discovery{Platform: runtime.GOOS + "/" + runtime.GOARCH, Setup: s.Site.Setup, Ports: payload.ActivePorts()}
	// "true" has a login shell run, which is where sites set PATH and name their folders.
	env, err := environmentWith(ctx, "", cmp.Or(s.Site.Setup, "true"))
	if err != nil && s.Site.Setup != "" {
		found.SetupFailure = err.Error()
	}
	if err != nil {
		env = os.Environ()
	}
	if s.Site.Setup != "" {
		s.findBatch(ctx, env, found)
	} else if !s.findBatch(ctx, os.Environ(), found) && !s.findBatch(ctx, env, found) && !s.findInOwnShell(ctx, found) && s.policy == nil {
		s.findSetup(ctx, env, found)
	}
	_, found.HasMPI = env.find("mpicc")
	home, _ := os.UserHomeDir() // without one, only the other folders are tried
	found.Mounts = payload.SharedMounts(ctx, accountName(), home, env.value("SCRATCH"), env.value("WORK"), env.value("WORKDIR"), env.value("DATA"))
	return found
}

// findBatch chooses among the systems whose clients are there, and are not a sibling's of the same name:
// the one that the request names, or else the first that this host could submit to, or else the first.
func (s *server) findBatch(ctx context.Context, env environment, found *Discovery) bool {
	var named, ready, installed string
	for _, name := range batch.Names() {
		dialect, _ := batch.Find(name)
		if _, isThere := env.find(dialect.Client); dialect.SingleHost || !isThere {
			continue
		}
		trouble := fault.From(dialect.Open(s.batchHost(env.without(dialect.Disturbs))).Ready(ctx))
		if trouble != nil && trouble.Reason == results.ReasonAgent {
			continue
		}
		installed = cmp.Or(installed, name)
		if trouble == nil {
			ready = cmp.Or(ready, name)
		}
		if name == s.Site.Batch {
			named = name
		}
	}
	dialect, known := batch.Find(cmp.Or(named, ready, installed))
	found.Batch = dialect.Name
	if dialect.Entitlement != nil {
		found.Entitlement = dialect.Entitlement(ctx, s.batchHost(env.without(dialect.Disturbs)))
	}
	return known
}

// findInOwnShell is for an account whose PATH is set only for csh.
func (s *server) findInOwnShell(ctx context.Context, found *Discovery) bool {
	env, err := loginEnvironment(ctx, cmp.Or(os.Getenv("SHELL"), "/bin/sh"), "")
	return err == nil && s.findBatch(ctx, env, found)
}

// findSetup tries the folders where vendors put the clients, and then the site's modules.
func (s *server) findSetup(ctx context.Context, login environment, found *Discovery) {
	hasModules := login.value("MODULEPATH") != ""
	for _, line := range setupLines(batch.Installs(), hasModules) {
		env, err := environmentWith(ctx, "", line)
		if err == nil && s.findBatch(ctx, env, found) {
			found.Setup = line
			return
		}
	}
}

// setupLines lists the setup lines that are worth trying on this host.
func setupLines(installs []batch.Install, hasModules bool) []string {
	var lines []string
	for _, install := range installs {
		for _, folder := range install.Folders {
			if _, err := exec.LookPath(filepath.Join(folder, install.Submit)); err == nil {
				lines = append(lines, "export PATH="+folder+":$PATH")
			}
		}
	}
	if !hasModules {
		return lines
	}
	for _, install := range installs {
		for _, module := range install.Modules {
			lines = append(lines, "module load "+module)
		}
	}
	return lines
}
