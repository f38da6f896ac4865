package lab

import (
	"strings"
	"testing"

	"hpcanary/internal/lib/process"
	"hpcanary/test/harness"
)

// example gives a ready journey as one of a config's checks, after the replacements.
func example(t *testing.T, name string, replacements ...string) string {
	t.Helper()
	_, check, _ := strings.Cut(harness.ReadFromCheckout(t, "examples/journeys/"+name+".yaml"), "checks:\n  ")
	return strings.NewReplacer(replacements...).Replace(strings.TrimSpace(check))
}

// installModules gives every login shell the command module, with Lmod or with Environment Modules. The modules are in the home,
// and only they give the commands mpicc and apptainer. mpicc goes wrong while licence.fault or library.fault is there.
func installModules(l *harness.Lab, system string) {
	l.T.Helper()
	software := harness.Software(l.T)
	init := map[string]string{"lmod": "/lmod/lmod/lmod/init/bash", "environment-modules": "/environment-modules/init/bash"}[system]
	l.On(harness.LoginNodes+" "+harness.ComputeNodes, `rm -f /etc/alternatives/mpi
		mknod -m 666 /run/fuse c 10 229; mount --bind /run/fuse /dev/fuse # a node's own, open to all
		echo '. `+software+init+`; export MODULEPATH=/home/canary/modules' >/etc/profile.d/modules.sh`)
	l.AsCanary(`mkdir -p modules/{gcc,openmpi,apptainer} opt/{openmpi,apptainer}
		echo '#%Module' >modules/gcc/12
		for name in openmpi apptainer; do printf '#%%Module\nprepend-path PATH %s\n' $HOME/opt/$name >modules/$name/1; done
		cat >opt/openmpi/mpicc <<-'END'
		#!/bin/sh
		[ ! -e ~/licence.fault ] || { echo 'Error: A license for the compiler is not available (-15,570,115).' >&2; exit 1; }
		[ ! -e ~/library.fault ] || set -- "$@" -Wl,--dynamic-linker=/opt/gone/ld.so
		exec mpicc.openmpi "$@"
		END
		cat >opt/apptainer/apptainer <<-'END'
		#!/bin/sh
		PATH=` + software + `/apptainer/bin:$PATH
		exec apptainer "$@"
		END
		chmod +x opt/*/*`)
}

func expectNoJourneyFolder(l *harness.Lab) {
	l.T.Helper()
	if left := l.AsCanary("find .hpcanary -name 'journey*'"); left != "" {
		l.T.Errorf("a journey has left %s", left)
	}
}

func TestLabW1AModuleIsGoneALicenceFailsOrTheProgramWillNotLaunch(t *testing.T) {
	l := harness.NewLab(t)
	installModules(l, "lmod")
	l.ConfigureCluster(harness.EagerSlurmCluster+", "+kitAgent, example(t, "mpi"))
	installKit(l)
	harness.Contains(t, l.Read("access-kit/REQUEST.md"), "module load gcc openmpi")
	passed := l.Probe()
	passed.ExpectAllPass()
	node := harness.Note(passed.Expect("mpi", "pass"), "node")
	harness.ExpectPhases(t, passed.Expect("mpi "+node, "pass"), "load shell compile launch")

	jobs := l.JobsEverSubmitted()
	fault := l.BeginFault("W1").Case("a module is gone")
	l.AsCanary("mv modules/openmpi .")
	fault.Record(l.Probe().Expect("mpi", "fail exit load"), `the step load failed`, `module\(s\) are unknown: "openmpi"`)

	fault = l.BeginFault("W1").Case("no licence").WithStandIn("a script in front of mpicc")
	l.AsCanary("mv openmpi modules; touch licence.fault")
	fault.Record(l.Probe().Expect("mpi", "fail exit compile"), `the step compile failed`, `A license for the compiler is not available`)
	if l.JobsEverSubmitted() != jobs {
		t.Error("a journey that did not build has submitted a job")
	}

	fault = l.BeginFault("W1").Case("it will not launch")
	l.AsCanary("mv licence.fault library.fault")
	fault.Record(l.Probe().Expect("mpi", "fail exit launch"), `the step launch failed`, `No such file or directory`)
	l.AsCanary("rm library.fault")
	expectNoPolicyRefusal(l)

	l.ConfigureCluster(harness.EagerSlurmCluster+", "+kitAgent, example(t, "mpi", "gcc openmpi", "gcc openmpi; touch ~/mine"))
	l.Probe().Expect("mpi", "unknown policy", "write the access kit again")
	l.AsCanary("test ! -e mine")

	l.ConfigureEagerChecks(example(t, "mpi", "srun --mpi=pmix --ntasks-per-node=1", "mpirun -n 1"))
	l.On(harness.LoginNodes, "sed -i '/^Match/,$d' /etc/ssh/sshd_config")
	l.RestartService(harness.LoginNodes, "sshd")
	l.Probe().Expect("mpi", "fail mismatch launch", "from 1 ranks")
	expectNoJourneyFolder(l)
	l.ExpectNothingLeft()
}

func TestLabW2ContainersAreBrokenOnOneNode(t *testing.T) {
	l := harness.NewLab(t)
	installModules(l, "lmod")
	l.ConfigureEagerChecks(example(t, "container", "kind: journey", "kind: journey\n    suites: [s]"))
	fault := l.BeginFault("W2")
	l.On("c3", "chmod 600 /dev/fuse")
	swept := l.Sweep()
	swept.ExpectDecision(false)
	fault.Record(swept.ExpectOnly("container", "c3", "fail exit run"), `the step run failed`, `/dev/fuse: Permission denied`)

	l.AsCanary("mv modules/apptainer .")
	l.Probe().Expect("container", "fail exit load", "apptainer")
	swept = l.Sweep()
	swept.ExpectDecision(false)
	swept.Expect("container c1", "unknown untested load", "the step load failed") // no compute node is blamed for it
	l.AsCanary("mv apptainer modules")
	l.AsCanary(`printf '#!/bin/sh\necho "FATAL: no space left on device" >&2; exit 255\n' >opt/apptainer/apptainer`)
	l.Probe().Expect("container", "fail exit build", "FATAL")
	expectNoJourneyFolder(l)
}

func TestLabTheNodesOfASweepShareNothingOfAJourney(t *testing.T) {
	l := harness.NewLab(t)
	const write = `test $(hostname) = c3 || echo $HPCANARY_TOKEN | tee ~/$HPCANARY_TOKEN >$out`
	l.ConfigureEagerChecks(`own: {kind: journey, from: compute, steps: [
    {name: a, from: login, run: 'mkdir d; cd d; touch in; out=$PWD/out'},
    {name: b, run: 'test -e in; `+write+`'}, {name: c, run: 'cat ~/$HPCANARY_TOKEN || cat $out', wait: 2s}]}`,
		`launches: {kind: journey, from: compute, steps: [{name: a, run: srun hostname}]}`,
		`staged: {kind: journey, from: compute, steps: [{name: a, from: login, run: touch ~/in}, {name: b, run: cat ~/in}],
    cleanup: [{name: c, run: rm -f ~/in}]}`)
	swept := l.Probe("--nodes=all")
	swept.ExpectOnly("own", "c3", "fail exit c", "No such file")
	swept.Expect("launches", "pass")
	swept.Expect("staged", "pass")
}

func TestLabW3APortalWhoseLoginPageWorks(t *testing.T) {
	l := &alertingLab{Lab: harness.NewLab(t)}
	l.On("ctl", "setsid python3 conf/ondemand.py >/dev/null 2>&1 </dev/null &")
	l.Write("ondemand.password", "p&ss word\n")
	portal := example(t, "ondemand", "https://ondemand.example.org", "http://10.77.0.10:8080",
		"kind: journey", "kind: journey\n    every: 2s\n    timeout: 20s\n    incident: {settle: 1s}")
	l.ConfigureChecks(portal, "page: {kind: http, url: 'http://10.77.0.10:8080/pun/sys/dashboard', every: 2s, timeout: 20s}")
	harness.Eventually(t, "the portal to start", func() bool { return l.Run("probe").Code == 0 })
	for part, want := range map[string]string{
		"dex": "fail mismatch login-page", "files": "fail mismatch files", "logout": "fail mismatch sign-out",
	} {
		l.Write("ondemand.fault", part)
		l.Probe("ondemand").Expect("ondemand", want)
	}

	l.Write("ondemand.fault", "")
	l.addReceiver()
	l.daemon = l.StartDaemon()
	l.awaitAllPass()
	fault := l.BeginFault("W3").WithStandIn("a small web server for Open OnDemand")
	l.Write("ondemand.fault", "pun")
	alert := l.nextAlert("opened down ondemand")
	l.recordAlert(fault, alert, `the step dashboard failed: [\d.:]+ answered 503`, `bind\(\) failed for session=\[hidden\]`)
	l.Await("page", "pass")
	l.Write("ondemand.fault", "")
	l.nextAlert("recovered down ondemand")

	l.Write("ondemand.password", "wrong")
	l.Await("ondemand", "fail auth dashboard")
	harness.Eventually(t, "a back-off", func() bool { return strings.Contains(l.Run("status", "ondemand").Stdout, "backing off") })
	l.Write("ondemand.password", "p&ss word")
	l.Await("ondemand", "pass")
	harness.Lacks(t, l.MustRun("export")+l.daemon.Log(), "ss word", "ss+word")
}

func TestLabInitWritesTheJourneysThatPass(t *testing.T) {
	l := harness.NewLab(t)
	installModules(l, "environment-modules")
	l.On(harness.ComputeNodes, "chmod 600 /dev/fuse")
	config := initConfig(l)
	harness.Contains(t, config, "\n  modules:\n", `run: "module load gcc"`, "\n  mpi:\n", `run: "module load openmpi"`)
	harness.Contains(t, config, "--mpi=pmix", "\n  # container:\n")
	l.Configure(config)
	l.AsCanary("rm -r modules/gcc modules/openmpi")
	broken := l.Probe("modules", "mpi")
	broken.Expect("modules "+harness.Login2, "fail exit load", "Unable to locate a modulefile for 'gcc'")
	broken.Expect("mpi", "fail exit load", "openmpi")
}

func TestLabAJourneyInAJobCleansUpWhateverEndsIt(t *testing.T) {
	l := harness.NewLab(t)
	const journey = `j: {kind: journey, from: compute, cleanup: [{name: tidy, run: 'rm -f "$mark"'}], steps: [
    {name: begin, from: login, run: 'mark=~/mark; touch "$mark"'}, {name: work, run: 'SLEEP'}]}`
	hasMark := func() bool { return l.AsCanary("ls") == "mark" }
	l.ConfigureEagerChecks(strings.Replace(journey, "SLEEP", "sleep 600", 1))
	probe := l.Start("probe")
	harness.Eventually(t, "the step to run", func() bool { return l.On(harness.ComputeNodes, "pgrep -u canary -x sleep || true") != "" })
	probe.Stop("INT")
	harness.Eventually(t, "the mark to go", func() bool { return !hasMark() })

	l.AwaitCanaries(0)
	l.FillCluster()
	l.Probe("--deadline=8s").Expect("j", "unknown")
	if hasMark() {
		t.Error("a job that never started has left its mark")
	}
	l.EmptyCluster()

	l.ConfigureEagerChecks(strings.Replace(journey, "SLEEP", `test -e "$mark"`, 1))
	l.Write("terms.yaml", "name: t\nduration: 10s\nworkload: [{check: j, nodes: [2], max_unknown: 90%}]\n")
	harness.Contains(t, harness.OneLine(l.MustRun("accept", "run", "--terms=terms.yaml")), "j, 2 nodes pass")
	expectNoJourneyFolder(l)
}

const lmutil = `[ ! -e ~/server.fault ] || { echo 'Cannot connect to license server system. (-15,570:115)'; exit 241; }
echo 'lic1: license server UP (MASTER) v11.19.4'
[ -e ~/vendor.fault ] && echo '    acme: The desired vendor daemon is down. (-97,121)' || echo '    acme: UP v11.19.4'
[[ $* = *-f* ]] || exit 0
[ -e ~/feature.fault ] || echo 'Users of solver:  (Total of 1 license issued;  Total of 1 license in use)'
echo '    someone c7 /dev/pts/1 (v2027) (lic1/27000 101), start Mon 3/8 9:12'`

func TestLabTheJourneysToADirectoryATransferNodeAndALicenceServer(t *testing.T) {
	l := harness.NewLab(t)
	l.Write("slapd.conf", "include /etc/ldap/schema/core.schema\ninclude /etc/ldap/schema/cosine.schema\n"+
		"include /etc/ldap/schema/nis.schema\npidfile /run/slapd.pid\ndatabase ldif\nsuffix dc=example,dc=org\ndirectory /run/ldap\n")
	l.Write("people.ldif", "dn: dc=example,dc=org\nobjectClass: domain\ndc: example\n\n"+
		"dn: uid=canary,dc=example,dc=org\nobjectClass: account\nobjectClass: posixAccount\n"+
		"uid: canary\ncn: canary\nuidNumber: 47001\ngidNumber: 47001\nhomeDirectory: /home/canary\n")
	l.On("ctl", "mkdir /run/ldap; slapadd -f slapd.conf -l people.ldif; slapd -f slapd.conf")
	l.RestartSSHD("login3", "Subsystem sftp internal-sftp")
	l.WrapCommand("lmutil", lmutil)
	l.ConfigureChecks(example(t, "directory", "ldap.example.org", "ctl", "warn_above: 3s", "warn_above: 15s"),
		example(t, "transfer", "dtn.example.org", "login3.lab.test"), example(t, "flexlm"))
	l.Probe().ExpectAllPass()

	l.Signal("ctl", "slapd", "KILL")
	l.On("login2", "mount --bind /bin/false /usr/bin/getent")
	directory := l.Probe("directory")
	directory.Expect("directory "+harness.Login1, "fail exit server", "Can't contact LDAP server")
	directory.Expect("directory "+harness.Login2, "fail exit getent")

	for step, want := range map[string]string{"server": "fail exit", "vendor": "fail mismatch", "feature": "fail mismatch"} {
		l.AsCanary("rm -f *.fault; touch " + step + ".fault")
		harness.Lacks(t, l.Probe("licences").Expect("licences", want+" "+step).Message, "someone")
	}

	for server, want := range map[string]string{
		"internal-sftp -P write":  "fail exit upload",
		"internal-sftp -P read":   "fail exit download",
		"internal-sftp -P remove": "fail exit delete",
		"sh -c " + process.Quote("truncate -cs 1M hpcanary-*; exec /usr/lib/openssh/sftp-server"): "fail exit compare",
	} {
		l.AsCanary("rm -f hpcanary-*")
		l.RestartSSHD("login3", "Subsystem sftp internal-sftp\nForceCommand "+server)
		l.Probe("transfer").Expect("transfer", want)
		if left := l.AsCanary("find . -maxdepth 1 -name 'hpcanary-*'"); (left != "") != (want == "fail exit delete") {
			t.Errorf("%s has left %q", want, left)
		}
	}
}
