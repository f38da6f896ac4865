package batch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

const localQueue = "local"

// localDialect runs each job at once as a process of the submitting host.
var localDialect = Dialect{
	Name:     "local",
	Open:     func(host Host) Scheduler { return local{host} },
	Disturbs: func(variable string) bool { return strings.HasPrefix(variable, "HPCANARY_") },
	ReadArgs: func(request Request) (Reading, error) {
		if len(request.Args) > 0 {
			return Reading{}, errors.New("the local batch system takes no arguments; remove them")
		}
		return Reading{Request: request}, nil
	},
	Node: "$(uname -n)${HPCANARY_SUFFIX:-}",
	Rank: "${HPCANARY_RANK:-0}",
	Launch: func(nodes int, command string) string {
		if nodes == 1 {
			return command
		}
		var script strings.Builder
		for rank := range nodes {
			fmt.Fprintf(&script, "HPCANARY_RANK=%d HPCANARY_SUFFIX=-%[1]d %s & ", rank, command)
		}
		return "{ " + script.String() + "wait; }"
	},
	Blame:       func(string) (exited, unreached []string) { return nil, nil },
	MPILauncher: "mpirun",
	SingleHost:  true, CarriesEnvironment: true,
}

type local struct{ Host }

func (local) Ready(context.Context) error { return nil }

// Submit gives the job a locked file that holds its pid. The lock lasts as long
// as the job, so a pid that was used again is never taken for it.
func (l local) Submit(_ context.Context, submission Submission) (Receipt, error) {
	if submission.Queue != "" && submission.Queue != localQueue {
		return Receipt{}, fault.Fail(results.ReasonRejected, "submit", fmt.Sprintf("the local batch system has no queue %q, only %q", submission.Queue, localQueue))
	}
	pidFile, err := os.Create(filepath.Join(l.Workdir, submission.Name, "pid"))
	if err != nil {
		return Receipt{}, err
	}
	defer pidFile.Close()
	if err := syscall.Flock(int(pidFile.Fd()), syscall.LOCK_EX); err != nil {
		return Receipt{}, err
	}
	job := exec.Command("/bin/sh", "-c", submission.Script)
	job.ExtraFiles = []*os.File{pidFile}
	job.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := job.Start(); err != nil {
		return Receipt{}, err
	}
	go job.Wait() //nolint:errcheck // it only reaps; the proof tells how the job went
	id := strconv.Itoa(job.Process.Pid)
	if _, err := pidFile.WriteString(id); err != nil {
		return Receipt{}, errors.Join(err, ErrUncertain)
	}
	return Receipt{ID: id}, nil
}

func (l local) Jobs(context.Context, []Ticket) ([]Job, error) {
	folders, err := os.ReadDir(l.Workdir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // the first submit makes it
		return nil, err
	}
	var jobs []Job
	for _, folder := range folders {
		path := filepath.Join(l.Workdir, folder.Name(), "pid")
		id, err := os.ReadFile(path)
		if err != nil || !IsCanaryName(folder.Name()) {
			continue
		}
		job := Job{ID: string(id), Name: folder.Name(), State: JobExited}
		if isLocked(path) {
			job.State = JobRunning
		}
		job.Native = string(job.State)
		jobs = append(jobs, job)
	}
	return jobs, nil
}

func isLocked(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

func (local) Machine(context.Context) (Machine, error) {
	name, err := os.Hostname()
	return Machine{
		Queues:   []Queue{{Name: localQueue, Open: true, Default: true, Native: "up"}},
		NodeSets: []NodeSet{{Names: name, Queues: []string{localQueue}, State: NodeIdle, Native: "idle", CPUs: runtime.NumCPU()}},
	}, err
}

func (local) CompleteNeeds(context.Context, []Job) error { return nil }

func (local) Reservations(context.Context) ([]Reservation, error) { return nil, nil }

func (local) Groups(context.Context) ([]Group, error) { return nil, nil }

func (local) Load(context.Context) (Load, error) {
	return Load{}, errors.New("the local batch system has no controller")
}

func (local) Cancel(_ context.Context, jobs []Job) error {
	for _, job := range jobs {
		if pid := leadingNumber(job.ID); pid > 1 {
			if err := syscall.Kill(-pid, syscall.SIGTERM); err != nil && !errors.Is(err, syscall.ESRCH) {
				return err
			}
		}
	}
	return nil
}
