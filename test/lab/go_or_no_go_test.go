package lab

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"hpcanary/test/harness"
)

// recordDecision runs a go or no-go, and records the screen.
func recordDecision(l *harness.Lab, fault harness.Fault, code int, args []string, patterns ...string) {
	l.T.Helper()
	screen := l.Run(append([]string{"probe", "--deadline=150s"}, args...)...)
	if screen.Code != code {
		l.T.Fatalf("want exit %d, got %s", code, screen)
	}
	fault.RecordOutput("probe", screen.Stdout, patterns...)
}

func TestLabG1G4InMaintenanceAndWithoutALoginNode(t *testing.T) {
	l := harness.NewLab(t)
	config := initConfig(l)
	l.Configure(config)
	fault := l.BeginFault("G1")
	l.ReserveForMaintenance("canary")
	recordDecision(l, fault, 0, []string{"--nodes=all", "--reservation=maint"}, `^GO\b`, "4 of 4 nodes pass")
	l.Probe("nodes").Expect("nodes", "fail maintenance")
	l.On("ctl", "scontrol delete ReservationName=maint")

	sweep := []string{"login", "scratch", "batch", "--nodes=all"}
	fault = l.BeginFault("G4").Case("it lacks scratch")
	l.On("login3", "umount /mnt/scratch")
	recordDecision(l, fault, 2, sweep, "^NO-GO", "2 of 3 login nodes pass, and 3 must")
	l.StartService("login3", "scratch")
	fault = l.BeginFault("G4").Case("it cannot submit")
	l.StopService("login1", "munged")
	recordDecision(l, fault, 2, []string{"batch", "--nodes=all"}, "^NO-GO", "2 of 3 login nodes pass, and 3 must", harness.Login1+" cannot submit")
	l.StartService("login1", "munged")
	l.Probe("--rerun").ExpectDecision(true)
	fault = l.BeginFault("G4").Case("it has no way to the controller")
	l.On("login2", "ip route add prohibit 10.77.0.10/32")
	recordDecision(l, fault, 2, sweep, "^NO-GO", "2 of 3 login nodes pass, and 3 must", harness.Login2+" cannot submit")
	l.On("login2", "ip route del prohibit 10.77.0.10/32")
	fault = l.BeginFault("G4").Case("it is dead")
	l.StopService("login2", "sshd")
	recordDecision(l, fault, 2, sweep, "^NO-GO", "2 of 3 login nodes pass, and 3 must")

	fault = l.BeginFault("G4").Case("the suite's quorum allows it")
	l.Configure(strings.ReplaceAll(config, "{kind: ssh", "{suites: [open], kind: ssh") + "suites: {open: {quorum: 60%}}")
	recordDecision(l, fault, 1, []string{"--suite=open"}, `^GO\b`, "2 of 3 login nodes pass, and 2 must")
}

func TestLabG2G3ASitesCommandFailsOrIsFarSlower(t *testing.T) {
	l := harness.NewLab(t)
	onNodes := func(command string) {
		l.ConfigureChecks("site: {kind: command, from: compute, command: " + strconv.Quote(command) + "}")
	}
	sweep := []string{"--nodes=all"}
	for _, broken := range [][3]string{
		{"a compile exits 1", "echo 'int main(' | cc -x c -o /dev/null -", "status 1"},
		{"the program is missing", "no-such-program", "status 127"},
		{"it crashes", "sh -c 'kill -SEGV $$'", "status 139"},
	} {
		onNodes(broken[1])
		recordDecision(l, l.BeginFault("G2").Case(broken[0]), 2, sweep, "^NO-GO", "0 of 4 nodes pass", broken[2])
	}
	onNodes("echo 'LOAD WARNING - load average: 9.1|load1=9.1'; exit 1")
	recordDecision(l, l.BeginFault("G2").Case("but a plugin only warns"), 1, sweep, `^GO\b`, "4 warned")

	l.ConfigureChecks(`site: {kind: command, from: compute, command: 'cat ~/took', values: {solve: {pattern: '([\d.]+)', unit: s}}}`)
	l.AsCanary("echo 0.5 >took")
	l.Probe("--nodes=all", "--save=before").ExpectDecision(true)
	l.AsCanary("echo 0.6 >took")
	l.Probe("--nodes=all", "--compare=before").ExpectDecision(true)
	fault := l.BeginFault("G3").WithStandIn("made-up data: the time that the command prints")
	l.AsCanary("echo 120 >took")
	recordDecision(l, fault, 2, []string{"--nodes=all", "--compare=before"}, "^NO-GO", "240 times slower")
}

// The programs' output is made up, in the shapes that HPL 2.3 and IOR 4.0 print.
func TestLabG5TheManualsRecipesFailOnAWrongResult(t *testing.T) {
	l := harness.NewLab(t)
	manual, err := os.ReadFile("../../docs/checks.md")
	recipes := regexp.MustCompile("(?s)\n(  hpl:\n.*?)```").FindSubmatch(manual)
	if err != nil || recipes == nil {
		t.Fatal("the manual has no recipes: ", err)
	}
	l.ConfigureChecks(strings.TrimSpace(string(recipes[1])))
	const hplRun = "echo 'WR11C2R4 1000 192 2 2 0.31 2.1500e+00'; " +
		"echo '||Ax-b||_oo/(eps*(||A||_oo*||x||_oo+||b||_oo)*N)= 4.2e-03 ...... %s'; "
	const iorRun = "echo 'IOR-4.0.0: MPI Coordinated Test of Parallel I/O'; " +
		"echo 'Max Write: 210.00 MiB/sec'; echo 'Max Read:  310.00 MiB/sec'; "
	l.AsCanary("mkdir -p hpl")
	l.WrapCommand("xhpl", fmt.Sprintf(hplRun+hplRun, "PASSED", "PASSED"))
	l.WrapCommand("ior", iorRun)
	l.Probe().ExpectAllPass()

	hpl := l.BeginFault("G5").Case("HPL").WithStandIn("a stand-in for xhpl")
	ior := l.BeginFault("G5").Case("IOR").WithStandIn("a stand-in for ior")
	l.WrapCommand("xhpl", fmt.Sprintf(hplRun+hplRun, "PASSED", "FAILED"))
	l.WrapCommand("ior", iorRun+"echo 'WARNING: Incorrect data on read (1 errors found).'; exit 1")
	found := l.Probe()
	hpl.Record(found.Expect("hpl", "fail mismatch"), "matches FAILED")
	ior.Record(found.Expect("ior", "fail exit"), "status 1")
}
