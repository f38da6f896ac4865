package accesskit

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/payload"
	"hpcanary/probes"
)

func TestTheRequestCountsTheLoginsOfACheckThatFails(t *testing.T) {
	t.Chdir(t.TempDir())
	const config = "state_dir: s\nclusters: {hawk: {login: {host: a.invalid, user: u}, batch: slurm}}\n" +
		"checks: {login: {kind: ssh, every: 1m}, batch: {kind: job, cron: '0,10,20 3 * * *'}}"
	if err := os.WriteFile("c.yaml", []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	plan, err := probes.Read("c.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := New(plan, plan.Config.Clusters[0], Options{}).Write("kit"); err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(filepath.Join("kit", "REQUEST.md"))
	if !strings.Contains(string(text), "at most 243 logins an hour to each login node, and 3 jobs an hour") {
		t.Errorf("got %s", text)
	}
}

func TestTheRequestListsAllThatThePolicyGrants(t *testing.T) {
	t.Chdir(t.TempDir())
	grants := payload.Grants{Payloads: []string{"uptime", "gpu"}, SoakCPUs: true, MaxSoakMemory: 1e9}
	if _, err := (Kit{Policy: agent.Policy{Grants: grants}}).Write("kit"); err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(filepath.Join("kit", "REQUEST.md"))
	for _, want := range []string{"uptime, gpu", "Keep the CPUs", "at most 1GB of memory"} {
		if !strings.Contains(string(text), want) {
			t.Errorf("%q is not in %s", want, text)
		}
	}
}
