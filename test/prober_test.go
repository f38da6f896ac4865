// Package test runs the built binary as an operator would: against the demo and
// servers on loopback, and against the lab's real OpenSSH, DNS and Slurm.
package test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"hpcanary/canary/sweep"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

// builds is a folder for the programs that the tests build.
var binary, builds string

func TestMain(m *testing.M) {
	if kind := os.Getenv("HPCANARY_BARE_LOOP"); kind != "" {
		bareLoop(kind)
	}
	dir, err := os.MkdirTemp("", "hpcanary-binary-")
	if err != nil {
		panic(err)
	}
	builds = dir
	binary = os.Getenv("HPCANARY")
	if binary == "" {
		binary = filepath.Join(dir, "hpcanary")
		if err := build(binary); err != nil {
			panic(err)
		}
	} else if filepath.Base(binary) != "hpcanary" { // the tests' shells find it on PATH
		panic("HPCANARY must be the path of a file named hpcanary")
	}
	code := m.Run()
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

func build(path string) error {
	cmd := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, "../cmd/hpcanary")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
}

// prober is a folder with a config, and a way to run a shell in it.
type prober struct {
	t       testing.TB
	dir     string
	shell   func(script string) *exec.Cmd
	started int
}

func newProber(t testing.TB, config string) *prober {
	t.Helper()
	p := &prober{t: t, dir: t.TempDir()}
	p.shell = func(script string) *exec.Cmd {
		cmd := exec.Command("sh", "-c", script)
		cmd.Dir, cmd.Env = p.dir, []string{"PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH"), "HOME=" + p.dir, "TMPDIR=" + p.dir}
		return cmd
	}
	t.Cleanup(func() { endStragglers(t, p.dir) })
	p.configure(config)
	return p
}

// endStragglers kills what was started with that home and still runs. An agent outlives
// its prober to finish a test, and would write to the folder while that is being removed.
func endStragglers(t testing.TB, home string) {
	t.Helper()
	eventually(t, "the processes in "+home+" to end", func() bool {
		processes, _ := os.ReadDir("/proc")
		none := true
		for _, entry := range processes {
			pid, err := strconv.Atoi(entry.Name())
			if err != nil {
				continue
			}
			environment, _ := os.ReadFile(filepath.Join("/proc", entry.Name(), "environ"))
			if slices.Contains(strings.Split(string(environment), "\x00"), "HOME="+home) {
				_, none = syscall.Kill(pid, syscall.SIGKILL), false
			}
		}
		return none
	})
}

func (p *prober) write(name, content string) {
	p.t.Helper()
	if err := os.WriteFile(filepath.Join(p.dir, name), []byte(content), 0o644); err != nil {
		p.t.Fatal(err)
	}
}

func (p *prober) configure(config string) {
	p.t.Helper()
	p.write("hpcanary.yaml", "state_dir: state\nlisten: 127.0.0.1:0\n"+config+"\n")
}

func commandLine(args []string) string {
	line := "hpcanary"
	for _, arg := range args {
		line += " " + process.Quote(arg)
	}
	return line
}

type ran struct {
	stdout, stderr string
	code           int
}

func (r ran) String() string { return fmt.Sprintf("exit %d\n%s%s", r.code, r.stdout, r.stderr) }

func execute(t testing.TB, cmd *exec.Cmd) ran {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	if strings.Contains(stderr.String(), "DATA RACE") {
		t.Error(stderr.String())
	}
	return ran{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func (p *prober) run(args ...string) ran {
	p.t.Helper()
	return execute(p.t, p.shell("exec "+commandLine(args)))
}

// probeOutput is the JSON of probe, status and history.
type probeOutput struct {
	t          testing.TB
	raw        ran
	Status     results.Status
	Daemon     bool
	Checks     []struct{ Check, Status, Reason, Message string }
	Results    []results.Result
	Decision   sweep.Decision
	Comparison sweep.Comparison
}

// parse also holds the exit status against the verdict.
func parse(t testing.TB, raw ran) probeOutput {
	t.Helper()
	parsed := probeOutput{t: t, raw: raw}
	if err := json.Unmarshal([]byte(raw.stdout), &parsed); err != nil {
		t.Fatalf("%v in %s", err, raw)
	}
	if want := map[results.Status]int{results.Warn: 1, results.Fail: 2, results.Unknown: 3}[parsed.Status]; raw.code != want {
		t.Fatalf("want exit %d, got %s", want, raw)
	}
	return parsed
}

func (p *prober) json(args ...string) probeOutput {
	p.t.Helper()
	return parse(p.t, p.run(append(args, "--format=json")...))
}

func (p *prober) probe(args ...string) probeOutput {
	p.t.Helper()
	return p.json(append([]string{"probe", "--deadline=150s"}, args...)...)
}

func (r probeOutput) of(check, target string) []results.Result {
	return slices.DeleteFunc(slices.Clone(r.Results), func(result results.Result) bool { return result.Check != check || result.Target != target })
}

// matches holds a result against "status", "status reason" or "status reason phase".
func matches(result results.Result, want string) bool {
	return strings.HasPrefix(fmt.Sprintf("%s %s %s ", result.Status, result.Reason, result.Phase), want+" ")
}

// expect finds the last result for "check" or "check target", and requires its finding and some words of its message.
func (r probeOutput) expect(subject, want string, words ...string) results.Result {
	r.t.Helper()
	check, target, _ := strings.Cut(subject, " ")
	found := r.of(check, target)
	if len(found) == 0 {
		r.t.Fatalf("no result for %s; the checks: %+v\n%s", subject, r.Checks, r.raw.stderr)
	}
	result := found[len(found)-1]
	if !matches(result, want) {
		r.t.Fatalf("%s: want %s, got %+v\n%s", subject, want, result.Finding, r.raw.stderr)
	}
	contains(r.t, result.Message, words...)
	return result
}

func (r probeOutput) expectAllPass() {
	r.t.Helper()
	for _, result := range r.Results {
		if result.Status != results.Pass {
			r.t.Fatalf("%s %s: %+v\n%s", result.Check, result.Target, result.Finding, r.raw.stderr)
		}
	}
	if r.raw.code != 0 || len(r.Results) == 0 {
		r.t.Fatalf("want a pass, got %s", r.raw)
	}
}

func contains(t testing.TB, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Fatalf("want %q in: %s", word, text)
		}
	}
}

func expectPhases(t testing.TB, result results.Result, want string) {
	t.Helper()
	var names []string
	for _, phase := range result.Phases {
		names = append(names, phase.Name)
	}
	if got := strings.Join(names, " "); got != want || result.Seconds <= 0 {
		t.Fatalf("%s %s: want the phases %s, got %v in %vs", result.Check, result.Target, want, result.Phases, result.Seconds)
	}
}

func note(result results.Result, name string) string {
	value, _ := result.Notes.Get(name)
	return value
}

func value(result results.Result, name string) float64 {
	number, _ := result.Values.Get(name)
	return number
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	// Most conditions start processes, so a long wait asks less often.
	for started := time.Now(); !condition(); time.Sleep(min(100*time.Millisecond+time.Since(started)/3, 1500*time.Millisecond)) {
		if time.Since(started) > 3*time.Minute {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// await waits for the daemon's status to hold a finding, as for expect.
func (p *prober) await(subject, want string, words ...string) (result results.Result) {
	p.t.Helper()
	check, target, _ := strings.Cut(subject, " ")
	defer func() {
		if p.t.Failed() {
			p.t.Logf("the last result was %+v", result.Finding)
		}
	}()
	eventually(p.t, subject+" to be "+want, func() bool {
		for _, result = range p.json("status", check).of(check, target) {
			return matches(result, want)
		}
		return false
	})
	contains(p.t, result.Message, words...)
	return result
}

// awaitRounds waits for a number of verdicts more than there are now, and returns the history.
func (p *prober) awaitRounds(check string, more int) (history probeOutput) {
	p.t.Helper()
	before := len(p.json("history", check).of(check, ""))
	eventually(p.t, fmt.Sprint(more, " more rounds of ", check), func() bool {
		history = p.json("history", check)
		return len(history.of(check, "")) >= before+more
	})
	return history
}

// background is an hpcanary that was started and not waited for.
type background struct {
	*prober
	cmd            *exec.Cmd
	pidFile        string
	stdout, stderr *plaintext.Tail
	ended          chan struct{}
}

func (p *prober) start(args ...string) *background {
	p.t.Helper()
	p.started++
	b := &background{
		prober: p, pidFile: fmt.Sprint("pid.", p.started), ended: make(chan struct{}),
		stdout: &plaintext.Tail{Limit: 1 << 20}, stderr: &plaintext.Tail{Limit: 1 << 20},
	}
	b.cmd = p.shell("echo $$ >" + b.pidFile + "; exec " + commandLine(args))
	b.cmd.Stdout = b.stdout
	b.cmd.Stderr = b.stderr
	b.cmd.WaitDelay = time.Second
	if err := b.cmd.Start(); err != nil {
		p.t.Fatal(err)
	}
	go func() {
		_ = b.cmd.Wait()
		close(b.ended)
	}()
	p.t.Cleanup(func() {
		if !b.hasEnded() {
			b.stop("TERM")
		}
		if p.t.Failed() || strings.Contains(b.stderr.String(), "DATA RACE") {
			p.t.Errorf("%v said:\n%s", args, b.stderr)
		}
	})
	return b
}

func (b *background) hasEnded() bool {
	select {
	case <-b.ended:
		return true
	default:
		return false
	}
}

func (b *background) signal(name string) {
	b.t.Helper()
	execute(b.t, b.shell("kill -"+name+" $(cat "+b.pidFile+")"))
}

func (b *background) wait() ran {
	b.t.Helper()
	eventually(b.t, "hpcanary to end", b.hasEnded)
	return ran{b.stdout.String(), b.stderr.String(), b.cmd.ProcessState.ExitCode()}
}

func (b *background) stop(signal string) ran {
	b.t.Helper()
	b.signal(signal)
	return b.wait()
}

// awaitLog returns the first group of the pattern, or all of the match.
func (b *background) awaitLog(pattern string) string {
	b.t.Helper()
	var match []string
	eventually(b.t, "the log to say "+pattern, func() bool {
		ended := b.hasEnded()
		match = regexp.MustCompile(pattern).FindStringSubmatch(b.stderr.String() + b.stdout.String())
		if match == nil && ended {
			b.t.Fatalf("it ended without saying %s", pattern)
		}
		return match != nil
	})
	return cmp.Or(match[len(match)-1], match[0])
}

func (p *prober) daemon() *background {
	p.t.Helper()
	b := p.start("run")
	b.awaitLog("msg=running")
	return b
}

// awaitIncident gives the id of the check's first. The store may be a second behind the daemon.
func (p *prober) awaitIncident(check string) string {
	p.t.Helper()
	var found figures
	eventually(p.t, "an incident of "+check, func() bool { found = p.figures("incident", "list", check); return len(found.Incidents) > 0 })
	return found.Incidents[0].ID
}
