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

const (
	localQueue = "local"
	// localPIDFile is in a job's folder.
	localPIDFile = "pid"
)

// localDialect runs each job at once as a process of the submitting host.
var localDialect = Dialect{
	Name:     "local",
	Open:     func(host Host) Scheduler { return local{Host: host} },
	Disturbs: func(variable string) bool { return strings.HasPrefix(variable, "HPCANARY_") },
	ReadArgs: readLocalArgs,

	Node:        "$(uname -n)${HPCANARY_SUFFIX:-}",
	Rank:        launchedRank,
	Launch:      launchLocally,
	Blame:       func(string) (exited, unreached []string) { return nil, nil },
	MPILauncher: "mpirun",

	SingleHost:         true,
	CarriesEnvironment: true,
}

func readLocalArgs(request Request) (ParsedRequest, error) {
	if len(request.Args) > 0 {
		return ParsedRequest{}, errors.New("the local batch system takes no arguments; remove them")
	}
	return ParsedRequest{Request: request}, nil
}

// launchLocally starts a process for each node, and gives each a name of its own.
func launchLocally(nodes int, command string) string {
	if nodes == 1 {
		return command
	}
	var script strings.Builder
	for rank := range nodes {
		fmt.Fprintf(&script, "HPCANARY_RANK=%d HPCANARY_SUFFIX=-%d %s & ", rank, rank, command)
	}
	return "{ " + script.String() + "wait; }"
}

type local struct{ Host }

func (local) Ready(context.Context) error { return nil }

func (local) CompleteMachine(context.Context, *Machine) error { return nil }

// Submit gives the job a locked file that holds its pid. The lock lasts as long
// as the job, so a pid that was used again is never taken for it.
func (l local) Submit(_ context.Context, submission Submission) (Receipt, error) {
	if submission.Queue != "" && submission.Queue != localQueue {
		message := fmt.Sprintf("the local batch system has no queue %q, only %q", submission.Queue, localQueue)
		return Receipt{}, fault.Fail(results.ReasonRejected, results.PhaseSubmit, message)
	}
	pidFile, err := os.Create(filepath.Join(l.Workdir, submission.Name, localPIDFile))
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
		if !IsCanaryName(folder.Name()) {
			continue
		}
		pidPath := filepath.Join(l.Workdir, folder.Name(), localPIDFile)
		pid, err := os.ReadFile(pidPath)
		if err != nil {
			continue
		}
		state := JobExited
		if isLocked(pidPath) {
			state = JobRunning
		}
		jobs = append(jobs, Job{ID: string(pid), Name: folder.Name(), State: state, Native: string(state)})
	}
	return jobs, nil
}

func isLocked(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	err = syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB)
	return errors.Is(err, syscall.EWOULDBLOCK)
}

// Cancel signals each job's process group.
func (local) Cancel(_ context.Context, jobs []Job) error {
	for _, job := range jobs {
		pid := leadingNumber(job.ID)
		if pid <= 1 {
			continue // the groups 0 and 1 would mean our own, and every process
		}
		err := syscall.Kill(-pid, syscall.SIGTERM)
		if err != nil && !errors.Is(err, syscall.ESRCH) {
			return err
		}
	}
	return nil
}

func (local) Machine(context.Context) (Machine, error) {
	name, err := os.Hostname()
	queue := Queue{Name: localQueue, Open: true, Default: true, Native: "up"}
	node := NodeSet{Names: name, Queues: []string{localQueue}, State: NodeIdle, Native: "idle", CPUs: runtime.NumCPU()}
	return Machine{Queues: []Queue{queue}, NodeSets: []NodeSet{node}}, err
}

func (local) CompleteNeeds(context.Context, []Job) error { return nil }

func (local) Reservations(context.Context) ([]Reservation, error) { return nil, nil }

func (local) Topology(context.Context, Machine) (Topology, error) { return Topology{}, nil }

func (local) Load(context.Context) (Load, error) {
	return Load{}, errors.New("the local batch system has no controller")
}
