package test

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

func (r probeOutput) expectDecision(isGo bool) {
	r.t.Helper()
	if r.Decision.Go != isGo {
		r.t.Fatalf("want go to be %v, got %s", isGo, r.raw)
	}
}

// decided runs a go or no-go, and records the screen.
func (l *lab) decided(fault caused, code int, args []string, patterns ...string) {
	l.t.Helper()
	screen := l.run(append([]string{"probe", "--deadline=150s"}, args...)...)
	if screen.code != code {
		l.t.Fatalf("want exit %d, got %s", code, screen)
	}
	fault.printed("probe", screen.stdout, patterns...)
}

func TestLabG1G4InMaintenanceAndWithoutALoginNode(t *testing.T) {
	l := newLab(t)
	config := l.initConfig()
	l.configure(config)
	fault := l.cause("G1")
	l.reserveForMaintenance("canary")
	l.decided(fault, 0, []string{"--nodes=all", "--reservation=maint"}, `^GO\b`, "4 of 4 nodes pass")
	l.probe("nodes").expect("nodes", "fail maintenance")
	l.on("ctl", "scontrol delete ReservationName=maint")

	sweep := []string{"login", "scratch", "batch", "--nodes=all"}
	fault = l.cause("G4").as("it lacks scratch")
	l.on("login3", "umount /mnt/scratch")
	l.decided(fault, 2, sweep, "^NO-GO", "2 of 3 login nodes pass, and 3 must")
	l.startService("login3", "scratch")
	fault = l.cause("G4").as("it cannot submit")
	l.stopService("login1", "munged")
	l.decided(fault, 2, []string{"batch", "--nodes=all"}, "^NO-GO", "2 of 3 login nodes pass, and 3 must", login1+" cannot submit")
	l.startService("login1", "munged")
	l.probe("--rerun").expectDecision(true)
	fault = l.cause("G4").as("it has no way to the controller")
	l.on("login2", "ip route add prohibit 10.77.0.10/32")
	l.decided(fault, 2, sweep, "^NO-GO", "2 of 3 login nodes pass, and 3 must", login2+" cannot submit")
	l.on("login2", "ip route del prohibit 10.77.0.10/32")
	fault = l.cause("G4").as("it is dead")
	l.stopService("login2", "sshd")
	l.decided(fault, 2, sweep, "^NO-GO", "2 of 3 login nodes pass, and 3 must")

	fault = l.cause("G4").as("the suite's quorum allows it")
	l.configure(strings.ReplaceAll(config, "{kind: ssh", "{suites: [open], kind: ssh") + "suites: {open: {quorum: 60%}}")
	l.decided(fault, 1, []string{"--suite=open"}, `^GO\b`, "2 of 3 login nodes pass, and 2 must")
}

func TestLabG2G3ASitesCommandFailsOrIsFarSlower(t *testing.T) {
	l := newLab(t)
	onNodes := func(command string) {
		l.checks("site: {kind: command, from: compute, command: " + strconv.Quote(command) + "}")
	}
	sweep := []string{"--nodes=all"}
	for _, broken := range [][3]string{
		{"a compile exits 1", "echo 'int main(' | cc -x c -o /dev/null -", "status 1"},
		{"the program is missing", "no-such-program", "status 127"},
		{"it crashes", "sh -c 'kill -SEGV $$'", "status 139"},
	} {
		onNodes(broken[1])
		l.decided(l.cause("G2").as(broken[0]), 2, sweep, "^NO-GO", "0 of 4 nodes pass", broken[2])
	}
	onNodes("echo 'LOAD WARNING - load average: 9.1|load1=9.1'; exit 1")
	l.decided(l.cause("G2").as("but a plugin only warns"), 1, sweep, `^GO\b`, "4 warned")

	l.checks(`site: {kind: command, from: compute, command: 'cat ~/took', values: {solve: {pattern: '([\d.]+)', unit: s}}}`)
	l.asCanary("echo 0.5 >took")
	l.probe("--nodes=all", "--save=before").expectDecision(true)
	l.asCanary("echo 0.6 >took")
	l.probe("--nodes=all", "--compare=before").expectDecision(true)
	fault := l.cause("G3").using("made-up data: the time that the command prints")
	l.asCanary("echo 120 >took")
	l.decided(fault, 2, []string{"--nodes=all", "--compare=before"}, "^NO-GO", "240 times slower")
}

// The programs' output is made up, in the shapes that HPL 2.3 and IOR 4.0 print.
func TestLabG5TheManualsRecipesFailOnAWrongResult(t *testing.T) {
	l := newLab(t)
	manual, err := os.ReadFile("../docs/checks.md")
	recipes := regexp.MustCompile("(?s)\n(  hpl:\n.*?)```").FindSubmatch(manual)
	if err != nil || recipes == nil {
		t.Fatal("the manual has no recipes: ", err)
	}
	l.checks(strings.TrimSpace(string(recipes[1])))
	const hplRun = "echo 'WR11C2R4 1000 192 2 2 0.31 2.1500e+00'; " +
		"echo '||Ax-b||_oo/(eps*(||A||_oo*||x||_oo+||b||_oo)*N)= 4.2e-03 ...... %s'; "
	const iorRun = "echo 'IOR-4.0.0: MPI Coordinated Test of Parallel I/O'; " +
		"echo 'Max Write: 210.00 MiB/sec'; echo 'Max Read:  310.00 MiB/sec'; "
	l.asCanary("mkdir -p hpl")
	l.wrap("xhpl", fmt.Sprintf(hplRun+hplRun, "PASSED", "PASSED"))
	l.wrap("ior", iorRun)
	l.probe().expectAllPass()

	hpl := l.cause("G5").as("HPL").using("a stand-in for xhpl")
	ior := l.cause("G5").as("IOR").using("a stand-in for ior")
	l.wrap("xhpl", fmt.Sprintf(hplRun+hplRun, "PASSED", "FAILED"))
	l.wrap("ior", iorRun+"echo 'WARNING: Incorrect data on read (1 errors found).'; exit 1")
	found := l.probe()
	hpl.gave(found.expect("hpl", "fail mismatch"), "matches FAILED")
	ior.gave(found.expect("ior", "fail exit"), "status 1")
}

func TestLabT12T13NamesMeanNothingAndAMountIsLearned(t *testing.T) {
	l := newLab(t)
	l.configure(l.initConfig() + `  seats: {kind: command, every: 1s, timeout: 10s, command: "echo 'OK | total=100 available=10'"}
  bare: {kind: storage, path: /mnt/data/scratch/canary}
availability: {targets: {seats: 99%}}`)
	fault := l.cause("T12")
	daemon := l.daemon()
	l.awaitRounds("seats", 3)
	daemon.stop("TERM")
	figures := l.mustRun("report", "seats")
	lacks(t, figures, "NODE-HOURS")
	fault.printed("report", figures, "seats 100%", "seats 99% met")

	l.on(logins, "mkdir -p $LAB/local/scratch /mnt/data; chmod 1777 $LAB/local/scratch; mount --bind $LAB/local /mnt/data")
	l.on(logins, "mount --bind /mnt/scratch /mnt/data/scratch")
	l.probe("bare").expectAllPass()
	fault = l.cause("T13")
	l.on(logins, "umount /mnt/data/scratch")
	fault.gave(l.probe("bare").expect("bare "+login1, "fail not_mounted"), "/mnt/data/scratch is not mounted")
	if written := l.on("sw", "find $LAB/local/scratch -mindepth 1"); written != "" {
		t.Errorf("the bare folder was written to: %s", written)
	}
}
