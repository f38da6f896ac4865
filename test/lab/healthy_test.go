package lab

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"hpcanary/results"
	"hpcanary/test/harness"
)

var everyKind = []string{
	"dns: {kind: dns, query: login.lab.test, servers: [10.77.0.53, 10.77.0.54]}",
	"login: {kind: ssh}",
	"batch: {kind: job, queue: debug, args: [--comment=a b|c], needs: [login]}",
	"wide: {kind: job, nodes: 3}",
	"near: {kind: storage, from: login, path: /mnt/scratch/canary/new, mount: /mnt/scratch, fstype: fuse}",
	"far: {kind: storage, from: compute, path: /mnt/scratch/canary, mount: /mnt/scratch, args: [-w, c2]}",
	"fabric: {kind: fabric, size: 4MiB, args: ['--nodelist=c1,c3'], limits: {bandwidth: {fail_below: 10kB/s}}}",
	"port: {kind: tcp, targets: ['login[1-3]:22'], expect: ^SSH-2}",
}

// startWebServer answers every request on port 80 with "Welcome".
const startWebServer = `setsid perl -MIO::Socket::INET -e '
		$s = IO::Socket::INET->new(LocalPort => 80, Listen => 5);
		while ($c = $s->accept) {
			1 while <$c> =~ /\S/;
			print $c "HTTP/1.0 200 OK\r\n\r\nWelcome";
			close $c
		}' </dev/null &>/dev/null &
	until ss -ltn | grep -q ':80 '; do sleep .05; done`

func TestLabHealthyPassOfEveryKind(t *testing.T) {
	l := harness.NewLab(t)
	l.On("c4", startWebServer)
	checks := append(slices.Clone(everyKind), "portal: {kind: http, url: 'http://10.77.0.24/', body: Welcome}")
	l.ConfigureCluster(harness.SlurmCluster+", "+rooms, checks...)
	report := l.Probe()
	report.ExpectAllPass()

	for address, host := range map[string]string{harness.Login1: "login1", harness.Login2: "login2", harness.Login3: "login3"} {
		login := report.Expect("login "+address, "pass")
		harness.ExpectPhases(t, login, "connect handshake auth session")
		harness.ExpectNote(t, login, "host", host)
		near := report.Expect("near "+address, "pass")
		harness.ExpectPhases(t, near, "mount create write fsync read compare stat unlink")
	}

	batch := report.Expect("batch", "pass")
	harness.ExpectPhases(t, batch, "submit queue run")
	asSlurmHasIt := l.On("ctl", "squeue -h -t all -j "+harness.Note(batch, "job")+" -o '%j %P %k %N'")
	harness.Contains(t, asSlurmHasIt, "hpcanary-"+harness.Note(batch, "token")+" debug a b|c "+harness.Note(batch, "node"))

	far := report.Expect("far c2", "pass")
	harness.ExpectNote(t, far, "read_method", "direct")
	if harness.Value(far, "write_rate") <= 0 {
		t.Errorf("got %+v", far)
	}

	link := report.Expect("fabric c1~c3", "pass", "over TCP")
	harness.ExpectNote(t, link, "transport", "tcp")
	harness.ExpectNote(t, link, "group", "roomA~roomB")
	if harness.Value(link, "latency") <= 0 {
		t.Errorf("got %+v", link)
	}
	l.ExpectNothingLeft()

	l.JSON("status").ExpectAllPass()
	stored := l.JSON("history", "login").Results
	if len(stored) != 4 || !stored[3].IsVerdict() || stored[0].Origin != results.Adhoc {
		t.Errorf("the history holds %+v", stored)
	}
}

func TestLabOwnConfigPassesAndFitsOneScreen(t *testing.T) {
	l := harness.NewLab(t)
	screen := l.Run("probe")
	lines := strings.Split(screen.Stdout, "\n")
	isTooWide := slices.ContainsFunc(lines, func(line string) bool { return len(line) > 80 })
	if screen.Code != 0 || len(lines) > 24 || isTooWide {
		t.Fatal(screen)
	}
	harness.Contains(t, screen.Stdout, "login[1-3] answered", "over TCP")
}

func TestLabN2TcshBannersAndAChattySbatch(t *testing.T) {
	l := harness.NewLab(t)
	l.On(harness.LoginNodes+" "+harness.ComputeNodes, "sed -i '/^canary:/s|/bin/bash|/usr/bin/tcsh|' /etc/passwd")
	l.AsCanary(`mkdir bin
		cat >.tcshrc <<'END'
printf '\033[1;31m== Cluster7 ==\033[0m\n42\nquota: 17 of 100 GB'
sh -c 'echo "you have mail" >&2'
set path = ($HOME/bin $path)
END
		cat >bin/sbatch <<'END'
#!/bin/sh
echo '== Cluster7 =='
echo 'checking host login2: ok'
echo 'sbatch: routed to partition short' >&2
/usr/bin/sbatch "$@" && echo 'Thank you, see you in 2027'
END
		chmod +x bin/sbatch`)
	l.ConfigureCluster(harness.SlurmCluster+", workdir: ~/a folder/.hpcanary", everyKind...)

	fault := l.BeginFault("N2")
	report := l.Probe()
	report.ExpectAllPass()
	report.Expect("login "+harness.Login2, "pass", "login2 answered")
	batch := fault.Record(report.Expect("batch", "pass"))
	id := l.On("ctl", "squeue -h -t all -o %i -n hpcanary-"+harness.Note(batch, "token"))
	harness.ExpectNote(t, batch, "job", id)
	l.ExpectNothingLeft()
}

func TestLabOneSessionAConnection(t *testing.T) {
	l := harness.NewLab(t)
	l.RestartSSHD(harness.LoginNodes, "MaxSessions 1")
	l.ConfigureChecks(everyKind...)
	l.Probe().ExpectAllPass()
}

func TestLabInsideViewWithoutALogin(t *testing.T) {
	l := harness.NewLab(t)
	l.AsCanary(`cat >inside.yaml <<END
clusters: {here: {batch: slurm}}
checks:
  batch: {kind: job}
  scratch: {kind: storage, from: compute, path: /mnt/scratch/canary}
END`)
	printed := l.AsCanary("hpcanary probe -c inside.yaml --format json")
	report := harness.ParseProbe(t, harness.Output{Stdout: printed})
	report.ExpectAllPass()
	harness.ExpectNote(t, report.Expect("batch", "pass"), "view", "inside")
}

func TestLabN1CanariesInARow(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks("batch: {kind: job}")
	canaries := harness.Scale(8, 200)
	tokens := map[string]bool{}
	fault := l.BeginFault("N1")
	var last results.Result
	for range canaries {
		last = l.Probe().Expect("batch", "pass")
		tokens[harness.Note(last, "token")] = true
	}
	fault.Case(fmt.Sprint(len(tokens), " canaries in a row")).Record(last)
	recorded := len(l.JSON("history", "batch").Results)
	if len(tokens) != canaries || recorded != canaries {
		t.Errorf("%d canaries had %d tokens and left %d results", canaries, len(tokens), recorded)
	}
	t.Logf("%d canaries made %d calls to the controller", canaries, l.ControllerCalls())
	l.ExpectNothingLeft()
}
