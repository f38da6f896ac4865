package output_test

import (
	"flag"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hpcanary/internal/output"
	"hpcanary/results"
)

var update = flag.Bool("update", false, "rewrite the files in testdata/screens")

const goldenFolder = "../../testdata/screens"

// TestTheScreens holds each screen to its file. After a change that is meant, run
//
//	go test ./internal/output -run TestTheScreens -update
//
// and read what changed in the files.
func TestTheScreens(t *testing.T) {
	screens := map[string]func(output.Screen){
		"status-healthy.txt":    statusOf(healthyStates()).Print,
		"status-degraded.txt":   printDegradedStatus,
		"status-down.txt":       printDownStatus,
		"status-verbose.txt":    printVerboseStatus,
		"status-colour.txt":     inColour(printDownStatus),
		"go.txt":                goDecision().Print,
		"no-go.txt":             noGoDecision().Print,
		"no-go-colour.txt":      inColour(noGoDecision().Print),
		"dry-run.txt":           dryRun().Print,
		"incident-list.txt":     printIncidentList,
		"incident-down.txt":     func(screen output.Screen) { output.PrintDossier(screen, downDossier(), time.UTC) },
		"incident-degraded.txt": func(screen output.Screen) { output.PrintDossier(screen, degradedDossier(), time.UTC) },
		"report.txt":            func(screen output.Screen) { output.PrintReport(screen, weekReport()) },
		"history.txt":           loginHistory().Print,
		"maintenance-list.txt":  func(screen output.Screen) { output.PrintWindows(screen, windows(), rules(), now) },
		"trial-plan.txt":        trialPlan().Print,
		"trial-running.txt":     func(screen output.Screen) { output.PrintTrial(screen, runningTrial()) },
		"trial-failed.txt":      printFailedTrial,
		"doctor.txt":            printDoctorSteps,
		"doctor-colour.txt":     inColour(printDoctorSteps),
	}
	for name, show := range screens {
		t.Run(name, func(t *testing.T) {
			var text strings.Builder
			show(output.Screen{Out: &text, Width: 80})
			// A colour's escape is spelled out, so that the file reads well in a diff.
			expectGolden(t, name, strings.ReplaceAll(text.String(), "\x1b", `\e`))
		})
	}
}

func TestTheScreensThatProgramsRead(t *testing.T) {
	healthy := output.Plugin{States: healthyStates()}
	down := output.Plugin{States: downStates(), Maintenance: downSituation().Maintenance}
	oneCheck := output.Plugin{States: degradedStates()[:1]}
	decision := noGoDecision().Finding()
	noGo := output.Plugin{States: degradedStates(), Decision: &decision}
	forms := map[string]func(io.Writer) error{
		"nagios-healthy.txt":   healthy.WriteNagios,
		"nagios-down.txt":      down.WriteNagios,
		"nagios-one-check.txt": oneCheck.WriteNagios,
		"nagios-no-go.txt":     noGo.WriteNagios,
		"checkmk-down.txt":     down.WriteCheckmk,
		"checkmk-no-go.txt":    noGo.WriteCheckmk,
		"junit-down.xml":       down.WriteJUnit,
		"junit-no-go.xml":      noGo.WriteJUnit,
		"report.csv":           func(out io.Writer) error { return output.WriteReportCSV(out, weekReport()) },
	}
	for name, write := range forms {
		t.Run(name, func(t *testing.T) {
			var text strings.Builder
			if err := write(&text); err != nil {
				t.Fatal(err)
			}
			expectGolden(t, name, text.String())
		})
	}
}

func expectGolden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join(goldenFolder, name)
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if got != string(want) {
		t.Errorf("%s has changed; if that is meant, run this test with -update\ngot:\n%s\nwant:\n%s", name, got, want)
	}
}

func inColour(show func(output.Screen)) func(output.Screen) {
	return func(screen output.Screen) {
		screen.Colour = true
		show(screen)
	}
}

func printDegradedStatus(screen output.Screen) {
	summary := statusOf(degradedStates())
	summary.Coverage = coverage()
	summary.Print(screen)
	degradedSituation().Print(screen, now)
}

func printDownStatus(screen output.Screen) {
	statusOf(downStates()).Print(screen)
	downSituation().Print(screen, now)
}

func printVerboseStatus(screen output.Screen) {
	summary := statusOf(degradedStates())
	summary.Everything = true
	summary.Coverage = coverage()
	summary.Print(screen)
}

func printIncidentList(screen output.Screen) {
	output.PrintIncidents(screen, incidents(), time.UTC, now, false)
}

func printFailedTrial(screen output.Screen) {
	output.PrintTrial(screen, failedTrial())
	output.PrintTrialRecord(screen, failedTrial())
}

func printDoctorSteps(screen output.Screen) {
	screen.Fact("Platform", "Rocky Linux 9.4 on x86_64, with Slurm 24.05.3 and Lustre 2.15.5 mounted at /scratch")
	screen.Step(results.Pass, "config", "4 checks on 1 cluster")
	screen.Step(results.Warn, "credentials", "the certificate ends in 2d")
	screen.Aside("Fix: renew it")
	screen.Step(results.Fail, "login", "login2.hawk.example refused the key of canary, though login1 and login3 took it")
	screen.Aside("Fix: add the public key to ~/.ssh/authorized_keys on login2, or mend its mount of the home file system")
	screen.Step(results.Unknown, "queue", "not tried: whether jobs run, as --no-jobs was given")
}
