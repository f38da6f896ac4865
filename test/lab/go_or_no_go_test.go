package lab

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"hpcanary/test/harness"
)

// decide runs a probe that ends in a go or a no-go, requires its exit code, and returns its screen.
func decide(l *harness.Lab, code int, args ...string) string {
	l.T.Helper()
	args = append([]string{"probe", "--deadline=150s"}, args...)
	screen := l.Run(args...)
	harness.ExpectExit(l.T, screen, code)
	return screen.Stdout
}

// The patterns of a screen's first word.
const (
	saysGo   = `^GO\b`
	saysNoGo = "^NO-GO"
)

func TestLabG1G4InMaintenanceAndWithoutALoginNode(t *testing.T) {
	l := harness.NewLab(t)
	config := initConfig(l)
	l.Configure(config)
	fault := l.BeginFault("G1")
	l.ReserveForMaintenance("canary")
	screen := decide(l, 0, "--nodes=all", "--reservation=maint")
	fault.RecordOutput("probe", screen, saysGo, "4 of 4 nodes pass")
	l.Probe("nodes").Expect("nodes", "fail maintenance")
	l.On("ctl", "scontrol delete ReservationName=maint")

	const oneTooFew = "2 of 3 login nodes pass, and 3 must"
	sweep := []string{"login", "scratch", "batch", "--nodes=all"}
	fault = l.BeginFault("G4").Case("it lacks scratch")
	l.On("login3", "umount /mnt/scratch")
	screen = decide(l, 2, sweep...)
	fault.RecordOutput("probe", screen, saysNoGo, oneTooFew)
	l.StartService("login3", "scratch")

	fault = l.BeginFault("G4").Case("it cannot submit")
	l.StopService("login1", "munged")
	screen = decide(l, 2, "batch", "--nodes=all")
	fault.RecordOutput("probe", screen, saysNoGo, oneTooFew, harness.Login1+" cannot submit")
	l.StartService("login1", "munged")
	l.Probe("--rerun").ExpectDecision(true)

	fault = l.BeginFault("G4").Case("it has no way to the controller")
	l.On("login2", "ip route add prohibit 10.77.0.10/32")
	screen = decide(l, 2, sweep...)
	fault.RecordOutput("probe", screen, saysNoGo, oneTooFew, harness.Login2+" cannot submit")
	l.On("login2", "ip route del prohibit 10.77.0.10/32")

	fault = l.BeginFault("G4").Case("it is dead")
	l.StopService("login2", "sshd")
	screen = decide(l, 2, sweep...)
	fault.RecordOutput("probe", screen, saysNoGo, oneTooFew)

	fault = l.BeginFault("G4").Case("the suite's quorum allows it")
	loginInSuite := strings.ReplaceAll(config, "{kind: ssh", "{suites: [open], kind: ssh")
	l.Configure(loginInSuite + "suites: {open: {quorum: 60%}}")
	screen = decide(l, 1, "--suite=open")
	fault.RecordOutput("probe", screen, saysGo, "2 of 3 login nodes pass, and 2 must")
}

func TestLabG2G3ASitesCommandFailsOrIsFarSlower(t *testing.T) {
	l := harness.NewLab(t)
	configureCommand := func(command string) {
		l.ConfigureChecks("site: {kind: command, from: compute, command: " + strconv.Quote(command) + "}")
	}
	for _, broken := range []struct{ how, command, ending string }{
		{how: "a compile exits 1", command: "echo 'int main(' | cc -x c -o /dev/null -", ending: "status 1"},
		{how: "the program is missing", command: "no-such-program", ending: "status 127"},
		{how: "it crashes", command: "sh -c 'kill -SEGV $$'", ending: "status 139"},
	} {
		configureCommand(broken.command)
		fault := l.BeginFault("G2").Case(broken.how)
		screen := decide(l, 2, "--nodes=all")
		fault.RecordOutput("probe", screen, saysNoGo, "0 of 4 nodes pass", broken.ending)
	}

	configureCommand("echo 'LOAD WARNING - load average: 9.1|load1=9.1'; exit 1")
	fault := l.BeginFault("G2").Case("but a plugin only warns")
	screen := decide(l, 1, "--nodes=all")
	fault.RecordOutput("probe", screen, saysGo, "4 warned")

	l.ConfigureChecks(`site: {kind: command, from: compute, command: 'cat ~/took', values: {solve: {pattern: '([\d.]+)', unit: s}}}`)
	l.AsCanary("echo 0.5 >took")
	l.Probe("--nodes=all", "--save=before").ExpectDecision(true)
	l.AsCanary("echo 0.6 >took")
	l.Probe("--nodes=all", "--compare=before").ExpectDecision(true)
	fault = l.BeginFault("G3").WithStandIn("made-up data: the time that the command prints")
	l.AsCanary("echo 120 >took")
	screen = decide(l, 2, "--nodes=all", "--compare=before")
	fault.RecordOutput("probe", screen, saysNoGo, "240 times slower")
}

// The programs' output is made up, in the shapes that HPL 2.3 and IOR 4.0 print.
func TestLabG5TheManualsRecipesFailOnAWrongResult(t *testing.T) {
	l := harness.NewLab(t)
	manual := harness.ReadFromCheckout(t, "docs/checks.md")
	recipes := regexp.MustCompile("(?s)\n(  hpl:\n.*?)```").FindStringSubmatch(manual)
	if recipes == nil {
		t.Fatal("the manual has no recipes")
	}
	l.ConfigureChecks(strings.TrimSpace(recipes[1]))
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
