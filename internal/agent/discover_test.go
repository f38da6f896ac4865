package agent

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"hpcanary/internal/agent/batch"
)

func TestDiscoveryTriesFoldersWithAClientBeforeModules(t *testing.T) {
	installed, empty := t.TempDir(), t.TempDir()
	if err := os.WriteFile(filepath.Join(installed, "submit"), nil, 0o700); err != nil {
		t.Fatal(err)
	}
	installs := []batch.Install{
		{Modules: []string{"a"}},
		{Submit: "submit", Folders: []string{empty, installed}, Modules: []string{"b"}},
	}
	want := []string{"export PATH=" + installed + ":$PATH", "module load a", "module load b"}
	if got := setupLines(installs, true); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if got := setupLines(installs, false); !slices.Equal(got, want[:1]) {
		t.Errorf("on a host without modules, got %q", got)
	}
}

// A site with several batch systems must go on finding the same one. A new dialect may come anywhere in the order.
func TestDiscoveryKeepsItsOrderOfModules(t *testing.T) {
	want := []string{"slurm", "pbs", "torque", "sge"}
	var got []string
	for _, install := range batch.Installs() {
		for _, module := range install.Modules {
			if slices.Contains(want, module) {
				got = append(got, module)
			}
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

// The clients of Grid Engine are installed and were never set up. Those of PBS are on PATH only in a login shell.
func TestDiscoveryPicksTheBatchSystemThatAnswers(t *testing.T) {
	system, site := t.TempDir(), t.TempDir()
	for path, script := range map[string]string{
		filepath.Join(system, "qhost"):  "echo 'error: cell directory does not exist' >&2; exit 1",
		filepath.Join(site, "pbsnodes"): `printf 'c1\n     state = free\n'`,
		filepath.Join(site, "qstat"):    `printf 'Server: ctl\n    default_queue = q\nQueue: q\n    enabled = True\n'`,
	} {
		if err := os.WriteFile(path, []byte("#!/bin/sh\n"+script+"\n"), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", system)
	t.Setenv("SHELL", "/bin/false")
	login := environment{"PATH=" + site + ":" + system}
	for requested, want := range map[string]string{"": "pbs", "pbs": "pbs", "gridengine": "gridengine"} {
		var s server
		s.Site.Batch = requested
		offer := s.searchForBatch(t.Context(), login)
		if offer == nil || offer.dialect.Name != want || offer.setup != "" {
			t.Errorf("asked for %q: got %+v", requested, offer)
		}
	}
}
