package ce

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/batch/contract"
	"hpcanary/internal/agent/batch/transcript"
	"hpcanary/internal/lib/credential"
	"hpcanary/internal/lib/process"
)

const sampleARCJob = "nwvKDmBaL1AoIjSncn86FMUmABFKDmABFKDm4LFKDmiBFKDmSvtyzm"

func sampleConnection(t *testing.T, address string) Connection {
	t.Helper()
	token := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(token, []byte("opaque\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return Connection{Address: address, Credential: credential.Files{Token: token}, Spool: t.TempDir()}
}

// sampleTicket seeks the canary of the transcripts under that id.
func sampleTicket(id string) []batch.Ticket {
	return []batch.Ticket{{Name: transcript.JobName, ID: id}}
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// closedPort returns an address on loopback that refuses connections, and that nobody else can take during the test.
func closedPort(t *testing.T) string {
	t.Helper()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Close(socket) })
	bindErr := syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})
	name, err := syscall.Getsockname(socket)
	err = errors.Join(bindErr, err)
	if err != nil {
		t.Fatal(err)
	}
	bound, _ := name.(*syscall.SockaddrInet4)
	return fmt.Sprint("127.0.0.1:", bound.Port)
}

// replayARC takes each request as a command: its method, then its path. The command's exit status is the HTTP status,
// and 0 stands for a CE that is down.
func replayARC(t *testing.T, run transcript.RunFunc) *arc {
	t.Helper()
	element := newARC(sampleConnection(t, "https://"+closedPort(t)+"/arex"))
	element.client.Transport = roundTripFunc(func(request *http.Request) (*http.Response, error) {
		path := strings.TrimPrefix(request.URL.RequestURI(), "/arex/rest/1.0")
		command := process.Command{Path: request.Method, Args: []string{path}}
		if request.Body != nil {
			body, _ := io.ReadAll(request.Body)
			command.Stdin = string(body)
		}
		output, err := run(request.Context(), 1, command)
		if err == nil && output.Code == 0 {
			_, err = element.dial(request.Context(), "tcp", request.URL.Host)
		}
		if err != nil {
			return nil, err
		}
		return &http.Response{
			StatusCode: output.Code,
			Status:     fmt.Sprint(output.Code, " ", output.Stderr),
			Body:       io.NopCloser(strings.NewReader(output.Stdout)),
		}, nil
	})
	return element
}

func arcIn(t *testing.T, scene string) *arc {
	t.Helper()
	return replayARC(t, transcript.Open(t, "arc", scene).Run)
}

func TestARCSubmit(t *testing.T) {
	for scene, want := range map[string]string{
		"draining":             "fail closed",
		"7 full":               "fail closed",
		"unmapped":             "fail auth",
		"7 unmapped":           "fail auth",
		"no arc":               "fail protocol",
		"written upload fails": "fail io_error uncertain",
	} {
		_, err := arcIn(t, scene).Submit(t.Context(), contract.SampleJob)
		if contract.Finding(err) != want {
			t.Errorf("%s: want %s, got %s: %v", scene, want, contract.Finding(err), err)
		}
	}
}

func TestARCJobs(t *testing.T) {
	const sbatchRefusal = `said "sbatch: error: Memory specification can not be satisfied ` +
		`sbatch: error: Batch job submission failed: Requested node configuration is not available"`
	for scene, want := range map[string]batch.Job{
		"running":         {State: batch.JobRunning},
		"written held":    {State: batch.JobWaiting, Obstacle: batch.ForRelease},
		"finished":        {State: batch.JobExited},
		"exit 3":          {State: batch.JobKilled, ExitCode: 3, Nodes: "c1"},
		"killed":          {State: batch.JobCancelled},
		"written missing": {State: batch.JobLost},
		"handoff fails":   {State: batch.JobRefused, Reason: sbatchRefusal},
	} {
		jobs, err := arcIn(t, scene).Jobs(t.Context(), sampleTicket(sampleARCJob))
		if err != nil || len(jobs) != 1 {
			t.Errorf("%s: want one job, got %+v, %v", scene, jobs, err)
			continue
		}
		got := jobs[0]
		stateIsRight := got.State == want.State && got.Obstacle == want.Obstacle
		detailsAreRight := got.ExitCode == want.ExitCode && got.Nodes == want.Nodes && strings.HasSuffix(got.Reason, want.Reason)
		if !stateIsRight || !detailsAreRight {
			t.Errorf("%s: want %+v, got %+v", scene, want, got)
		}
	}
	if _, err := arcIn(t, "no arc").Jobs(t.Context(), sampleTicket(sampleARCJob)); err == nil {
		t.Error("another server's 404 was read as a job that is gone")
	}
}

func TestARCWorkTakesOnlyRecentCountsOfTheJobsQueue(t *testing.T) {
	share := func(queue string, age time.Duration, running int) string {
		const form = `<ComputingShare CreationTime=%q><MappingQueue>%s</MappingQueue>` +
			`<RunningJobs>%d</RunningJobs><FreeSlots>2</FreeSlots></ComputingShare>`
		created := time.Now().Add(-age).UTC().Format(time.RFC3339)
		return fmt.Sprintf(form, created, queue, running)
	}
	work := func(info string) (Work, error) {
		s := transcript.Open(t, "arc", "waiting")
		s.Exchanges = append(s.Exchanges, transcript.Exchange{
			Words:  []string{"GET", "/info"},
			Output: process.Output{Code: 200, Stdout: "<InfoRoot>" + info + "</InfoRoot>"},
		})
		return replayARC(t, s.Run).Work(t.Context(), batch.Job{ID: sampleARCJob})
	}
	got, err := work(share("debug", 0, 9) + share("standard", 0, 1) + share("standard", 0, 4))
	want := Work{Running: 4, FreeSlots: 2, Whole: true, Elsewhere: true}
	if got != want {
		t.Errorf("got %+v, %v", got, err)
	}
	if got, err := work(share("standard", time.Hour, 4)); err == nil {
		t.Errorf("counts of an hour ago were believed: %+v", got)
	}
}

func TestArgsCannotReplaceTheCanary(t *testing.T) {
	expect := func(kind Kind, allowed bool, args ...string) {
		t.Helper()
		for _, arg := range args {
			if err := kind.CheckArg(arg); (err == nil) != allowed {
				t.Errorf("%s: %q: got %v", kind.Name, arg, err)
			}
		}
	}
	expect(arcKind, true, `(memory="500")`, `(runTimeEnvironment>=APPS/X-1.0)`, `(environment=("A" "b)c")("D" "e"))`)
	expect(arcKind, false, `memory=500`, `(Job_Name="x")`, `(memory="1")(executable="x")`, `(memory="1"))`)
	expect(arcKind, false, `(memory=1)(stdout=x)`, `(dryrun="yes")`, `(memory="1)`, `(count="64")`)
	expect(htcondorKind, true, "+maxMemory = 500", `MY.Project="ops"`)
	expect(htcondorKind, false, "queue 5", "a = 1\nqueue", "Executable = x", `+JobBatchName = "x"`, `a = \`, "hold = true")
}
