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
	found := &Discovery{
		Platform: runtime.GOOS + "/" + runtime.GOARCH,
		Setup:    s.Site.Setup,
		Ports:    payload.ActivePorts(),
	}
	// Any setup line, even "true", starts a login shell. That is where sites set PATH and name their folders.
	login, err := environmentWith(ctx, "", cmp.Or(s.Site.Setup, "true"))
	if err != nil {
		login = os.Environ()
		if s.Site.Setup != "" {
			found.SetupFailure = err.Error()
		}
	}
	s.searchForBatch(ctx, login, found)
	_, found.HasMPI = login.find("mpicc")

	home, _ := os.UserHomeDir() // without one, only the other folders are tried
	var folders []string
	for _, variable := range []string{"SCRATCH", "WORK", "WORKDIR", "DATA"} {
		folders = append(folders, login.value(variable))
	}
	found.Mounts = payload.SharedMounts(ctx, accountName(), home, folders...)
	return found
}

// searchForBatch tries one environment after another, until a batch system is found in one.
func (s *server) searchForBatch(ctx context.Context, login environment, found *Discovery) {
	if s.Site.Setup != "" {
		s.findBatch(ctx, login, found)
		return
	}
	for _, env := range []environment{os.Environ(), login} {
		if s.findBatch(ctx, env, found) {
			return
		}
	}
	// An account may have its PATH set only for its own shell, such as csh.
	ownShell, err := loginEnvironment(ctx, cmp.Or(os.Getenv("SHELL"), "/bin/sh"), "")
	if err == nil && s.findBatch(ctx, ownShell, found) {
		return
	}
	if s.policy == nil { // a policy allows only its own setup line
		s.findSetup(ctx, login, found)
	}
}

// findBatch notes the batch system that the environment offers, and reports whether there is one.
func (s *server) findBatch(ctx context.Context, env environment, found *Discovery) bool {
	dialect, known := batch.Find(s.chooseBatch(ctx, env))
	found.Batch = dialect.Name
	if dialect.Entitlement != nil {
		host := s.batchHost(env.without(dialect.Disturbs))
		found.Entitlement = dialect.Entitlement(ctx, host)
	}
	return known
}

// chooseBatch chooses among the batch systems whose clients are installed. It prefers the one
// that the request names, then the first that this host could submit to, and then the first of all.
func (s *server) chooseBatch(ctx context.Context, env environment) string {
	var requested, firstReady, firstInstalled string
	for _, name := range batch.Names() {
		dialect, _ := batch.Find(name)
		_, hasClient := env.find(dialect.Client)
		if dialect.SingleHost || !hasClient {
			continue
		}
		host := s.batchHost(env.without(dialect.Disturbs))
		err := dialect.Open(host).Ready(ctx)
		if err != nil && fault.From(err).Reason == results.ReasonAgent {
			continue // the clients are those of another system with the same commands, or some are missing
		}
		firstInstalled = cmp.Or(firstInstalled, name)
		if err == nil {
			firstReady = cmp.Or(firstReady, name)
		}
		if name == s.Site.Batch {
			requested = name
		}
	}
	return cmp.Or(requested, firstReady, firstInstalled)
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
