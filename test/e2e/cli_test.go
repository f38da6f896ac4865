package e2e

import (
	"debug/elf"
	"strings"
	"testing"

	"hpcanary/test/harness"
)

func TestBadUseExitsThreeAndSaysWhatToDo(t *testing.T) {
	p := harness.NewProber(t, "checks: {port: {kind: tcp, targets: [127.0.0.1:1], suites: quick}}")
	refuses := func(line, words string) {
		t.Helper()
		got := p.Run(strings.Fields(line)...)
		if got.Code != 3 || got.Stdout != "" || !strings.Contains(got.Stderr, words) {
			t.Errorf("%s: %s", line, got)
		}
	}
	refuses("prob", "probe")
	refuses("probe --nope", "see hpcanary probe --help")
	refuses("probe prot", "did you mean port?")
	refuses("probe --suite quik", "did you mean quick?")
	refuses("probe --format spreadsheet", "choose from text, json")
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

	p.Configure(`clusters: {here: {batch: local}, grid: {batch: gridengine}}
checks: {a: {kind: job, cluster: here}, b: {kind: job, cluster: grid}}`)
	refuses("probe a --reservation 7", "the check a runs where a job cannot name one")
	refuses("probe b --reservation a;b", `"a;b" is not a name`)

	p.Configure(`checks:
  a: {kind: dns}
  b: {kind: tcp, targets: [x:1], evry: 1m}`)
	const bothMistakes = "hpcanary.yaml:4: checks.a: query is missing; add it, as in query: login.example.org\n" +
		"hpcanary.yaml:5: checks.b.evry: unknown key; did you mean every?\n"
	for _, command := range []string{"validate", "probe", "run"} {
		refuses(command, bothMistakes)
	}
}

func TestProbePrintsATableAndNamesTheProblem(t *testing.T) {
	p := harness.NewProber(t, `checks:
  open: {kind: tcp, targets: [`+harness.Listen(t, "")+`], suites: good}
  shut: {kind: tcp, targets: [127.0.0.1:1]}`)
	all := p.Run("probe")
	if all.Code != 2 || all.Stderr != "" || strings.Contains(all.Stdout, "\x1b") {
		t.Error(all)
	}
	harness.Contains(t, all.Stdout,
		"FAIL  1 fail, 1 pass",
		"FAIL shut 127.0.0.1:1: refused, in connect\n    127.0.0.1:1 refused the connection\n")

	suite := p.Probe("--suite", "good")
	if len(suite.Checks) != 1 || suite.Raw.Code != 0 {
		t.Error(suite.Raw)
	}
	harness.Contains(t, p.Run("history", "shut").Stdout, "0/1", "Latest trouble")
}

// hpcanary survives SIGPIPE. A site's command must still die of it, which its shell reports as 141.
func TestACommandDoesNotInheritTheSignalsThatProbeOutlasts(t *testing.T) {
	p := harness.NewProber(t, `checks: {pipe: {kind: command, command: "sh -c 'kill -PIPE $$'; test $? = 141"}}`)
	p.Probe().ExpectAllPass()
}

func TestAReportThatCannotBeWrittenIsAnError(t *testing.T) {
	p := harness.NewProber(t, "checks: {port: {kind: tcp, targets: ['127.0.0.1:1']}}")
	p.Probe()
	harness.ExpectError(t, p.Script("hpcanary report >/dev/full"), "no space left")
}

func TestProbeShowsProgressOnATerminal(t *testing.T) {
	script := harness.NeedsProgram(t, "script") // util-linux's, which gives a command a terminal
	silent := harness.Listen(t, "")
	p := harness.NewProber(t, "checks: {slow: {kind: tcp, targets: ["+silent+"], expect: hello, timeout: 3s}}")
	shown := p.Script("TERM=xterm " + script + " -qec 'hpcanary probe' /dev/null").Stdout

	const eraseBelow = "\x1b[J"
	fromLastProgress := shown[strings.LastIndex(shown, "0 of 1 done")+1:]
	progress, table, wasErased := strings.Cut(fromLastProgress, eraseBelow)
	if !wasErased || !strings.Contains(progress, "slow  running") || !strings.Contains(table, "FAIL") {
		t.Errorf("got %q", shown)
	}
}

func TestTheBinaryIsStatic(t *testing.T) {
	p := harness.NewProber(t, "")
	harness.Contains(t, p.Run("version").Stdout, "hpcanary ", "agent protocol 1, schema 3")
	harness.Contains(t, p.Run("--version").Stdout, "hpcanary ")

	file, err := elf.Open(harness.Binary)
	if err != nil {
		t.Skip("this system does not use ELF")
	}
	defer file.Close()
	libraries, err := file.ImportedLibraries()
	if err != nil || len(libraries) > 0 {
		t.Errorf("it needs %v, %v", libraries, err)
	}
}
