package ce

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

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/batch/contract"
	"hpcanary/internal/agent/batch/transcript"
	"hpcanary/internal/lib/credential"
	"hpcanary/internal/lib/process"
)

func replayHTCondor(t *testing.T, run transcript.RunFunc) htcondor {
	t.Helper()
	connection := sampleConnection(t, "127.0.0.1:9619")
	connection.Schedd = "ce.lab.test"
	connection.Run = func(ctx context.Context, command process.Command) (process.Output, error) {
		return run(ctx, 1, command)
	}
	return htcondor{connection}
}

func htcondorIn(t *testing.T, scene string) htcondor {
	t.Helper()
	return replayHTCondor(t, transcript.Open(t, "htcondor", scene).Run)
}

func TestHTCondorSubmit(t *testing.T) {
	for scene, want := range map[string]struct{ finding, words string }{
		"refused":                   {"fail rejected", "No node here has so much memory"},
		"full":                      {"fail closed", "MAX_JOBS_SUBMITTED"},
		"bad args":                  {"unknown prober", "mend the check's args"},
		"unmapped":                  {"fail auth", "does not accept our token"},
		"unmapped at collector":     {"fail auth", "does not accept our token"},
		"untrusted":                 {"fail tls", "self-signed certificate in certificate chain"},
		"down":                      {"fail unreachable", "failed to make connection"},
		"dead collector":            {"fail unreachable", "Connection closed"},
		"dead schedd":               {"fail controller", "the schedd ce.lab.test does not"},
		"written commit unanswered": {"fail controller uncertain", "Failed to commit"},
		"written spool fails":       {"fail io_error uncertain", "Failed to spool"},
	} {
		element := htcondorIn(t, scene)
		_, err := element.Submit(t.Context(), contract.SampleJob)
		if contract.Finding(err) != want.finding || !strings.Contains(err.Error(), want.words) {
			t.Errorf("%s: want %v, got %s: %v", scene, want, contract.Finding(err), err)
		}
		if left, _ := os.ReadDir(element.Spool); len(left) > 0 {
			t.Errorf("%s: %v was left", scene, left)
		}
	}
	misnamed := htcondorIn(t, "wrong name")
	misnamed.Schedd = "x.lab.test"
	_, err := misnamed.Submit(t.Context(), contract.SampleJob)
	if contract.Finding(err) != "fail controller" || !strings.Contains(err.Error(), `only "ce.lab.test"`) {
		t.Errorf("want the name that the collector lists, got %v", err)
	}
}

func TestHTCondorJobs(t *testing.T) {
	for scene, want := range map[string]batch.Job{
		"written spooling":        {State: batch.JobHandoff},
		"unrouted":                {State: batch.JobHandoff},
		"not submitted":           {State: batch.JobHandoff},
		"copy spooling":           {State: batch.JobHandoff},
		"running":                 {State: batch.JobRunning},
		"finishing":               {State: batch.JobFinishing},
		"written not handed back": {State: batch.JobFinishing},
		"finished":                {State: batch.JobExited},
		"written signal":          {State: batch.JobKilled, ExitCode: 137},
		"held":                    {State: batch.JobErrored, Reason: "over quota"},
		"copy held":               {State: batch.JobErrored, Reason: "the batch system has no such account"},
		"removed":                 {State: batch.JobCancelled, Reason: "via condor_rm"},
	} {
		jobs, err := htcondorIn(t, scene).Jobs(t.Context(), sampleTicket(""))
		if err != nil || len(jobs) != 1 {
			t.Errorf("%s: want one job, got %+v, %v", scene, jobs, err)
			continue
		}
		got := jobs[0]
		if got.State != want.State || got.ExitCode != want.ExitCode || !strings.HasPrefix(got.Reason, want.Reason) {
			t.Errorf("%s: want %+v, got %+v", scene, want, got)
		}
	}
	jobs, err := htcondorIn(t, "finished").Jobs(t.Context(), sampleTicket("999.0"))
	if len(jobs) > 0 || err != nil {
		t.Errorf("a namesake was taken for our job: %+v, %v", jobs, err)
	}
	_, err = htcondorIn(t, "dead schedd").Jobs(t.Context(), sampleTicket(""))
	if contract.Finding(err) != "fail controller" {
		t.Errorf("a dead schedd was read as %s: %v", contract.Finding(err), err)
	}
}

func TestHTCondorCancelTakesAMissingJobAsRemoved(t *testing.T) {
	if err := htcondorIn(t, "gone").Cancel(t.Context(), []batch.Job{{ID: "999.0"}}); err != nil {
		t.Error(err)
	}
	if err := htcondorIn(t, "gone").Cancel(t.Context(), []batch.Job{{ID: "999.0"}, {ID: "1.0"}}); err == nil {
		t.Error("a job of which nothing was said counted as removed")
	}
}

func TestHTCondorWorkLeavesOutTheRoutersCopies(t *testing.T) {
	s := transcript.Open(t, "htcondor", "waiting")
	work, err := replayHTCondor(t, s.Run).Work(t.Context(), batch.Job{})
	if err != nil || work != (Work{Running: 1, Waiting: 4}) || !strings.Contains(s.Commands(), "RoutedFromJobId is undefined") {
		t.Errorf("got %+v, %v from %s", work, err, s.Commands())
	}
}

func TestHTCondorOutputIsOnlyWhatArrives(t *testing.T) {
	for _, sent := range []string{"proof\n", ""} {
		var element htcondor
		s := transcript.Open(t, "htcondor", "finished")
		element = replayHTCondor(t, func(ctx context.Context, calls int, command process.Command) (process.Output, error) {
			if sent != "" {
				path := filepath.Join(element.Spool, transcript.JobName, outputFile)
				if err := os.WriteFile(path, []byte(sent), 0o600); err != nil {
					t.Error(err)
				}
			}
			element.tidySpool() // as another process may, at any time
			return s.Run(ctx, calls, command)
		})
		text, err := element.Output(t.Context(), batch.Job{ID: "1.0", Name: transcript.JobName, State: batch.JobExited})
		if text != sent || err != nil {
			t.Errorf("want %q, got %q, %v", sent, text, err)
		}
	}
}

func TestHTCondorSpoolIsTidiedAndNotShared(t *testing.T) {
	element := htcondorIn(t, "gone")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	err := element.inFolder(t.Context(), transcript.JobName, func(string) error {
		return element.inFolder(ended, transcript.JobName, func(string) error { return nil })
	})
	if !errors.Is(err, errFolderTaken) {
		t.Errorf("a folder was claimed twice: %v", err)
	}
	for _, name := range []string{transcript.JobName, "other"} {
		if err := os.Mkdir(filepath.Join(element.Spool, name), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	_, err = element.Jobs(t.Context(), nil)
	if left, _ := os.ReadDir(element.Spool); err != nil || len(left) != 1 || left[0].Name() != "other" {
		t.Errorf("want only the folder that is no canary's, got %v, %v", left, err)
	}
}

func TestHTCondorClientsGetOnlyOurSettings(t *testing.T) {
	for _, name := range []string{"_condor_SCITOKENS_FILE", "CONDOR_CONFIG", "BEARER_TOKEN", "X509_USER_PROXY"} {
		t.Setenv(name, "leaked")
	}
	file := sampleConnection(t, "").Credential.Token
	folder := t.TempDir()
	for ca, want := range map[string]string{"": "CADIR=" + credential.GridFolder, file: "CAFILE=" + file, folder: "CADIR=" + folder} {
		s := transcript.Open(t, "htcondor", "gone")
		element := replayHTCondor(t, s.Run)
		element.CA = ca
		if _, err := element.Jobs(t.Context(), nil); err != nil {
			t.Fatal(err)
		}
		env := s.Ran[0].Env
		if slices.ContainsFunc(env, func(variable string) bool { return strings.HasSuffix(variable, "=leaked") }) {
			t.Errorf("ca %q: a setting of this host got through", ca)
		}
		namesCA := slices.Contains(env, "_CONDOR_AUTH_SSL_CLIENT_"+want)
		dropsKnownHosts := slices.Contains(env, "_CONDOR_SEC_KNOWN_HOSTS="+os.DevNull)
		dropsSystemCAs := slices.Contains(env, "_CONDOR_AUTH_SSL_CLIENT_USE_DEFAULT_CAS=false")
		if !namesCA || !dropsKnownHosts || dropsSystemCAs != (ca != "") {
			t.Errorf("ca %q is not the only judge of a certificate", ca)
		}
	}
}

func TestHTCondorArgsAreKnownByEachOfTheirNames(t *testing.T) {
	for _, arg := range []string{
		"shell = id", "TransferInputFiles = x", "+JobUniverse = 7", "my.Cmd = x", "leave_in_queue = true", "+LeaveJobInQueue = true",
		"getenv = true", "max_idle = 5", "include : x", "a @=end", "$(a) = 1",
	} {
		if checkSubmitLine(arg) == nil {
			t.Errorf("%q was let through", arg)
		}
	}
}

func TestHTCondorTellsAFullRouteFromNoRoute(t *testing.T) {
	for name, test := range map[string]struct {
		// idle are the counts of all jobs, of the unrouted ones, and of other users' that have long been unrouted.
		idle    []int
		running int
		isFull  bool
	}{
		"the default limit":       {idle: []int{2001}, running: 8000, isFull: true},
		"a site's own limit":      {idle: []int{140, 40, 39}, running: 500, isFull: true},
		"no route for ours alone": {idle: []int{101, 1, 0}, running: 500},
		"a dead router":           {idle: []int{40, 40, 39}, running: 500},
		"nothing runs":            {idle: []int{2001}},
	} {
		var scene string
		for _, idle := range test.idle {
			scene += fmt.Sprintf("$ condor_q -totals\n[{\"Running\": %d, \"Idle\": %d}]\n[rc=0]\n", test.running, idle)
		}
		jobs, _ := htcondorIn(t, "unrouted").Jobs(t.Context(), sampleTicket(""))
		work, err := replayHTCondor(t, transcript.Read(t, scene).Run).Work(t.Context(), jobs[0])
		if err != nil || work.AtLimit != test.isFull {
			t.Errorf("%s: got %+v, %v", name, work, err)
		}
	}
}

func TestHTCondorIsAskedForTimeToNoticeTheEnd(t *testing.T) {
	job := contract.SampleJob
	job.Walltime = 2 * time.Minute
	if text := describeForHTCondor(job); !strings.Contains(text, "+maxWallTime = 12\n") {
		t.Error(text)
	}
}
