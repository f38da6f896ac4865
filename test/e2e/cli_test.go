package e2e

import (
	"debug/elf"
	"os/exec"
	"strings"
	"testing"

	"hpcanary/test/harness"
)

func TestBadUseExitsThreeAndSaysWhatToDo(t *testing.T) {
	p := harness.NewProber(t, "checks: {port: {kind: tcp, targets: [127.0.0.1:1], suites: quick}}")
	refuses := func(line, words string) {
		t.Helper()
		if got := p.Run(strings.Fields(line)...); got.Code != 3 || got.Stdout != "" || !strings.Contains(got.Stderr, words) {
			t.Errorf("%s: %s", line, got)
		}
	}
	refuses("prob", "probe")
	refuses("probe --nope", "see hpcanary probe --help")
	refuses("probe prot", "did you mean port?")
	refuses("probe --suite quik", "did you mean quick?")
	refuses("probe --format xml", "choose from text, json")
	refuses("probe --deadline 20", "has no unit")
	refuses("probe --config none.yaml", "--config")
	refuses("status nope", "choose from port")
	refuses("history", "one check")
	refuses("history port --from 03/04/2027", "2027-03-09")
	refuses("demo --break everything", "login-down")
	refuses("completion", "takes the shell")
	refuses("completion bsah", "bsah")
	refuses("history port --from 1M", "minutes or months")
	refuses("agent", "only requests from a prober")
	p.Configure("clusters: {here: {batch: local}, grid: {batch: gridengine}}\nchecks: {a: {kind: job, cluster: here}, b: {kind: job, cluster: grid}}")
	refuses("probe a --reservation 7", "the check a runs where a job cannot name one")
	refuses("probe b --reservation maint", `"maint" is not a number`)
	p.Configure("checks:\n  a: {kind: dns}\n  b: {kind: tcp, targets: [x:1], evry: 1m}")
	for _, command := range []string{"validate", "probe", "run"} {
		refuses(command, "hpcanary.yaml:4: checks.a: query is missing; add it, as in query: login.example.org\nhpcanary.yaml:5: checks.b.evry: unknown key; did you mean every?\n")
	}
}

func TestProbePrintsATableAndNamesTheProblem(t *testing.T) {
	p := harness.NewProber(t, "checks:\n  open: {kind: tcp, targets: ["+harness.Listen(t, "")+"], suites: good}\n  shut: {kind: tcp, targets: [127.0.0.1:1]}")
	all := p.Run("probe")
	if all.Code != 2 || all.Stderr != "" || strings.Contains(all.Stdout, "\x1b") {
		t.Error(all)
	}
	harness.Contains(t, all.Stdout, "FAIL  1 fail, 1 pass", "FAIL shut 127.0.0.1:1: refused, in connect\n    127.0.0.1:1 refused the connection\n")
	if suite := p.Probe("--suite", "good"); len(suite.Checks) != 1 || suite.Raw.Code != 0 {
		t.Error(suite.Raw)
	}
	harness.Contains(t, p.Run("history", "shut").Stdout, "0/1", "Latest trouble")
}

func TestACommandDoesNotInheritTheSignalsThatProbeOutlasts(t *testing.T) {
	p := harness.NewProber(t, `checks: {pipe: {kind: command, command: "sh -c 'kill -PIPE $$'; test $? = 141"}}`)
	p.Probe().ExpectAllPass()
}

func TestAReportThatCannotBeWrittenIsAnError(t *testing.T) {
	p := harness.NewProber(t, "checks: {port: {kind: tcp, targets: ['127.0.0.1:1']}}")
	p.Probe()
	if full := harness.Execute(t, p.Shell("hpcanary report >/dev/full")); full.Code != 3 || !strings.Contains(full.Stderr, "no space left") {
		t.Error(full)
	}
}

func TestProbeShowsProgressOnATerminal(t *testing.T) {
	script, err := exec.LookPath("script")
	harness.Needs(t, "util-linux's script command", err == nil)
	p := harness.NewProber(t, "checks: {slow: {kind: tcp, targets: ["+harness.Listen(t, "")+"], expect: hello, timeout: 3s}}")
	shown := harness.Execute(t, p.Shell("TERM=xterm "+script+" -qec 'hpcanary probe' /dev/null")).Stdout
	progress, table, erased := strings.Cut(shown[strings.LastIndex(shown, "0 of 1 done")+1:], "\x1b[J")
	if !erased || !strings.Contains(progress, "slow  running") || !strings.Contains(table, "FAIL") {
		t.Errorf("got %q", shown)
	}
}

func TestTheBinaryIsStatic(t *testing.T) {
	harness.Contains(t, harness.NewProber(t, "").Run("version").Stdout, "hpcanary ", "agent protocol 1, schema 2")
	harness.Contains(t, harness.NewProber(t, "").Run("--version").Stdout, "hpcanary ")
	file, err := elf.Open(harness.Binary)
	if err != nil {
		t.Skip("this system does not use ELF")
	}
	defer file.Close()
	if libraries, err := file.ImportedLibraries(); err != nil || len(libraries) > 0 {
		t.Errorf("it needs %v, %v", libraries, err)
	}
}
