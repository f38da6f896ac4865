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

// sshdConfig takes the prober's folder.
const sshdConfig = `ListenAddress 0.0.0.0:2222
HostKey %[1]s/host
AuthorizedKeysFile %[1]s/id.pub
StrictModes no
PidFile none
PermitRootLogin prohibit-password
SetEnv HOME=%[1]s
`

// Both clients log in to one OpenSSH with an Ed25519 key, and verify its host key.
// They do so each second of the same minute, as the machine's speed drifts.
func BenchmarkBesideOpenSSHLogin(b *testing.B) {
	needsOnlyLoopback(b)
	const addresses = 5
	p := harness.NewProber(b, `clusters:
  here: {login: {host: bench.test, port: 2222, addresses: "127.0.0.[1-5]", user: root, key: id, known_hosts: known_hosts}}
checks: {login: {kind: ssh, every: 1s, timeout: 10s}}`)
	p.MustScript(`for key in id host; do ssh-keygen -q -t ed25519 -N '' -f $key; done
		echo "* $(cat host.pub)" >known_hosts
		echo "[bench.test]:2222 $(cat host.pub)" >>known_hosts`)
	_ = os.MkdirAll("/run/sshd", 0o755) // sshd says so if it is missing
	p.Write("sshd_config", fmt.Sprintf(sshdConfig, p.Dir))
	p.Serve("127.0.0.1:2222", "/usr/sbin/sshd", "-D", "-f", p.Dir+"/sshd_config")

	daemon := p.StartDaemon()
	p.AwaitRounds("login", 3)
	before := usageOf(daemon.Cmd.Process.Pid)
	began := time.Now()
	theirLogins := int(window / time.Second)
	var theirCPU time.Duration
	for login := 1; login <= theirLogins; login++ {
		theirCPU += cpuOfOpenSSHLogin(p)
		nextSecond := began.Add(time.Duration(login) * time.Second)
		time.Sleep(time.Until(nextSecond))
	}
	ourCPU := usageOf(daemon.Cmd.Process.Pid).cpu - before.cpu
	history := p.JSON("history", "login", harness.FromFlag(began), "--to="+began.Add(window).Format(time.RFC3339Nano))
	daemon.Stop("TERM")
	history.ExpectAllPass()

	ourLogins := addresses * len(history.Verdicts("login"))
	ours := ourCPU.Seconds() / float64(ourLogins)
	theirs := theirCPU.Seconds() / float64(theirLogins)
	b.ReportMetric(ours/theirs, "of-ssh")
	b.ReportMetric(1000*ours, "ms/login")
	b.ReportMetric(0, "ns/op")
}

func cpuOfOpenSSHLogin(p *harness.Prober) time.Duration {
	const options = "-F /dev/null -i id -o UserKnownHostsFile=known_hosts -o KexAlgorithms=curve25519-sha256 -o BatchMode=yes"
	ssh := exec.Command("ssh", strings.Fields(options+" -p 2222 root@127.0.0.1 exit")...)
	ssh.Dir = p.Dir
	harness.ExpectExit(p.T, harness.Execute(p.T, ssh), 0)
	return ssh.ProcessState.UserTime() + ssh.ProcessState.SystemTime()
}
