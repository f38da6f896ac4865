package batch

import (
	"context"
	"fmt"
	"net"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/internal/lib/process"
)

// slurmAnswering is a Slurm whose clients all give one made-up answer. It also returns the commands that were run.
// The lab's tests have real clients.
func slurmAnswering(output process.Output, err error) (slurm, *[]process.Command) {
	var ran []process.Command
	run := func(_ context.Context, _ int, command process.Command) (process.Output, error) {
		ran = append(ran, command)
		return output, err
	}
	return openSlurm(Host{Run: run}), &ran
}

func TestSubmitReadsOnlyAWholeReceipt(t *testing.T) {
	expect := func(stdout, stderr string, want Receipt) {
		t.Helper()
		system, _ := slurmAnswering(process.Output{Stdout: stdout, Stderr: stderr}, nil)
		got, err := system.Submit(t.Context(), Submission{})
		if got != want || err != nil {
			t.Errorf("got %+v, %v", got, err)
		}
	}
	expect("== Cluster7 ==\nchecking host login2: ok\nSubmitted batch job 4101\n", "", Receipt{ID: "4101"})
	expect("4102\n", "sbatch: routed to partition short\n77\n", Receipt{ID: "4102"})
	expect("Submitted batch job 4103 on cluster alpha\n", "", Receipt{ID: "4103", Cluster: "alpha"})
	expect("4103;alpha\r\n", "", Receipt{ID: "4103", Cluster: "alpha"})
	expect("2027\n4104\n", "", Receipt{})
}

func TestSubmitSaysWhetherTheJobMayExist(t *testing.T) {
	expect := func(output process.Output, err error, want string) {
		t.Helper()
		system, _ := slurmAnswering(output, err)
		if _, err := system.Submit(t.Context(), Submission{}); finding(err) != want {
			t.Errorf("want %s, got %s: %v", want, finding(err), err)
		}
	}
	sbatchError := func(text string) process.Output { return process.Output{Code: 1, Stderr: "sbatch: error: " + text} }
	expect(process.Output{}, context.DeadlineExceeded, "fail controller uncertain")
	expect(sbatchError("Socket timed out on send/recv operation"), nil, "fail controller uncertain")
	expect(process.Output{Code: 137}, nil, "unknown protocol uncertain")
	expect(process.Output{Code: 1, Stdout: "4105\n", Stderr: "wrapper: cannot write the log"}, nil, "unknown protocol uncertain")
	expect(sbatchError("Unable to contact slurm controller (connect failure)"), nil, "fail controller")
	expect(sbatchError("Munge encode failed: Failed to access"), nil, "fail submit_host")
	expect(sbatchError("Required partition not available (inactive or drain)"), nil, "fail closed")
	expect(sbatchError("Invalid account or account/partition combination specified"), nil, "fail rejected")
	expect(sbatchError("the submit plugin wants a project code"), nil, "fail rejected")
	expect(process.Output{Code: 137, Stderr: "sbatch: cli_filter: routed to short"}, nil, "unknown protocol uncertain")
	expect(process.Output{Stderr: "sbatch: cli_filter: routed to short"}, context.DeadlineExceeded, "fail controller uncertain")
	failed := func(text string) process.Output { return sbatchError("Batch job submission failed: " + text) }
	expect(failed("Requested GRES option unsupported by configured SelectType plugin"), nil, "fail rejected")
	expect(failed("Job can not start due to maintenance reservation."), nil, "fail maintenance")
	expect(failed("Unexpected missing socket error"), nil, "fail controller uncertain")
	expect(failed("Message receive failure"), nil, "fail controller uncertain")
	expect(failed("Authentication credential expired"), nil, "fail submit_host")
	expect(failed("Incompatible versions of client and server code"), nil, "fail submit_host")
	expect(sbatchError("failed to connect to any sack sockets"), nil, "fail submit_host")
	expect(sbatchError("cannot find cred plugin for cred/none"), nil, "fail submit_host")
}

func TestADeadMungedIsNoFaultWhereSlurmWorksWithoutIt(t *testing.T) {
	system := openSlurm(Host{Run: func(_ context.Context, _ int, command process.Command) (process.Output, error) {
		if command.Path == "munge" {
			return process.Output{Code: 1, Stderr: "munge: Error: Failed to access"}, nil
		}
		return process.Output{}, nil
	}})
	if err := system.Ready(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestMungeCountsOnlyWhereSlurmDoesNotAuthenticateByItself(t *testing.T) {
	system, _ := slurmAnswering(process.Output{Code: 1, Stderr: "munge: Error: Failed to access"}, nil)
	system.sackSockets = fmt.Sprint(os.TempDir(), "/sack-", os.Getpid()) // a socket's path must be short
	t.Cleanup(func() { _ = os.Remove(system.sackSockets) })
	if err := system.Ready(t.Context()); finding(err) != "fail submit_host" {
		t.Errorf("without munged, got %s", finding(err))
	}
	sackd, err := net.ListenUnix("unix", &net.UnixAddr{Name: system.sackSockets})
	if err != nil {
		t.Fatal(err)
	}
	if err := system.Ready(t.Context()); err != nil {
		t.Errorf("beside sackd, got %v", err)
	}
	sackd.SetUnlinkOnClose(false)
	_ = sackd.Close()
	if err := system.Ready(t.Context()); finding(err) != "fail submit_host" || !failsWith(err, "sackd is down") {
		t.Errorf("beside a dead sackd's socket, got %v", err)
	}
}

// row is a row of squeue's about a canary that needs one CPU.
func row(id, state, reason, exit, nodes string) string {
	const needs = "standard|(null)|1|1|0|||N/A|N/A|N/A|N/A|cpu=1,node=1|0|*:*:*|0|0|ops|(null)"
	return strings.Join([]string{id, "hpcanary-00ff", state, reason, exit, nodes, needs}, "|") + "\n"
}

func TestSlurmJobs(t *testing.T) {
	expect := func(listing string, want ...string) {
		t.Helper()
		system, _ := slurmAnswering(process.Output{Stdout: listing}, nil)
		jobs, err := system.Jobs(t.Context(), nil)
		var got []string
		for _, job := range jobs {
			words := strings.Fields(fmt.Sprintln(job.ID, job.State, job.Obstacle, job.ExitCode, job.Nodes))
			got = append(got, strings.Join(words, " "))
		}
		if !slices.Equal(got, want) || err != nil {
			t.Errorf("want %q, got %q, %v", want, got, err)
		}
	}
	expect("")
	expect("CLUSTER: alpha\n"+row("1", "RUNNING", "None", "0", "n01"), "1 running 0 n01")
	expect(row("1", "CANCELLED by 1500", "None", "0:15", "n01"), "1 cancelled 143 n01")
	expect(row("1", "OUT_OF_ME+", "None", "0", ""), "1 killed 0")
	expect(row("1", "OUT_OF_MEMORY", "None", "0:125", ""), "1 killed 253")
	expect(row("1", "COMPLETING", "None", "0", "n01"), "1 running 0 n01")
	expect(row("1", "NODE_FAIL", "NodeDown", "0:0", "n01"), "1 node_failed 0 n01")
	expect(row("1", "FAILED", "NonZeroExitCode", "24832", "n01"), "1 exited 97 n01")
	expect(row("1", "EXPEDITING", "None", "0:0", ""), "1 waiting scheduler 0")
	expect(row("1", "SOMETHING_NEW", "None", "0", ""), "1 unclear 0")
	expect(row("7+0", "PENDING", "None", "0", "None assigned")+row("7+1", "PENDING", "None", "0", "None assigned"), "7 waiting scheduler 0")
	// Another job of the account, with a recycled id and free text in its name.
	expect("4110|caf\xe9\nsecond line|COMPLETED|\n"+row("4110", "RUNNING", "None", "0", "n01"), "4110 running 0 n01")
}

func TestAFailedQueryIsNeverAnEmptyQueue(t *testing.T) {
	expect := func(output process.Output, want string) {
		t.Helper()
		system, _ := slurmAnswering(output, nil)
		if _, err := system.Jobs(t.Context(), nil); finding(err) != want {
			t.Errorf("want %s, got %s", want, finding(err))
		}
	}
	expect(process.Output{Code: 1, Stderr: "slurm_load_jobs error: Socket timed out on send/recv operation"}, "fail controller")
	expect(process.Output{Code: 1}, "unknown protocol")
	expect(process.Output{Truncated: true}, "unknown protocol")
	expect(process.Output{Stdout: "1|hpcanary-00ff|PENDING\n"}, "unknown protocol")
}

// A query by id fails for a purged job, and one by date misses a job that spans midnight.
func TestJobsAreNotAskedForByIDOrDate(t *testing.T) {
	system, ran := slurmAnswering(process.Output{}, nil)
	system = openSlurm(Host{Run: system.thisHost.Run, Cluster: "alpha"})
	if _, err := system.Jobs(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	command := (*ran)[0]
	line := command.Path + " " + strings.Join(command.Args, " ")
	if !strings.HasPrefix(line, "squeue -M alpha --noheader --all --states=all --user=") {
		t.Errorf("it ran %s", line)
	}
}

func TestSlurmReadsAndRefusesArguments(t *testing.T) {
	expect := func(args []string, wantCluster, wantError string) {
		t.Helper()
		parsed, err := readSbatchArgs(Request{Args: args})
		errorIsRight := err == nil
		if wantError != "" {
			errorIsRight = failsWith(err, wantError)
		}
		if parsed.Cluster != wantCluster || !errorIsRight {
			t.Errorf("got %q, %v", parsed.Cluster, err)
		}
	}
	expect([]string{"--account=ops", "-q", "high", "--exclusive"}, "", "")
	expect([]string{"-M", "alpha"}, "alpha", "")
	expect([]string{"--clusters=beta"}, "beta", "")
	expect([]string{"-Mall"}, "all", "one cluster")
	expect([]string{"--account ops"}, "", "two words")
	expect([]string{"script.sh"}, "", "not an option")
	expect([]string{"-Jmine"}, "", "found again by its name")
	expect([]string{"--wait"}, "", "load the controller")
	expect([]string{"--wait-all-nodes=1", "--time-min=1", "--exclusive"}, "", "")
	expect([]string{"--arr=1-5"}, "", "one job")
	expect([]string{"-N2-4"}, "", "one number")
}

func TestArgumentsBecomeTheFieldsThatThePolicyLimits(t *testing.T) {
	args := []string{"--part=standard", "-N", "4", "-A", "ops", "--time=1:30:00", "--reservation=m"}
	got, err := readSbatchArgs(Request{Queue: "debug", Nodes: 1, Args: args})
	want := Request{Queue: "standard", Nodes: 4, Walltime: 90 * time.Minute, Reservation: "m", Args: []string{"-A", "ops"}}
	if !reflect.DeepEqual(got.Request, want) || err != nil {
		t.Errorf("got %+v, %v", got, err)
	}
	for text, want := range map[string]time.Duration{
		"5":         5 * time.Minute,
		"0:30":      30 * time.Second,
		"1-2":       26 * time.Hour,
		"1-0:30":    1470 * time.Minute,
		"UNLIMITED": 0,
	} {
		if got := slurmDuration(text); got != want {
			t.Errorf("%s is %v", text, got)
		}
	}
}
