package batch

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/internal/agent/batch/transcript"
	"hpcanary/internal/lib/process"
)

func inPBSFamily(t *testing.T, test func(t *testing.T, system string)) {
	for _, system := range []string{"pbs", "torque"} {
		t.Run(system, func(t *testing.T) { test(t, system) })
	}
}

// expectJobs compares what describe says of each of a scene's canaries with what is wanted for its token.
func expectJobs(t *testing.T, system, title string, describe func(Job) string, want map[string]string) {
	t.Helper()
	scheduler, _ := replaying(t, system, title)
	var sought []Ticket
	for token := range want {
		sought = append(sought, Ticket{Name: NamePrefix + token, ID: "999"})
	}
	jobs, err := scheduler.Jobs(t.Context(), sought)
	if err != nil || len(jobs) != len(want) {
		t.Fatalf("want %d jobs, got %+v, %v", len(want), jobs, err)
	}
	for _, job := range jobs {
		token := strings.TrimPrefix(job.Name, NamePrefix)
		if got := describe(job); got != want[token] {
			t.Errorf("%s: got %q, want %q", job.Name, got, want[token])
		}
	}
}

func describeEnd(job Job) string {
	return strings.TrimSpace(fmt.Sprint(job.State, " ", job.ExitCode, " ", job.Nodes))
}

func describeWait(job Job) string { return strings.TrimSpace(fmt.Sprint(job.State, " ", job.Obstacle)) }

func expectMachine(t *testing.T, system, title string, want ...string) {
	t.Helper()
	scheduler, _ := replaying(t, system, title)
	machine, err := scheduler.Machine(t.Context())
	var got []string
	for _, queue := range machine.Queues {
		got = append(got, fmt.Sprintf("%s open=%t default=%t", queue.Name, queue.Open, queue.Default))
	}
	for _, set := range machine.NodeSets {
		queues := strings.Join(set.Queues, ",")
		got = append(got, fmt.Sprintf("%s %s %d/%d in %s", set.Names, set.State, set.AllocatedCPUs, set.CPUs, queues))
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and\n%s\nwant\n%s", err, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// qsubLine reads a request as the config does, and gives the command that submits it.
func qsubLine(t *testing.T, system string, request Request, nodeList string, nodes int) string {
	t.Helper()
	dialect, _ := Find(system)
	request.Nodes = 1
	request.Walltime = time.Minute
	parsed, err := dialect.ReadArgs(request)
	if err != nil {
		t.Fatal(err)
	}
	parsed.NodeList = nodeList
	if nodes > 0 {
		parsed.Nodes = nodes
	}
	scheduler, s := replaying(t, system, "waiting")
	submission := Submission{Request: parsed.Request, Name: sampleName, Script: "script"}
	if _, err := scheduler.Submit(t.Context(), submission); err != nil {
		t.Fatal(err)
	}
	return s.Commands()
}

func expectRefusals(t *testing.T, system string, reasons map[string]string) {
	t.Helper()
	dialect, _ := Find(system)
	for args, want := range reasons {
		_, err := dialect.ReadArgs(Request{Nodes: 1, Args: strings.Fields(args)})
		if !failsWith(err, want) {
			t.Errorf("%s: got %v, want a refusal with %q", args, err, want)
		}
	}
}

func TestPBSFamilyRefusesWhatWouldBreakACanary(t *testing.T) {
	inPBSFamily(t, func(t *testing.T, system string) {
		expectRefusals(t, system, map[string]string{
			"-N x":                   ArgRenamesJob,
			"-z":                     ArgRenamesJob,
			"-k oe":                  ArgMovesOutput,
			"-r y":                   ArgRerunsJob,
			"-I":                     "terminal",
			"-V":                     "environment",
			"-m abe":                 "mail",
			"-W umask=22,block=true": "remove block",
			"-W stageout=a@b:c":      "remove stageout",
			"-q short@other":         "default server",
			"-q a,b":                 "one queue",
			"-l walltime=0":          "time limit",
			"-l walltime=soon":       "time limit",
			"job.sh":                 "not an option",
			"-lwalltime=60":          "not an option",
			"-A":                     "lacks its value",
		})
	})
}

func TestPBSFamilyNamesAnAuthenticationFailure(t *testing.T) {
	inPBSFamily(t, func(t *testing.T, system string) {
		for _, title := range []string{"unauthenticated", "no permission"} {
			scheduler, _ := replaying(t, system, title)
			_, submitErr := scheduler.Submit(t.Context(), sampleJob)
			_, jobsErr := scheduler.Jobs(t.Context(), nil)
			for _, err := range []error{submitErr, jobsErr} {
				if finding(err) != "fail submit_host" || !strings.Contains(err.Error(), "authentication failure") {
					t.Errorf("%s: got %s: %v", title, finding(err), err)
				}
			}
		}
	})
}

func TestPBSFamilyBlamesADeadServer(t *testing.T) {
	inPBSFamily(t, func(t *testing.T, system string) {
		scheduler, _ := replaying(t, system, "down")
		_, loadErr := scheduler.Load(t.Context())
		_, machineErr := scheduler.Machine(t.Context())
		cancelErr := scheduler.Cancel(t.Context(), []Job{{ID: "1.ctl"}})
		for _, err := range []error{loadErr, machineErr, cancelErr} {
			if finding(err) != "fail controller" {
				t.Errorf("got %s: %v", finding(err), err)
			}
		}
	})
}

func TestPBSFamilyTellsRefusalsApart(t *testing.T) {
	inPBSFamily(t, func(t *testing.T, system string) {
		scheduler, _ := replaying(t, system, "disabled")
		if _, err := scheduler.Submit(t.Context(), sampleJob); finding(err) != "fail closed" {
			t.Errorf("a disabled queue: got %s: %v", finding(err), err)
		}
		for _, stderr := range []string{
			"qsub: End of File",
			"qsub: Premature end of message",
			"Connection to server timed out. Trying again",
			"qsub: Batch protocol error",
		} {
			scheduler := openAnswering(system, process.Output{Code: 1, Stderr: stderr})
			if _, err := scheduler.Submit(t.Context(), sampleJob); finding(err) != "fail controller uncertain" {
				t.Errorf("%s: got %s", stderr, finding(err))
			}
		}
	})
}

func TestPBSFamilyNeverShortensAListAfterAFailure(t *testing.T) {
	const over = "qstat: Unknown Job Id 2.ctl\n"
	inPBSFamily(t, func(t *testing.T, system string) {
		for _, output := range []process.Output{
			{Code: statusUnknownJob, Stderr: "qstat: cannot connect to server ctl (errno=15010)\n" + over},
			{Code: statusUnknownJob, Stderr: "qstat: Internal server error\n" + over},
			{Code: 137, Stderr: over},
			{Code: statusUnknownJob},
			{Stdout: "Job Id: 1.ctl\n    Job_Name = " + sampleName + "\n"},
			{},
		} {
			jobs, err := openAnswering(system, output).Jobs(t.Context(), sampleTicket("1.ctl"))
			if err == nil {
				t.Errorf("%+v was read as %+v", output, jobs)
			}
		}
	})
}

func TestPBSFamilyTrustsAnIDOnlyWithItsNameAndOwner(t *testing.T) {
	inPBSFamily(t, func(t *testing.T, system string) {
		for _, job := range []struct{ name, owner string }{
			{name: "thesis", owner: sampleUser},
			{name: sampleName, owner: "other"},
		} {
			listing := fmt.Sprintf("Job Id: 1.ctl\n    Job_Name = %s\n    Job_Owner = %s@ctl\n    job_state = R\n", job.name, job.owner)
			scheduler := openAnswering(system, process.Output{Stdout: listing})
			jobs, err := scheduler.Jobs(t.Context(), sampleTicket("1.ctl"))
			if len(jobs) > 0 || err != nil {
				t.Errorf("%s: got %+v, %v", job, jobs, err)
			}
		}
	})
}

func TestPBSFamilyCancelsAJobThatHasJustEnded(t *testing.T) {
	inPBSFamily(t, func(t *testing.T, system string) {
		scheduler, s := replaying(t, system, "finished meanwhile")
		err := scheduler.Cancel(t.Context(), []Job{{ID: "15.ctl", Name: sampleName}, {ID: "999.ctl"}})
		if err != nil || !strings.HasPrefix(s.Commands(), "qdel 15.ctl 999.ctl\n") {
			t.Errorf("got %v from %s", err, s.Commands())
		}
		scheduler, s = replaying(t, system, "waiting")
		failedQdel := transcript.Exchange{
			Words:  []string{"qdel"},
			Output: process.Output{Code: 170, Stderr: "qdel: Request invalid for state of job 7.ctl\n"},
		}
		s.Exchanges = slices.Insert(s.Exchanges, 0, failedQdel)
		if err := scheduler.Cancel(t.Context(), []Job{{ID: "7.ctl", Name: sampleName}}); err == nil {
			t.Error("a job that is still queued was counted as cancelled")
		}
	})
}

func TestPBSFamilySparesTheServerABusyAccountsJobs(t *testing.T) {
	inPBSFamily(t, func(t *testing.T, system string) {
		scheduler, s := replaying(t, system, "busy account")
		jobs, err := scheduler.Jobs(t.Context(), nil)
		last := s.Ran[len(s.Ran)-1]
		idsAsked := strings.Count(strings.Join(last.Args, " "), ".ctl")
		if err != nil || len(jobs) != 1 || idsAsked != 1 {
			t.Errorf("got %+v, %v from %s", jobs, err, s.Commands())
		}
	})
}

func TestPBSFamilyLoadHasTheBacklog(t *testing.T) {
	const server = "Welcome!\nServer: ctl\n    state_count = Transit:0 Queued:1\n\t7 Held:0\n"
	load, err := openAnswering("pbs", process.Output{Stdout: server}).Load(t.Context())
	if err != nil || !strings.Contains(fmt.Sprint(load.Gauges), "backlog 17") {
		t.Errorf("got %+v, %v", load, err)
	}
	_, err = openAnswering("torque", process.Output{Stdout: "Welcome!\n"}).Load(t.Context())
	if finding(err) != "unknown protocol" {
		t.Errorf("a banner alone: got %s", finding(err))
	}
}

func TestPBSFamilyKnowsItsSibling(t *testing.T) {
	for system, sibling := range map[string]string{"pbs": "torque", "torque": "pbs"} {
		dialect, _ := Find(system)
		own := dialect.Open(Host{Run: transcript.Open(t, system, "version").Run})
		other := dialect.Open(Host{Run: transcript.Open(t, sibling, "version").Run})
		ownErr := own.Ready(t.Context())
		otherErr := other.Ready(t.Context())
		if ownErr != nil || !failsWith(otherErr, "batch: "+sibling) {
			t.Errorf("%s: got %v and %v", system, ownErr, otherErr)
		}
	}
}

func TestPBSFamilyUnknownNodeStateIsNeverAvailable(t *testing.T) {
	for _, state := range []string{"", "free,haunted", "job-exclusive,down", "offline,job-busy", "state-unknown"} {
		listed := recordOf("c1", "state", state)
		onPBS := pbsHost("c1", []record{listed})
		onTorque := torqueNode(listed)
		if onPBS.State.Available() || onTorque.State.Available() {
			t.Errorf("%q: got %s and %s", state, onPBS.State, onTorque.State)
		}
	}
}

// launchWith runs a dialect's Launch with a shell script as its launcher. Each part prints its rank and node, and c3's fails.
func launchWith(t *testing.T, dialect Dialect, nodes int, hosts, launcher, script string, env ...string) []string {
	t.Helper()
	folder := t.TempDir()
	for name, text := range map[string]string{
		"nodes":  hosts,
		launcher: "#!/bin/sh\n" + script,
		"step":   "node=" + dialect.Node + "\necho \"" + dialect.Rank + " $node\"\n[ \"$node\" != c3 ]\n",
	} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	shell := exec.CommandContext(t.Context(), "/bin/sh", "-c", dialect.Launch(nodes, "/bin/sh step"))
	shell.Dir = folder
	shell.Env = append([]string{"PATH=" + folder + ":" + os.Getenv("PATH"), "PBS_NODEFILE=nodes", "PBS_NODENUM=0"}, env...)
	output, _ := shell.CombinedOutput() // the callers judge its words, and not its status
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	slices.Sort(lines)
	return lines
}

// An MPI launcher tells a rank nothing of ours, and may give it the first node's variables.
func TestPBSFamilyNodeKnowsItsNameUnderAnyLauncher(t *testing.T) {
	for _, test := range []struct{ uname, env, nodeFile, onPBS, onTorque string }{
		{"c2.test", "PBS_NODENUM=0", "c1.test\nc2.test\n", "c2", "c2.test"},
		{"nid7", "PBS_NODENUM=1", "c1\nc1\nc2\nc4\n", "c2", "c2"},
		{"c2.test", "PBS_NODEFILE=absent", "", "c2", "c2"},
		{"c2", askedVariable + "=c1.test+c2.test", "", "c2.test", "c2.test"},
	} {
		for system, want := range map[string]string{"pbs": test.onPBS, "torque": test.onTorque} {
			dialect, _ := Find(system)
			got := launchWith(t, dialect, 1, test.nodeFile, "uname", "echo "+test.uname, test.env)
			if !slices.Equal(got, []string{"0 " + want}) {
				t.Errorf("%s, %+v: got %q", system, test, got)
			}
		}
	}
}
