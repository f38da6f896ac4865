package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"hpcanary/test/harness"
)

func runStep(name, commands string, more ...string) string {
	return "{" + strings.Join(append([]string{"name: " + name, "run: " + strconv.Quote(commands)}, more...), ", ") + "}"
}

func journeyOf(steps ...string) string {
	return "{kind: journey, steps: [" + strings.Join(steps, ", ") + "]}"
}

func TestAJourneyPassesOnlyIfEveryCommandOfEveryStepDoes(t *testing.T) {
	t.Parallel()
	cases := []struct{ check, want, words string }{
		{journeyOf(runStep("a", "x=1; f() { :; }; mkdir d; cd d"), runStep("b", `f; echo $x ${PWD##*/}`, "expect: ^1 d$")), "pass", ""},
		{journeyOf(runStep("a", "echo a.b", "keep: {id: '(.+)'}"), runStep("b", "echo a-b", "expect: '${id}'")), "fail mismatch b", ""},
		{journeyOf(runStep("a", "echo '$(id) `x`'", "keep: {id: '(.+)'}"), runStep("b", `test "${#id}" = 9`)), "pass", ""},
		{journeyOf(runStep("a", "true"), runStep("b", "ls /gone\ntrue")), "fail exit b", "No such file"},
		{journeyOf(runStep("a", "false | cat")), "fail exit a", "status 1"},
		{journeyOf(runStep("a", "exit 0; ls"), runStep("b", "true")), "fail exit a", "left the shell"},
		{journeyOf(runStep("a", "exec true")), "fail exit a", "left the shell"},
		{journeyOf(runStep("a", "ls /gone && true\ntrue")), "fail exit a", "No such file"},
		{journeyOf(runStep("a", "cat; exec >/dev/null 2>&1; set -xv"), runStep("b", "sleep 600 &")), "pass", ""},
		{journeyOf(runStep("a", "echo the cause; seq 500000; echo the end; false")), "fail exit a", "the cause"},
		{journeyOf(runStep("a", "echo WRONG >&2", "reject: WRONG")), "fail mismatch a", "rejected"},
		{journeyOf(runStep("a", "echo x >>n; test $(wc -l <n) = 3", "wait: 1m")), "pass", ""},
		{journeyOf(runStep("a", "echo not yet; false", "wait: 1s")), "fail exit a", `"not yet", after waiting`},
		{journeyOf(runStep("a", "mkdir d; cd d; touch lock"), runStep("b", "test ! -e lock", "wait: 1s")), "fail exit b", "after waiting"},
		{journeyOf(runStep("a", "f() { test -e ok; }; (until [ -e go ]; do sleep 0.1; done; touch ok) &"),
			runStep("b", "x=1; f || { touch go; false; }; mkdir d; cd d", "wait: 1m"),
			runStep("c", "type f; test $x${PWD##*/} = 1d")), "pass", ""},
		{journeyOf(runStep("a", "exit 0; ls", "wait: 1s")), "fail exit a", "left the shell"},
		{journeyOf(runStep("a", "export x=$(ls /gone)", "wait: 1s")), "fail exit a", "No such file"},
		{journeyOf(runStep("a", "set +e\nfalse\ntest $? = 0")), "fail exit a", "status 1"},
		{journeyOf(runStep("a", "set +e\nfalse", "wait: 1s")), "fail exit a", "status 1"},
		{journeyOf(runStep("a", "set +o pipefail"), runStep("b", "false | cat")), "fail exit b", "status 1"},
		{journeyOf(runStep("a", "set -x; : word", "expect: word")), "fail mismatch a", ""},
		{journeyOf(runStep("a", "set -x", "reject: 'exit|hpcanary'"), runStep("b", ": word", "expect: word")), "fail mismatch b", ""},
		{journeyOf(runStep("a", "exec 3>f 5>f 6>f 7>f"), runStep("b", "echo x", "expect: x", "wait: 1s")), "pass", ""},
		{journeyOf(runStep("a", "grep -q x /dev/null && true\ntrue")), "fail exit a", "at the command grep -q x /dev/null"},
		{journeyOf(runStep("a", "x=2.5\ntest $((x * 8)) -gt 1 || exit 1\ntrue")), "fail exit a", "2.5"},
		{journeyOf(runStep("a", "false && true")), "fail exit a", "status 1"},
		{journeyOf(runStep("a", "echo WRONG; seq 2000000", "reject: WRONG")), "unknown agent a", "too long"},
		{journeyOf(runStep("a", "n=0; exit $n"), runStep("b", "n=3; exit $n")), "fail exit b", "status 3"},
		{journeyOf(runStep("a", "! grep -q ERROR gone.log")), "fail exit a", "No such file"},
		{journeyOf(runStep("a", "false | tee log")), "fail exit a", "at the command before | tee log"},
		{journeyOf(runStep("a", "export CC=$(command -v gone)")), "fail exit a", "at the command $(command -v gone)"},
		{journeyOf(runStep("a", "seq 500000 | head -1")), "fail exit a", "reader left early"},
		{journeyOf(runStep("a", "no-such-program")), "unknown exit a", "not found"},
	}
	config := "checks:\n"
	for i, one := range cases {
		config += fmt.Sprintf("  j%d: %s\n", i, one.check)
	}
	p := harness.NewProber(t, config)
	probed := p.Probe()
	for i, one := range cases {
		probed.Expect(fmt.Sprint("j", i), one.want, one.words)
	}
	harness.ExpectPhases(t, probed.Expect("j0", "pass"), "a shell b")
	if left, _ := filepath.Glob(filepath.Join(p.Dir, "journey-*")); left != nil {
		t.Errorf("it has left %v", left)
	}
}

func TestAJourneyCleansUpAfterAFailureATimeoutAndAKill(t *testing.T) {
	t.Parallel()
	configWith := func(keys, last string) string {
		steps := runStep("make", `cd; file=made; touch "$file"`) + ", " + runStep("last", last)
		cleanup := runStep("first", `touch ~/"$never_set"wrong`) + ", " + runStep("second", `rm "$file"`)
		return "checks: {j: {kind: journey, " + keys + "steps: [" + steps + "], cleanup: [" + cleanup + "]}}"
	}
	p := harness.NewProber(t, configWith("", "false"))
	has := func(name string) bool {
		_, err := os.Stat(filepath.Join(p.Dir, name))
		return err == nil
	}
	isClean := func() bool { return !has("made") && !has("wrong") }
	expect := func(want string, words ...string) {
		t.Helper()
		p.Probe().Expect("j", want, words...)
		if !isClean() {
			t.Errorf("after %s it has not cleaned up", want)
		}
	}
	expect("fail exit last", "cleaning up failed too, at first")
	p.Configure(configWith("", "true"))
	expect("fail exit first", "never_set")
	p.Configure(configWith("timeout: 4s, ", "echo stuck; sleep 600"))
	expect("fail timeout last", "stuck")

	p.Configure(configWith("", "touch ~/running; sleep 600"))
	for _, signal := range []string{"TERM", "KILL"} {
		daemon := p.Start("probe")
		harness.Eventually(t, "the last step", func() bool { return has("running") })
		daemon.Stop(signal)
		harness.Eventually(t, "the cleanup after "+signal, isClean)
		p.MustScript("rm running")
	}
}

func TestAJourneysReportGivesAResultForEachTest(t *testing.T) {
	t.Parallel()
	p := harness.NewProber(t, "")
	probe := func(name, report, ending string) harness.ProbeOutput {
		p.Write("source", report)
		p.Configure("checks: {suite: " + journeyOf(runStep("tests", "cp ~/source "+name+"; "+ending, "report: "+name)) + "}")
		return p.Probe()
	}
	const head = `{"name": "%s", "system": "hawk", "partition": "cpu", "environ": "gnu", "result": "%s", "low": -Infinity`
	test := func(name, result string) string { return fmt.Sprintf(head, name, result) + `, "fail_phase": null}` }
	run := func(tests ...string) string { return `{"runs": [{"testcases": [` + strings.Join(tests, ",") + `]}]}` }
	failed := fmt.Sprintf(head, "stream", "fail") + `, "fail_phase": "performance", "fail_reason": "too slow"}`
	probed := probe("r.json", run(test("hello", "pass"), test("gpu", "skip"), failed), "exit 1")
	probed.Expect("suite", "fail mismatch tests", "1 of 2 targets pass", "stream @hawk:cpu+gnu: performance: too slow")
	probed.Expect("suite hello @hawk:cpu+gnu", "pass")
	probe("r.json", run(test("hello", "pass")), "true").ExpectAllPass()
	probe("r.json", run(test("hello", "pass"), test("late", "abort")), "true").Expect("suite", "unknown untested")
	probe("r.json", run(test("hello", "pass")), "echo it crashed; exit 1").Expect("suite", "fail exit tests", "it crashed")
	probe("r.json", run(test("gpu", "skip")), "true").Expect("suite", "unknown untested", "no test")
	probe("r.json", run(test("hello", "pass")), "rm r.json").Expect("suite", "fail mismatch tests", "cannot be read")

	const junit = `<?xml version='1.0' encoding='utf8'?>
		<testsuites><testsuite><testcase name="a" time="1.5"/><testcase name="b"><error message="boom"/></testcase>`
	probe("r.xml", junit+"</testsuite></testsuites>", "true").ExpectOnly("suite", "b", "fail mismatch tests", "boom")
	for _, failure := range []string{
		`<testsuite name="b"><error message="setup died"/></testsuite>`, `<testcase name="b" status="fail"/>`,
		"<testcase name='b'><flakyFailure message='\xe4'/></testcase>",
	} {
		others := `<testsuites><testcase name="a"/><testcase name="c" status="disabled"/>`
		probe("r.xml", others+failure+"</testsuites>", "true").Expect("suite", "fail mismatch tests", "1 of 2 targets pass; b: ")
	}
	probe("r.xml", `<testsuite><testcase name="a"/>`, "true").Expect("suite", "fail mismatch tests", "cannot be read")
}

// recorder is a server that keeps all that it is sent.
type recorder struct {
	*httptest.Server
	mu    sync.Mutex
	heard strings.Builder
}

func newRecorder(t *testing.T, handle func(w http.ResponseWriter, r *http.Request, body string)) *recorder {
	server := &recorder{}
	server.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		server.mu.Lock()
		fmt.Fprintln(&server.heard, r.Method, r.URL, r.Header, string(body))
		server.mu.Unlock()
		handle(w, r, string(body))
	}))
	t.Cleanup(server.Close)
	return server
}

func (r *recorder) Heard() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.heard.String()
}

func TestASecretReachesNoOtherServerAndNoMessage(t *testing.T) {
	t.Parallel()
	const secret = `hunter2"&<x>`
	other := newRecorder(t, func(http.ResponseWriter, *http.Request, string) {})
	own := newRecorder(t, func(w http.ResponseWriter, r *http.Request, body string) {
		switch status, _ := strconv.Atoi(r.URL.Path[1:]); {
		case r.URL.Path == "/value":
			fmt.Fprint(w, "path=.other.invalid/ and up=.. and id=a&b")
		case status == http.StatusBadGateway:
			http.Error(w, `"\u0068unter2\"&<x>"`, status)
		case status == http.StatusInternalServerError:
			http.Error(w, fmt.Sprint("it broke on ", r.Header["Authorization"], r.Header["X-Key"], body), status)
		case status > 0:
			http.Redirect(w, r, other.URL, status)
		}
	})
	const both = "token_file: secret, secret_file: secret, headers: {X-Key: '${secret}'}"
	step := func(path, keys string) string {
		return "{name: ask, http: {url: '" + own.URL + path + "', " + keys + "}}"
	}
	keep := "{name: keep, http: '" + own.URL + "/value', keep: {path: 'path=(\\S+)', id: 'id=(.*)', up: 'up=(..)'}}"
	p := harness.NewProber(t, strings.Join([]string{"checks:",
		"moved: {kind: http, url: '" + own.URL + "/302', " + both + "}",
		"posted: {kind: http, url: '" + own.URL + "/307', send: 'p=${secret}', secret_file: secret}",
		"json: " + journeyOf(step("/500", `send: '{"p": "${secret}"}', `+both)),
		"basic: " + journeyOf(step("/500", "user: me, password_file: secret, send: 'p=${secret}', secret_file: secret")),
		"query: " + journeyOf(keep, step("/x?id=${id}", "method: put")),
		"escaped: " + journeyOf(step("/502", both)),
		"up: " + journeyOf(keep, step("/x/${up}/y", "method: delete")),
		"undone: " + journeyOf(step("/302", "method: delete")),
		"elsewhere: " + journeyOf(keep, step("${path}", both)),
	}, "\n  "))
	p.Write("secret", "\ufeff"+secret+"\r\n")
	probed := p.Probe()
	probed.Expect("moved", "pass")
	probed.Expect("posted", "fail mismatch", "not sent the request's body")
	probed.Expect("json", "fail mismatch ask", "it broke on [Bearer [hidden]]")
	probed.Expect("basic", "fail mismatch ask", "p=[hidden]")
	probed.Expect("query", "pass")
	probed.Expect("elsewhere", "fail mismatch ask", "not a path")
	probed.Expect("escaped", "fail mismatch ask", `"[hidden]"`)
	probed.Expect("up", "fail mismatch ask", "not a path")
	probed.Expect("undone", "fail mismatch ask", "has not carried it out")
	basic := base64.StdEncoding.EncodeToString([]byte("me:" + secret))
	harness.Contains(t, own.Heard(), "Bearer "+secret, "p=hunter2%22%26%3Cx%3E", `"hunter2\"`, "PUT /x?id=a%26b", basic)
	harness.Contains(t, other.Heard(), "GET /")
	harness.Lacks(t, other.Heard()+probed.Raw.String()+p.Run("export").Stdout, "hunter2", basic, "Referer")
}

func TestCleaningUpDoesNotSendARefusedPasswordAgain(t *testing.T) {
	t.Parallel()
	server := newRecorder(t, func(w http.ResponseWriter, _ *http.Request, _ string) { w.WriteHeader(http.StatusUnauthorized) })
	request := "http: {url: '" + server.URL + "', user: me, password_file: secret}"
	p := harness.NewProber(t, "checks: {j: {kind: journey, every: 1s, timeout: 20s, steps: ["+runStep("a", "false")+"], "+
		"cleanup: [{name: b, "+request+"}, {name: c, "+request+"}]}}")
	p.Write("secret", "wrong")
	p.StartDaemon()
	harness.Eventually(t, "a back-off", func() bool { return strings.Contains(p.Run("status", "j").Stdout, "backing off") })
	if sent := strings.Count(server.Heard(), "GET"); sent != 1 {
		t.Errorf("the password was sent %d times", sent)
	}
}

func TestATokenIsRenewedWhenItIsMissingNearItsEndOrRefused(t *testing.T) {
	t.Parallel()
	p := harness.NewProber(t, "")
	server := newRecorder(t, func(w http.ResponseWriter, r *http.Request, _ string) {
		good, _ := os.ReadFile(filepath.Join(p.Dir, "good"))
		if r.Header.Get("Authorization") != "Bearer "+string(good) {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	request := "url: '" + server.URL + "', token_file: token, renew: 'echo >>runs; cat good >token.new && mv token.new token'"
	p.Configure("checks: {a: {kind: http, " + request + "}, b: {kind: journey, steps: [{name: ask, http: {" + request + "}}]}}")
	lasting := func(life time.Duration) string {
		return "h." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp": %d}`, time.Now().Add(life).Unix())) + ".s"
	}
	expect := func(good string, runs int) {
		t.Helper()
		p.Write("good", good)
		p.Probe().ExpectAllPass()
		if got := len(p.Read("runs")); got != runs {
			t.Errorf("it has been renewed %d times, and not %d", got, runs)
		}
	}
	expect("opaque", 1)
	expect("opaque", 1)
	dated := lasting(time.Hour)
	expect(dated, 2)
	expect(dated, 2)
	p.MustScript("touch -d '3 hours ago' token")
	expect(lasting(2*time.Hour), 3)

	p.Write("token", lasting(-time.Second))
	p.MustScript("rm good")
	for range 2 {
		probed := p.Probe()
		probed.Expect("a", "unknown prober", "could not be renewed", "No such file")
		probed.Expect("b", "unknown prober", "could not be renewed")
	}
	if runs := len(p.Read("runs")); runs > 5 {
		t.Errorf("it has been tried %d times, with no pause", runs-3)
	}
}

func TestARenewCommandsComplaintLacksTheToken(t *testing.T) {
	t.Parallel()
	server := newRecorder(t, func(w http.ResponseWriter, _ *http.Request, _ string) { w.WriteHeader(http.StatusUnauthorized) })
	const token = "token_file: token, renew: 'echo bad $(cat token) >&2; false'"
	p := harness.NewProber(t, "checks: {a: {kind: http, url: '"+server.URL+"', "+token+"}}")
	p.Write("token", "hunter2")
	p.Probe().Expect("a", "unknown prober", "bad [hidden]")
}

func TestAWrongJourneyIsRefusedWithTheFix(t *testing.T) {
	t.Parallel()
	p := harness.NewProber(t, "")
	const url = "url: 'https://127.0.0.1/'"
	for check, words := range map[string]string{
		"{kind: journey}":                                                            "steps is missing",
		"{kind: journey, steps: []}":                                                 "could not fail",
		journeyOf("{name: a}"):                                                       "either run or http",
		journeyOf(runStep("a", "x"), runStep("a", "y")):                              "another step has that name",
		journeyOf(runStep("a", "if")):                                                "a shell cannot read",
		journeyOf(runStep("a", "cat <<END\n  END\nfalse")):                           "here-document",
		journeyOf(runStep("a", "[ -d x ] && cd x\nls")):                              "write if",
		journeyOf(runStep("a", "x=(1 2)", "wait: 1s"), runStep("b", "echo ${x[@]}")): "array of the step a",
		journeyOf(runStep("shell", "x")):                                             "such as shell-step",
		journeyOf(runStep("a", "x", "from: login")):                                  "set from for the check",
		journeyOf(runStep("a", "x", "expect: '.*'")):                                 "could never fail",
		journeyOf(runStep("a", "x", "keep: {id: 'id='}")):                            "one pair of parentheses",
		journeyOf(runStep("a", "x", "report: /tmp/r.xml")):                           "journey's own folder",
		journeyOf("{name: a, http: 'https://127.0.0.1/${id}'}"):                      "no earlier step keeps id",
		journeyOf("{name: a, http: 'https://${host}/'}"):                             "write it out",
		journeyOf("{name: a, http: {" + url + ", body: x}}"):                         "write send",
		"{kind: http, " + url + ", token: abc}":                                      "does not belong in the config",
		"{kind: http, " + url + ", headers: {Authorization: abc}}":                   "does not belong in the config",
		"{kind: http, " + url + ", send: '${secret}'}":                               "add secret_file",
		"{kind: http, url: 'https://127.0.0.1/?k=${secret}', secret_env: K}":         "takes no secret",
		"{kind: http, " + url + ", renew: fetch}":                                    "no file to renew",
	} {
		p.Configure("checks: {j: " + check + "}")
		harness.ExpectError(t, p.Run("validate"), words)
	}
}
