package bench

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"hpcanary/test/harness"
)

// Both clients log in to one OpenSSH with an Ed25519 key, and verify its host key.
// They do so each second of the same minute, as the machine's speed drifts.
func BenchmarkBesideOpenSSHLogin(b *testing.B) {
	serveFarSide(b, usualPort) // for its refusal to run outside a namespace
	const addresses = 5
	p := harness.NewProber(b, `clusters: {here: {login: {host: bench.test, port: 2222, addresses: "127.0.0.[1-5]", user: root, key: id, known_hosts: known_hosts}}}
checks: {login: {kind: ssh, every: 1s, timeout: 10s}}`)
	if made := harness.Execute(b, p.Shell(`for key in id host; do ssh-keygen -q -t ed25519 -N '' -f $key; done; echo "* $(cat host.pub)" >known_hosts; echo "[bench.test]:2222 $(cat host.pub)" >>known_hosts`)); made.Code != 0 {
		b.Fatal(made)
	}
	_ = os.MkdirAll("/run/sshd", 0o755) // sshd says so if it is missing
	p.Write("sshd_config", fmt.Sprintf("ListenAddress 0.0.0.0:2222\nHostKey %s/host\nAuthorizedKeysFile %[1]s/id.pub\nStrictModes no\nPidFile none\nPermitRootLogin prohibit-password\nSetEnv HOME=%[1]s\n", p.Dir))
	p.Serve("127.0.0.1:2222", "/usr/sbin/sshd", "-D", "-f", p.Dir+"/sshd_config")

	daemon := p.StartDaemon()
	p.AwaitRounds("login", 3)
	before, _ := usage(daemon.Cmd.Process.Pid)
	began := time.Now()
	var theirs time.Duration
	logins := int(benchWindow / time.Second)
	for login := range logins {
		ssh := exec.Command("ssh", strings.Fields("-F /dev/null -i id -o UserKnownHostsFile=known_hosts -o KexAlgorithms=curve25519-sha256 -o BatchMode=yes -p 2222 root@127.0.0.1 exit")...)
		ssh.Dir = p.Dir
		if done := harness.Execute(b, ssh); done.Code != 0 {
			b.Fatal(done)
		}
		theirs += ssh.ProcessState.UserTime() + ssh.ProcessState.SystemTime()
		time.Sleep(time.Until(began.Add(time.Duration(login+1) * time.Second)))
	}
	after, _ := usage(daemon.Cmd.Process.Pid)
	history := p.JSON("history", "login", "--from="+began.Format(time.RFC3339Nano), "--to="+began.Add(benchWindow).Format(time.RFC3339Nano))
	daemon.Stop("TERM")
	history.ExpectAllPass()
	ours := (after - before).Seconds() / float64(addresses*len(history.ResultsOf("login", "")))
	b.ReportMetric(ours/(theirs.Seconds()/float64(logins)), "of-ssh")
	b.ReportMetric(1000*ours, "ms/login")
	b.ReportMetric(0, "ns/op")
}
