package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"hpcanary/results"
)

// MustRun returns what a command printed.
func (p *Prober) MustRun(args ...string) string {
	p.T.Helper()
	result := p.Run(args...)
	if result.Code != 0 {
		p.T.Fatalf("%v: %s", args, result)
	}
	return result.Stdout
}

func (p *Prober) MustScript(script string) {
	p.T.Helper()
	if done := Execute(p.T, p.Shell(script)); done.Code != 0 {
		p.T.Fatalf("%s: %s", script, done)
	}
}

// Prober is a folder with a config, and a way to run a shell in it.
type Prober struct {
	T       testing.TB
	Dir     string
	Shell   func(script string) *exec.Cmd
	started int
}

func NewProber(t testing.TB, config string) *Prober {
	t.Helper()
	p := &Prober{T: t, Dir: t.TempDir()}
	p.Shell = func(script string) *exec.Cmd {
		cmd := exec.Command("sh", "-c", script)
		cmd.Dir, cmd.Env = p.Dir, []string{"PATH=" + filepath.Dir(Binary) + ":" + os.Getenv("PATH"), "HOME=" + p.Dir, "TMPDIR=" + p.Dir}
		return cmd
	}
	t.Cleanup(func() { endStragglers(t, p.Dir) })
	p.Configure(config)
	return p
}

// endStragglers kills what was started with that home and still runs. An agent outlives
// its prober to finish a test, and would write to the folder while that is being removed.
func endStragglers(t testing.TB, home string) {
	t.Helper()
	Eventually(t, "the processes in "+home+" to end", func() bool {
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

func (p *Prober) Write(name, content string) {
	p.T.Helper()
	if err := os.WriteFile(filepath.Join(p.Dir, name), []byte(content), 0o644); err != nil {
		p.T.Fatal(err)
	}
}

func (p *Prober) Configure(config string) {
	p.T.Helper()
	p.Write("hpcanary.yaml", "state_dir: state\nlisten: 127.0.0.1:0\n"+config+"\n")
}

func (p *Prober) Run(args ...string) Output {
	p.T.Helper()
	return Execute(p.T, p.Shell("exec "+commandLine(args)))
}

func (p *Prober) JSON(args ...string) ProbeOutput {
	p.T.Helper()
	return ParseProbe(p.T, p.Run(append(args, "--format=json")...))
}

func (p *Prober) Probe(args ...string) ProbeOutput {
	p.T.Helper()
	return p.JSON(append([]string{"probe", "--deadline=150s"}, args...)...)
}

// Await waits for the daemon's status to hold a finding, as for expect.
func (p *Prober) Await(subject, want string, words ...string) (result results.Result) {
	p.T.Helper()
	check, target, _ := strings.Cut(subject, " ")
	defer func() {
		if p.T.Failed() {
			p.T.Logf("the last result was %+v", result.Finding)
		}
	}()
	Eventually(p.T, subject+" to be "+want, func() bool {
		for _, result = range p.JSON("status", check).ResultsOf(check, target) {
			return Matches(result, want)
		}
		return false
	})
	Contains(p.T, result.Message, words...)
	return result
}

// AwaitRounds waits for a number of verdicts more than there are now, and returns the history.
func (p *Prober) AwaitRounds(check string, more int) (history ProbeOutput) {
	p.T.Helper()
	before := len(p.JSON("history", check).ResultsOf(check, ""))
	Eventually(p.T, fmt.Sprint(more, " more rounds of ", check), func() bool {
		history = p.JSON("history", check)
		return len(history.ResultsOf(check, "")) >= before+more
	})
	return history
}

// Read gives "" for a file that is not there.
func (p *Prober) Read(name string) string {
	content, _ := os.ReadFile(filepath.Join(p.Dir, name))
	return string(content)
}
