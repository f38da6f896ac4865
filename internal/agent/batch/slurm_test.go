package batch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/internal/lib/process"
)

// printing is a Slurm whose clients all give one made-up answer. Real ones are in the lab's tests.
func printing(output process.Output, err error) (slurm, *[]process.Command) {
	var ran []process.Command
	return openSlurm(Host{Run: func(_ context.Context, _ int, command process.Command) (process.Output, error) {
		ran = append(ran, command)
		return output, err
	}}), &ran
}

func TestSubmitReadsOnlyAWholeReceipt(t *testing.T) {
	expect := func(stdout, stderr string, want Receipt) {
		t.Helper()
		system, _ := printing(process.Output{Stdout: stdout, Stderr: stderr}, nil)
		if got, err := system.Submit(t.Context(), Submission{}); got != want || err != nil {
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
		system, _ := printing(output, err)
		if _, err := system.Submit(t.Context(), Submission{}); finding(err) != want {
			t.Errorf("want %s, got %s: %v", want, finding(err), err)
		}
	}
	said := func(text string) process.Output { return process.Output{Code: 1, Stderr: "sbatch: error: " + text} }
	expect(process.Output{}, context.DeadlineExceeded, "fail controller uncertain")
	expect(said("Socket timed out on send/recv operation"), nil, "fail controller uncertain")
	expect(process.Output{Code: 137}, nil, "unknown controller uncertain")
	expect(process.Output{Code: 1, Stdout: "4105\n", Stderr: "wrapper: cannot write the log"}, nil, "unknown controller uncertain")
	expect(said("Unable to contact slurm controller (connect failure)"), nil, "fail controller")
	expect(said("Munge encode failed: Failed to access"), nil, "fail submit_host")
	expect(said("Required partition not available (inactive or drain)"), nil, "fail closed")
	expect(said("Invalid account or account/partition combination specified"), nil, "fail rejected")
	expect(said("the submit plugin wants a project code"), nil, "fail rejected")
	expect(process.Output{Code: 137, Stderr: "sbatch: cli_filter: routed to short"}, nil, "unknown controller uncertain")
	expect(process.Output{Stderr: "sbatch: cli_filter: routed to short"}, context.DeadlineExceeded, "fail controller uncertain")
	failed := func(text string) process.Output { return said("Batch job submission failed: " + text) }
	expect(failed("Requested GRES option unsupported by configured SelectType plugin"), nil, "fail rejected")
	expect(failed("Job can not start due to maintenance reservation."), nil, "fail maintenance")
	expect(failed("Unexpected missing socket error"), nil, "fail controller uncertain")
	expect(failed("Message receive failure"), nil, "fail controller uncertain")
	expect(failed("Authentication credential expired"), nil, "fail submit_host")
	expect(failed("Incompatible versions of client and server code"), nil, "fail submit_host")
	expect(said("failed to connect to any sack sockets"), nil, "fail submit_host")
	expect(said("cannot find cred plugin for cred/none"), nil, "fail submit_host")
}

func TestMungeCountsOnlyWhereSlurmDoesNotAuthenticateByItself(t *testing.T) {
	system, _ := printing(process.Output{Code: 1, Stderr: "munge: Error: Failed to access"}, nil)
	system.sackSockets = filepath.Join(t.TempDir(), "sack.socket")
	if err := system.Ready(t.Context()); finding(err) != "fail submit_host" {
		t.Errorf("without munged, got %s", finding(err))
	}
	if err := errors.Join(os.WriteFile(system.sackSockets, nil, 0o600), system.Ready(t.Context())); err != nil {
		t.Errorf("beside sackd, got %v", err)
	}
}

func row(id, state, reason, exit, nodes string) string {
	return strings.Join([]string{id, "hpcanary-00ff", state, reason, exit, nodes, "standard", "(null)", "1", "1", "0", "", "", "N/A", "N/A", "cpu=1,node=1", "0", "(null)"}, "|") + "\n"
}

func TestJobs(t *testing.T) {
	expect := func(listing string, want ...string) {
		t.Helper()
		system, _ := printing(process.Output{Stdout: listing}, nil)
		jobs, err := system.Jobs(t.Context(), nil)
		var got []string
		for _, job := range jobs {
			got = append(got, strings.Join(strings.Fields(fmt.Sprint(job.ID, " ", job.State, " ", job.Obstacle, " ", job.ExitCode, " ", job.Nodes)), " "))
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
	expect(row("1", "SOMETHING_NEW", "None", "0", ""), "1 running 0")
	expect(row("7+0", "PENDING", "None", "0", "None assigned")+row("7+1", "PENDING", "None", "0", "None assigned"), "7 waiting scheduler 0")
	for reason, obstacle := range map[string]Obstacle{
		"ReqNodeNotAvail, UnavailableNodes:n05": ForNodes, "ReqNodeNotAvail, UnavailableNodes:": ForNodes,
		"ReqNodeNotAvail, Reserved for maintenance": ForMaintenance, "QOSMaxWallDurationPerJobLimit": ForNothing,
		"AssocGrpCPUMinutesLimit": ForNothing, "AssocGrpCPURunMinutesLimit": ForTurn, "QOSMaxJobsPerUserLimit": ForTurn,
		"JobHeldAdmin": ForRelease, "PartitionDown": ForQueue, "SomethingNew": ForTurn,
	} {
		expect(row("1", "PENDING", reason, "0", ""), fmt.Sprint("1 waiting ", obstacle, " 0"))
	}
	// Another job of the account, with a recycled id and free text in its name.
	expect("4110|caf\xe9\nsecond line|COMPLETED|\n"+row("4110", "RUNNING", "None", "0", "n01"), "4110 running 0 n01")
}

func TestAFailedQueryIsNeverAnEmptyQueue(t *testing.T) {
	expect := func(output process.Output, want string) {
		t.Helper()
		system, _ := printing(output, nil)
		if _, err := system.Jobs(t.Context(), nil); finding(err) != want {
			t.Errorf("want %s, got %s", want, finding(err))
		}
	}
	expect(process.Output{Code: 1, Stderr: "slurm_load_jobs error: Socket timed out on send/recv operation"}, "fail controller")
	expect(process.Output{Code: 1}, "unknown controller")
	expect(process.Output{Truncated: true}, "unknown protocol")
	expect(process.Output{Stdout: "1|hpcanary-00ff|PENDING\n"}, "unknown protocol")
}

// A query by id fails for a purged job, and one by date misses a job that spans midnight.
func TestJobsAreNotAskedForByIDOrDate(t *testing.T) {
	system, ran := printing(process.Output{}, nil)
	system = openSlurm(Host{Run: system.thisHost.Run, Cluster: "alpha"})
	if _, err := system.Jobs(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	if line := (*ran)[0].Path + " " + strings.Join((*ran)[0].Args, " "); !strings.HasPrefix(line, "squeue -M alpha --noheader --all --states=all --user=") {
		t.Errorf("it ran %s", line)
	}
}

func TestCheckArgs(t *testing.T) {
	expect := func(args []string, wantCluster, wantError string) {
		t.Helper()
		reading, err := readSbatchArgs(Request{Args: args})
		cluster := reading.Cluster
		if cluster != wantCluster || (err == nil) != (wantError == "") || (err != nil && !strings.Contains(err.Error(), wantError)) {
			t.Errorf("got %q, %v", cluster, err)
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
	got, err := readSbatchArgs(Request{Queue: "debug", Nodes: 1, Args: []string{"--part=standard", "-N", "4", "-A", "ops", "--time=1:30:00", "--reservation=m"}})
	if got.Queue != "standard" || got.Nodes != 4 || got.Walltime != 90*time.Minute || got.Reservation != "m" || !slices.Equal(got.Args, []string{"-A", "ops"}) || err != nil {
		t.Errorf("got %+v, %v", got, err)
	}
	for text, want := range map[string]time.Duration{"5": 5 * time.Minute, "0:30": 30 * time.Second, "1-2": 26 * time.Hour, "1-0:30": 1470 * time.Minute, "UNLIMITED": 0} {
		if got := slurmDuration(text); got != want {
			t.Errorf("%s is %v", text, got)
		}
	}
}
