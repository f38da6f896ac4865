package harness

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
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

// Prober is a place to run hpcanary in: a folder with a config, and a shell that starts there.
type Prober struct {
	T   testing.TB
	Dir string
	// Shell prepares a script to run in Dir, with the binary under test on PATH.
	Shell func(script string) *exec.Cmd
	// started counts the calls of Start, so that each process has a pid file of its own.
	started int
}

// NewProber makes a prober on this machine, in a temporary folder that is also its home.
func NewProber(t testing.TB, config string) *Prober {
	t.Helper()
	p := &Prober{T: t, Dir: t.TempDir()}
	p.Shell = func(script string) *exec.Cmd {
		cmd := exec.Command("sh", "-c", script)
		cmd.Dir = p.Dir
		cmd.Env = []string{
			"PATH=" + filepath.Dir(Binary) + ":" + os.Getenv("PATH"),
			"HOME=" + p.Dir,
			"TMPDIR=" + p.Dir,
		}
		return cmd
	}
	t.Cleanup(func() { killLeftovers(t, p.Dir) })
	p.Configure(config)
	return p
}

// killLeftovers kills what was started with that home and still runs. An agent outlives its prober to finish
// a measurement, and would write to the folder while the folder is being removed.
func killLeftovers(t testing.TB, home string) {
	t.Helper()
	Eventually(t, "the processes in "+home+" to end", func() bool {
		pids := processesWithHome(home)
		for _, pid := range pids {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		return len(pids) == 0
	})
}

func processesWithHome(home string) (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		environment, _ := os.ReadFile(filepath.Join("/proc", entry.Name(), "environ"))
		variables := strings.Split(string(environment), "\x00")
		if slices.Contains(variables, "HOME="+home) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// Write writes a file in the prober's folder.
func (p *Prober) Write(name, content string) {
	p.T.Helper()
	err := os.WriteFile(filepath.Join(p.Dir, name), []byte(content), 0o644)
	if err != nil {
		p.T.Fatal(err)
	}
}

// Read returns a file of the prober's folder, or "" if it is not there.
func (p *Prober) Read(name string) string {
	content, _ := os.ReadFile(filepath.Join(p.Dir, name))
	return string(content)
}

// WriteKey writes a new private key for SSH logins.
func (p *Prober) WriteKey(name string) {
	p.T.Helper()
	_, key, _ := ed25519.GenerateKey(nil) // the system's randomness does not fail
	encoded, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		p.T.Fatal(err)
	}
	text := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded})
	p.Write(name, string(text))
}

// Configure replaces hpcanary.yaml. Two lines come first, for the state folder and the port, so config begins on line 3.
func (p *Prober) Configure(config string) {
	p.T.Helper()
	p.Write("hpcanary.yaml", "state_dir: state\nlisten: 127.0.0.1:0\n"+config+"\n")
}

// AddToConfig appends lines to hpcanary.yaml.
func (p *Prober) AddToConfig(lines string) {
	p.T.Helper()
	p.Write("hpcanary.yaml", p.Read("hpcanary.yaml")+lines)
}

// Script runs a shell script, whatever its exit code.
func (p *Prober) Script(script string) Output {
	p.T.Helper()
	return Execute(p.T, p.Shell(script))
}

// MustScript runs a shell script that must succeed.
func (p *Prober) MustScript(script string) {
	p.T.Helper()
	done := p.Script(script)
	if done.Code != 0 {
		p.T.Fatalf("%s: %s", script, done)
	}
}

// Run runs hpcanary, whatever its exit code.
func (p *Prober) Run(args ...string) Output {
	p.T.Helper()
	return p.Script("exec " + commandLine(args))
}

// MustRun runs hpcanary, requires exit code 0, and returns what it printed.
func (p *Prober) MustRun(args ...string) string {
	p.T.Helper()
	done := p.Run(args...)
	if done.Code != 0 {
		p.T.Fatalf("%v: %s", args, done)
	}
	return done.Stdout
}

// JSON runs a command that prints results, such as status or history, and reads them.
func (p *Prober) JSON(args ...string) ProbeOutput {
	p.T.Helper()
	args = append(args, "--format=json")
	return ParseProbe(p.T, p.Run(args...))
}

// Probe runs hpcanary probe, with a deadline that is long enough for a busy machine.
func (p *Prober) Probe(args ...string) ProbeOutput {
	p.T.Helper()
	args = append([]string{"probe", "--deadline=150s"}, args...)
	return p.JSON(args...)
}

// Await waits until hpcanary status shows a finding. Its arguments are those of ProbeOutput.Expect.
func (p *Prober) Await(subject, want string, words ...string) results.Result {
	p.T.Helper()
	check, target, _ := strings.Cut(subject, " ")
	var latest results.Result
	defer func() {
		if p.T.Failed() {
			p.T.Logf("the last result was %+v", latest.Finding)
		}
	}()
	Eventually(p.T, subject+" to be "+want, func() bool {
		found := p.JSON("status", check).ResultsOf(check, target)
		if len(found) == 0 {
			return false
		}
		latest = found[0]
		return Matches(latest, want)
	})
	Contains(p.T, latest.Message, words...)
	return latest
}

// AwaitRounds waits until the check has run so many more rounds, and returns its whole history.
func (p *Prober) AwaitRounds(check string, more int) ProbeOutput {
	p.T.Helper()
	history := p.JSON("history", check)
	want := len(history.Verdicts(check)) + more
	Eventually(p.T, fmt.Sprint(more, " more rounds of ", check), func() bool {
		history = p.JSON("history", check)
		return len(history.Verdicts(check)) >= want
	})
	return history
}

// ExpectEmptyJournal requires that hpcanary knows of no job that it has yet to clean up.
func (p *Prober) ExpectEmptyJournal() {
	p.T.Helper()
	Contains(p.T, p.Run("cleanup", "--dry-run").Stdout, "no jobs")
}
