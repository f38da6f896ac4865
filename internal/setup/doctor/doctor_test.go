package doctor

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/internal/setup/demo"
	"hpcanary/probes"
	"hpcanary/results"
)

func quietOptions() Options {
	return Options{Wait: time.Minute, OnStep: func(Step) {}, Log: slog.New(slog.DiscardHandler)}
}

// practiceConfig starts the demo's cluster on loopback with that fault, and returns the path of its config.
func practiceConfig(t *testing.T, fault demo.Fault) string {
	t.Helper()
	cluster, err := demo.Start(demo.Settings{Fault: fault, Listen: "127.0.0.1:0"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	// The demo's timeouts are too short for a busy machine.
	editConfig(t, cluster.Config, "every: 2s", "every: 1m")
	editConfig(t, cluster.Config, "every: 5s", "every: 1m")
	editConfig(t, cluster.Config, "timeout: 5s", "timeout: 1m")
	return cluster.Config
}

func editConfig(t *testing.T, path, old, replacement string) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil || !strings.Contains(string(text), old) {
		t.Fatalf("the config has no %q: %v", old, err)
	}
	writeFile(t, path, strings.ReplaceAll(string(text), old, replacement))
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	err := os.WriteFile(path, []byte(text), 0o600)
	if err != nil {
		t.Fatal(err)
	}
}

func examine(t *testing.T, path string, options Options) Report {
	t.Helper()
	plan, err := probes.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	report := Examine(t.Context(), plan, options)
	for _, step := range report.Steps {
		if (step.Fix == "") != (step.Status == results.Pass) {
			t.Errorf("a step has a fix unless it passes: %+v", step)
		}
	}
	return report
}

// expectStep looks for a step of that name and status, whose fix has those words.
func expectStep(t *testing.T, report Report, name string, status results.Status, fix string) {
	t.Helper()
	isWanted := func(step Step) bool {
		return step.Step == name && step.Status == status && strings.Contains(step.Fix, fix)
	}
	if !slices.ContainsFunc(report.Steps, isWanted) {
		t.Errorf("want %s %s with the fix %q, got %+v", name, status, fix, report.Steps)
	}
}

func TestAHealthyClusterPassesEveryStepInOrder(t *testing.T) {
	report := examine(t, practiceConfig(t, ""), quietOptions())
	var names []string
	for _, step := range report.Steps {
		names = append(names, step.Step)
	}
	const want = "config state name address key agent clock commands controller queue workdir queue workdir check listen"
	got := strings.Join(slices.Compact(names), " ")
	if report.Status != results.Pass || got != want {
		t.Errorf("got %s with the steps %s: %+v", report.Status, got, report.Steps)
	}
}

func TestEachFaultOfTheClusterHasItsStepAndFix(t *testing.T) {
	for _, test := range []struct {
		fault     demo.Fault
		step, fix string
		// untried is the step at which the walk stops, if it does.
		untried string
	}{
		{fault: "dns-servfail", step: "name", fix: "check the spelling of the host", untried: "key"},
		{fault: "login-down", step: "address", fix: "check the address and the port"},
		{fault: "hostkey", step: "address", fix: "ask the site for its fingerprint"},
		{fault: "key-refused", step: "key", fix: "check the user and the key", untried: "agent"},
		{fault: "nologin", step: "key", fix: "wait until logins are open", untried: "agent"},
		{fault: "bad-queue", step: "queue", fix: "no queue is named standard"},
		{fault: "scratch-unmounted", step: "check", fix: "hpcanary probe scratch shows each target"},
	} {
		t.Run(string(test.fault), func(t *testing.T) {
			report := examine(t, practiceConfig(t, test.fault), quietOptions())
			expectStep(t, report, test.step, results.Fail, test.fix)
			if test.untried != "" {
				expectStep(t, report, test.untried, results.Unknown, "mend that, and run doctor again")
			}
			if report.Status != results.Fail {
				t.Errorf("the report has the status %s", report.Status)
			}
		})
	}
}

func TestARefusedKeyIsSoonLeftAlone(t *testing.T) {
	path := practiceConfig(t, "key-refused")
	expectStep(t, examine(t, path, quietOptions()), "key", results.Unknown, "mend the above, and run doctor again")
	examine(t, path, quietOptions()) // an address is left alone after its second refusal
	expectStep(t, examine(t, path, quietOptions()), "key", results.Fail, "then add --retry-login")
}

func TestEachMistakeInTheConfigHasItsStepAndFix(t *testing.T) {
	for _, test := range []struct {
		name, old, replacement string
		step, fix              string
	}{
		{
			name: "no agent at that path",
			old:  "batch: local", replacement: "batch: local\n    agent: /dev/null/hpcanary",
			step: "agent", fix: "check the path under agent",
		},
		{
			name: "a workdir that cannot be made",
			old:  "batch: local", replacement: "batch: local\n    workdir: /dev/null/work",
			step: "agent", fix: "set workdir to a folder that the account may write",
		},
		{
			name: "a state folder that is a file",
			old:  "state_dir: state", replacement: "state_dir: known_hosts",
			step: "state", fix: "set state_dir to a folder",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			path := practiceConfig(t, "")
			editConfig(t, path, test.old, test.replacement)
			expectStep(t, examine(t, path, quietOptions()), test.step, results.Fail, test.fix)
		})
	}
}

func TestWithNoJobsTheQueueIsLeftUntried(t *testing.T) {
	path := filepath.Join(t.TempDir(), "c.yaml")
	workdir := filepath.Join(t.TempDir(), "work")
	writeFile(t, path, "state_dir: s\nlisten: 127.0.0.1:0\nchecks: {batch: {kind: job}}\n"+
		"clusters: {here: {batch: local, workdir: "+workdir+"}}")
	options := quietOptions()
	options.NoJobs = true
	report := examine(t, path, options)
	expectStep(t, report, "commands", results.Pass, "")
	expectStep(t, report, "queue", results.Unknown, "run doctor without it")
}
