package batch

import (
	"cmp"
	"context"
	"os"
	"reflect"
	"strings"
	"testing"

	"hpcanary/internal/agent/batch/transcript"
	"hpcanary/internal/lib/process"
)

// verdictOn gives the obstacle of a job in that state and with that reason, or its state if it is not waiting.
func verdictOn(t *testing.T, state, reason string) string {
	t.Helper()
	ownRunningJob := "2|work|RUNNING|\n"
	system, _ := slurmAnswering(process.Output{Stdout: ownRunningJob + row("1", state, reason, "0", "")}, nil)
	jobs, err := system.Jobs(t.Context(), nil)
	if err != nil || len(jobs) != 1 {
		t.Fatalf("%s: got %+v, %v", reason, jobs, err)
	}
	return cmp.Or(string(jobs[0].Obstacle), string(jobs[0].State))
}

func TestEveryPendingReasonOfSlurmHasItsVerdict(t *testing.T) {
	text, err := os.ReadFile("testdata/slurm-reasons.txt")
	if err != nil {
		t.Fatal(err)
	}
	_, list, _ := strings.Cut(string(text), "\n")
	var want string
	for word := range strings.FieldsSeq(list) {
		heading, isHeading := strings.CutSuffix(word, ":")
		if isHeading {
			want = heading
		} else if got := verdictOn(t, "PENDING", word); got != want {
			t.Errorf("%s: want %s, got %s", word, want, got)
		}
	}
}

func TestASlurmStateCountsForMoreThanItsReason(t *testing.T) {
	expect := func(state, reason, want string) {
		t.Helper()
		if got := verdictOn(t, state, reason); got != want {
			t.Errorf("%s, %s: want %s, got %s", state, reason, want, got)
		}
	}
	expect("PENDING", "ReqNodeNotAvail, UnavailableNodes:n05", "nodes")
	expect("PENDING", "ReqNodeNotAvail, Reserved for maintenance", "maintenance")
	expect("PENDING", "Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority partitions", "nodes")
	expect("PENDING", "uid 7 not in group permitted to use this partition (debug). groups allowed: root", "nothing")
	expect("PENDING", "Job's QOS not permitted to use this partition (a allows b not c)", "nothing")
	expect("PENDING", "launch failed requeued held", "errored")
	expect("PENDING", "SomethingNew", "unknown")
	expect("RESV_DEL_HOLD", "any words at all", "replacement")
	expect("REQUEUE_HOLD", "Resources", "release")
	expect("REQUEUE_HOLD", "user env retrieval failed requeued held", "errored")
	expect("SPECIAL_EXIT", "Priority", "release")
	expect("SUSPENDED", "None", "turn")
	expect("PREEMPTED", "None", "dropped")
	expect("DEADLINE", "DeadLine", "dropped")
	expect("FAILED", "InvalidAccount", "refused")
	expect("HIBERNATING", "Resources", "unclear")
}

func TestReasonsOfSlurmThatDoNotMeanWhatTheySay(t *testing.T) {
	expect := func(listing string, want Obstacle) {
		t.Helper()
		system, _ := slurmAnswering(process.Output{Stdout: listing}, nil)
		jobs, err := system.Jobs(t.Context(), nil)
		if err != nil || jobs[0].Obstacle != want {
			t.Errorf("want %s, got %+v, %v", want, jobs, err)
		}
	}
	expect(row("1", "PENDING", "QOSMaxJobsPerUserLimit", "0", "")+"2|old|COMPLETED|\n", ForChange)
	expect(row("1", "PENDING", "AssocGrpJobsLimit", "0", ""), ForLimit)
	invalidAccount := "slurm 23.11.4\n" + row("1", "PENDING", "InvalidAccount", "0", "")
	expect(invalidAccount, ForChange)
	expect(strings.Replace(invalidAccount, "|ops|", "|(null)|", 1), ForOthers)
}

func TestSbatchIsJudgedByTheControllersOwnWords(t *testing.T) {
	expect := func(sitesWords, verdict, want string) {
		t.Helper()
		said := "sbatch: error: " + sitesWords + "\nsbatch: error: Batch job submission failed: " + verdict + "\n"
		system, _ := slurmAnswering(process.Output{Code: 1, Stderr: said}, nil)
		if _, err := system.Submit(t.Context(), Submission{}); finding(err) != want {
			t.Errorf("%s: want %s, got %s", said, want, finding(err))
		}
	}
	const policy = "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"
	refusals := []string{"GPUs are temporarily unavailable", "Socket timed out", "ask the munge team", "MaxJobCount limit reached"}
	for _, words := range refusals {
		expect(words, "Unspecified error", "fail rejected")
	}
	for verdict, want := range map[string]string{
		"Unable to connect to database":                      "fail controller",
		"I/O error writing script/environment to file":       "fail controller",
		"Slurm internal error, contact system administrator": "fail controller",
		"Lua function execution failed due to runtime error": "fail controller",
		"Slurm backup controller in standby mode":            "fail controller",
		"Rate limit exceeded, please retry later":            "fail controller",
		"Connection timed out reading":                       "fail controller uncertain",
		"MaxJobCount limit reached":                          "warn busy",
		"System submissions disabled":                        "fail closed",
		"Invalid qos specification":                          "fail rejected",
		"An error of a later release":                        "fail rejected",
	} {
		expect("", verdict, want)
	}
	expect("AssocGrpSubmitJobsLimit", policy, "warn busy")
	expect("QOSMaxWallDurationPerJobLimit", policy, "fail rejected")
}

func TestAUsersOwnSubmitLimitIsBusyOnlyBesideAJobOfTheirs(t *testing.T) {
	expect := func(listing, want string) {
		t.Helper()
		scene := transcript.Read(t, "$ sbatch\n[stderr] sbatch: error: QOSMaxSubmitJobPerUserLimit\n"+
			"[stderr] sbatch: error: Batch job submission failed: Job violates accounting/QOS policy\n[rc=1]\n"+
			"$ squeue\n"+listing+"\n[rc=0]")
		if _, err := openSlurm(Host{Run: scene.Run}).Submit(t.Context(), Submission{}); finding(err) != want {
			t.Errorf("want %s, got %s", want, finding(err))
		}
	}
	expect("2|work|PENDING|", "warn busy")
	expect("2|work|COMPLETED|", "fail rejected")
}

func TestAClientThatIsRateLimitedBlamesNoController(t *testing.T) {
	run := func(_ context.Context, _ int, command process.Command) (process.Output, error) {
		if command.Path == "scontrol" {
			return process.Output{Stderr: "scontrol: RPC rate limited 1 time(s). Sleeping then trying again."}, context.DeadlineExceeded
		}
		return process.Output{}, context.DeadlineExceeded
	}
	_, err := openSlurm(Host{Run: run}).Machine(t.Context())
	if finding(err) != "unknown overloaded" || !failsWith(err, "rl_enable") {
		t.Errorf("got %s: %v", finding(err), err)
	}
}

func TestSlurmDevices(t *testing.T) {
	for list, want := range map[string][]Device{
		"":                                nil,
		"gres:gpu":                        {{Kind: "gpu", Count: 1}},
		"gres/gpu:a100:2,gres/tmp=1K":     {{Kind: "gpu", Model: "a100", Count: 2}, {Kind: "tmp", Count: 1024}},
		"cpu=4,gres/gpu:h100=1":           {{Kind: "gpu", Model: "h100", Count: 1}},
		"gpu:1g.5gb:7(S:0,1),gpu:0":       {{Kind: "gpu", Model: "1g.5gb", Count: 7}},
		"bandwidth:lustre:no_consume:100": {{Kind: "bandwidth", Model: "lustre", Count: 100}},
	} {
		if got := slurmDevices(list); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v", list, got)
		}
	}
}

func TestSlurmGetsNoHostListWithTextAfterItsBrackets(t *testing.T) {
	command := drainOnSlurm("", "c[1-3],n[01-02]-ib", "why")
	if !strings.Contains(command, "c[1-3],n01-ib,n02-ib") {
		t.Errorf("got %s", command)
	}
}
