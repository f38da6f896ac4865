package test

import (
	"debug/elf"
	"os/exec"
	"strings"
	"testing"
)

func TestBadUseExitsThreeAndSaysWhatToDo(t *testing.T) {
	p := newProber(t, "checks: {port: {kind: tcp, targets: [127.0.0.1:1], suites: quick}}")
	refuses := func(line, words string) {
		t.Helper()
		if got := p.run(strings.Fields(line)...); got.code != 3 || got.stdout != "" || !strings.Contains(got.stderr, words) {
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
	p.configure("clusters: {here: {batch: local}, grid: {batch: gridengine}}\nchecks: {a: {kind: job, cluster: here}, b: {kind: job, cluster: grid}}")
	refuses("probe a --reservation 7", "the check a runs where a job cannot name one")
	refuses("probe b --reservation maint", `"maint" is not a number`)
	p.configure("checks:\n  a: {kind: dns}\n  b: {kind: tcp, targets: [x:1], evry: 1m}")
	for _, command := range []string{"validate", "probe", "run"} {
		refuses(command, "hpcanary.yaml:4: checks.a: query is missing; add it, as in query: login.example.org\nhpcanary.yaml:5: checks.b.evry: unknown key; did you mean every?\n")
	}
}

func TestProbePrintsATableAndNamesTheProblem(t *testing.T) {
	p := newProber(t, "checks:\n  open: {kind: tcp, targets: ["+listen(t, "")+"], suites: good}\n  shut: {kind: tcp, targets: [127.0.0.1:1]}")
	all := p.run("probe")
	if all.code != 2 || all.stderr != "" || strings.Contains(all.stdout, "\x1b") {
		t.Error(all)
	}
	contains(t, all.stdout, "FAIL  1 fail, 1 pass", "FAIL shut 127.0.0.1:1: refused, in connect\n    127.0.0.1:1 refused the connection\n")
	if suite := p.probe("--suite", "good"); len(suite.Checks) != 1 || suite.raw.code != 0 {
		t.Error(suite.raw)
	}
	contains(t, p.run("history", "shut").stdout, "0/1", "Latest trouble")
}

func TestACommandDoesNotInheritTheSignalsThatProbeOutlasts(t *testing.T) {
	p := newProber(t, `checks: {pipe: {kind: command, command: "sh -c 'kill -PIPE $$'; test $? = 141"}}`)
	p.probe().expectAllPass()
}

func TestAReportThatCannotBeWrittenIsAnError(t *testing.T) {
	p := newProber(t, "checks: {port: {kind: tcp, targets: ['127.0.0.1:1']}}")
	p.probe()
	if full := execute(t, p.shell("hpcanary report >/dev/full")); full.code != 3 || !strings.Contains(full.stderr, "no space left") {
		t.Error(full)
	}
}

func TestProbeShowsProgressOnATerminal(t *testing.T) {
	script, err := exec.LookPath("script")
	needs(t, "util-linux's script command", err == nil)
	p := newProber(t, "checks: {slow: {kind: tcp, targets: ["+listen(t, "")+"], expect: hello, timeout: 3s}}")
	shown := execute(t, p.shell("TERM=xterm "+script+" -qec 'hpcanary probe' /dev/null")).stdout
	progress, table, erased := strings.Cut(shown[strings.LastIndex(shown, "0 of 1 done")+1:], "\x1b[J")
	if !erased || !strings.Contains(progress, "slow  running") || !strings.Contains(table, "FAIL") {
		t.Errorf("got %q", shown)
	}
}

func TestTheBinaryIsStatic(t *testing.T) {
	contains(t, newProber(t, "").run("version").stdout, "hpcanary ", "agent protocol 1, schema 2")
	contains(t, newProber(t, "").run("--version").stdout, "hpcanary ")
	file, err := elf.Open(binary)
	if err != nil {
		t.Skip("this system does not use ELF")
	}
	defer file.Close()
	if libraries, err := file.ImportedLibraries(); err != nil || len(libraries) > 0 {
		t.Errorf("it needs %v, %v", libraries, err)
	}
}
