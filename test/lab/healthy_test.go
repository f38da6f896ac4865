package lab

import (
	"encoding/json"
	"fmt"
	"os"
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

func TestLabHealthyPassOfEveryKind(t *testing.T) {
	l := harness.NewLab(t)
	l.On("c4", `setsid perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(LocalPort => 80, Listen => 5);
			while ($c = $s->accept) { 1 while <$c> =~ /\S/; print $c "HTTP/1.0 200 OK\r\n\r\nWelcome"; close $c }' </dev/null &>/dev/null &
		until ss -ltn | grep -q ':80 '; do sleep .05; done`)
	l.ConfigureCluster("login: {"+harness.LabLogin+"}, batch: slurm, groups: {roomA: 'c[1-2]', roomB: 'c[3-4]'}",
		append(slices.Clone(everyKind), "portal: {kind: http, url: 'http://10.77.0.24/', body: Welcome}")...)
	report := l.Probe()
	report.ExpectAllPass()

	for i, address := range []string{harness.Login1, harness.Login2, harness.Login3} {
		login := report.Expect("login "+address, "pass")
		harness.ExpectPhases(t, login, "connect handshake auth session")
		if want := strings.Fields(harness.LoginNodes)[i]; harness.Note(login, "host") != want {
			t.Errorf("%s answered as %q, not %s", address, harness.Note(login, "host"), want)
		}
		harness.ExpectPhases(t, report.Expect("near "+address, "pass"), "mount create write fsync read compare stat unlink")
	}
	batch := report.Expect("batch", "pass")
	harness.ExpectPhases(t, batch, "submit queue run")
	harness.Contains(t, l.On("ctl", "squeue -h -t all -j "+harness.Note(batch, "job")+" -o '%j %P %k %N'"),
		"hpcanary-"+harness.Note(batch, "token")+" debug a b|c "+harness.Note(batch, "node"))
	if far := report.Expect("far c2", "pass"); harness.Note(far, "read_method") != "direct" || harness.Value(far, "write_rate") <= 0 {
		t.Errorf("got %+v", far)
	}
	if link := report.Expect("fabric c1~c3", "pass", "over TCP"); harness.Value(link, "latency") <= 0 || harness.Note(link, "transport") != "tcp" || harness.Note(link, "group") != "roomA~roomB" {
		t.Errorf("got %+v", link)
	}
	l.ExpectNothingLeft()

	l.JSON("status").ExpectAllPass()
	if stored := l.JSON("history", "login").Results; len(stored) != 4 || !stored[3].IsVerdict() || stored[0].Origin != results.Adhoc {
		t.Errorf("the history holds %+v", stored)
	}
}

func TestLabOwnConfigPassesAndFitsOneScreen(t *testing.T) {
	l := harness.NewLab(t)
	screen := l.Run("probe")
	lines := strings.Split(screen.Stdout, "\n")
	if screen.Code != 0 || len(lines) > 24 || slices.ContainsFunc(lines, func(line string) bool { return len(line) > 80 }) {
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
echo '== Cluster7 =='; echo 'checking host login2: ok'; echo 'sbatch: routed to partition short' >&2
/usr/bin/sbatch "$@" && echo 'Thank you, see you in 2027'
END
		chmod +x bin/sbatch`)
	l.ConfigureCluster("login: {"+harness.LabLogin+"}, batch: slurm, workdir: ~/a folder/.hpcanary", everyKind...)
	fault := l.BeginFault("N2")
	report := l.Probe()
	report.ExpectAllPass()
	report.Expect("login "+harness.Login2, "pass", "login2 answered")
	batch := fault.Record(report.Expect("batch", "pass"))
	if id := l.On("ctl", "squeue -h -t all -o %i -n hpcanary-"+harness.Note(batch, "token")); id != harness.Note(batch, "job") {
		t.Errorf("the job is %s, and was reported as %s", id, harness.Note(batch, "job"))
	}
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
	l.AsCanary(`echo '{clusters: {here: {batch: slurm}}, checks: {batch: {kind: job}, scratch: {kind: storage, from: compute, path: /mnt/scratch/canary}}}' >inside.yaml`)
	report := harness.ParseProbe(t, harness.Output{Stdout: l.AsCanary("hpcanary probe -c inside.yaml --format json")})
	report.ExpectAllPass()
	if view := harness.Note(report.Expect("batch", "pass"), "view"); view != "inside" {
		t.Errorf("the view is %q", view)
	}
}

// The binary's expansion of each vector is held against the table, and against Slurm's own.
func TestLabHostListsExpandAsSlurmDoes(t *testing.T) {
	l := harness.NewLab(t)
	table, err := os.ReadFile("../../testdata/hostlists.tsv")
	if err != nil {
		t.Fatal(err)
	}
	asSet := func(hosts []string) []string { return slices.Compact(slices.Sorted(slices.Values(hosts))) }
	for _, row := range strings.Split(strings.TrimSpace(string(table)), "\n")[1:] {
		fields := strings.Split(row, "\t")
		l.ConfigureCluster("groups: {g: '"+fields[0]+"'}", "port: {kind: tcp, targets: [127.0.0.1:1]}")
		validated := l.Run("validate", "--format=json")
		if fields[1] == "error" {
			if validated.Code != 3 || !strings.Contains(validated.Stderr, "hpcanary.yaml:4: clusters.lab.groups.g:") {
				t.Errorf("%s: %s", fields[0], validated)
			}
			continue
		}
		var parsed struct {
			Clusters []struct{ Groups []struct{ Nodes []string } }
		}
		if err := json.Unmarshal([]byte(validated.Stdout), &parsed); err != nil || validated.Code != 0 {
			t.Fatalf("%s: %s", fields[0], validated)
		}
		got := asSet(parsed.Clusters[0].Groups[0].Nodes)
		if want := asSet(strings.Split(fields[1], ",")); !slices.Equal(got, want) && (fields[1] != "no hosts" || len(got) > 0) {
			t.Errorf("%s: got %v, want %v", fields[0], got, want)
		}
		if strings.HasPrefix(fields[2], "as Slurm") {
			if slurm := asSet(strings.Fields(l.On("ctl", "scontrol show hostnames '"+fields[0]+"'"))); !slices.Equal(got, slurm) {
				t.Errorf("%s: got %v, and Slurm %v", fields[0], got, slurm)
			}
		}
	}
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
	if recorded := len(l.JSON("history", "batch").Results); len(tokens) != canaries || recorded != canaries {
		t.Errorf("%d canaries had %d tokens and left %d results", canaries, len(tokens), recorded)
	}
	t.Logf("%d canaries made %d calls to the controller", canaries, l.ControllerCalls())
	l.ExpectNothingLeft()
}
