package accesskit

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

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
