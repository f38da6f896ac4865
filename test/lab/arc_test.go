package lab

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"hpcanary/test/harness"
)

// arcElement is the lab's compute element (CE) under a name, with a credential.
func arcElement(name, credential string) string {
	return fmt.Sprintf("%s: {kind: arc, url: ce.lab.test, ca: pki/certificates, %s}", name, credential)
}

func configureElements(l *harness.Lab, elements []string, checks ...string) {
	l.T.Helper()
	l.ConfigureCluster("ce: {"+strings.Join(elements, ", ")+"}", checks...)
}

func expectNothingLeftAtTheCE(l *harness.Lab) {
	l.T.Helper()
	harness.Eventually(l.T, "the CE to hold no job", func() bool {
		return l.Try("ce", "find /var/spool/arc/control -name '*.status'; ls /home/grid").Stdout == ""
	})
	l.AwaitCanaries(0)
	l.ExpectEmptyJournal()
}

func TestLabARCWithEachCredentialAndC4(t *testing.T) {
	l := harness.NewLab(t, "LAB_CE=arc")
	// The certificate with 8 days left, and the token with half of its two hours, pass without a warning.
	l.On("outside", `arcproxy -C pki/user.pem -K pki/user.key -T pki/certificates -P pki/proxy
		lab call issue_certificate old canary '-1 year' '-1 hour'
		lab call issue_certificate ageing canary '-1 year' '+6 days'
		lab call issue_certificate sound canary '-1 year' '+8 days'
		lab call issue_token worn-token canary '-9 hours' '+1 hour'
		lab call issue_token token canary '-1 hour' '+1 hour'
		lab call issue_token old-token canary '-2 hours' '-1 hour'
		lab call issue_token other-token nobody '-1 minute' '+1 day'`)
	elements := []string{
		arcElement("cert", "cert: pki/sound.pem, key: pki/sound.key"),
		arcElement("worn", "token_file: pki/worn-token"),
		arcElement("proxy", "proxy: pki/proxy"),
		arcElement("token", "token_file: pki/token, agent: "+l.Dir+"/bin/hpcanary"),
		arcElement("old", "cert: pki/old.pem, key: pki/old.key"),
		arcElement("ageing", "cert: pki/ageing.pem, key: pki/ageing.key"),
		arcElement("old-token", "token_file: pki/old-token"),
		arcElement("other", "token_file: pki/other-token"),
		"untrusted: {kind: arc, url: ce.lab.test, token_file: pki/token}",
	}
	configureElements(l, elements,
		"cert: {kind: job, via: cert}",
		"proxy: {kind: storage, via: proxy, "+onScratch+"}",
		`token: {kind: command, via: token, command: "echo \"it's $SLURM_JOB_PARTITION\"", expect: "it's debug", queue: debug}`,
		"bare: {kind: storage, via: token, path: /mnt/canary, mount: /mnt/canary}",
		"old: {kind: job, via: old}",
		"ageing: {kind: job, via: ageing}",
		"old-token: {kind: job, via: old-token, every: 1s}",
		"worn: {kind: job, via: worn}",
		"other: {kind: job, via: other}",
		"untrusted: {kind: job, via: untrusted}")

	fault := l.BeginFault("C4")
	expired := l.Probe("old", "old-token")
	fault.Case("an expired certificate").Record(expired.Expect("old", "unknown prober"), `expired \w+ ago`)
	fault.Case("an expired token").Record(expired.Expect("old-token", "unknown prober"), `expired \w+ ago`)

	report := l.Probe()
	harness.ExpectPhases(t, report.Expect("cert", "pass"), "submit handoff queue run output")
	report.Expect("proxy", "pass")
	report.Expect("token", "pass")
	report.Expect("bare", "fail not_mounted")
	ageing := report.Expect("ageing", "warn expiring")
	fault.Case("a year's certificate with 6 days left").Record(ageing, `expires in 5d\w*`)
	worn := report.Expect("worn", "warn expiring")
	fault.Case("a token in the last tenth of its life").Record(worn, `expires in \d+m\w*`)
	report.Expect("other", "fail auth", "nobody")
	report.Expect("untrusted", "fail tls")
	expectNothingLeftAtTheCE(l)

	// The site's command is run for a token that has expired. If that fails, the element is not blamed.
	l.On("outside", "cp pki/old-token pki/lapsed; cp pki/old-token pki/stuck")
	elements = []string{
		arcElement("lapsed", "token_file: pki/lapsed, renew: cp pki/token pki/lapsed"),
		arcElement("stuck", "token_file: pki/stuck, renew: 'echo the issuer is down >&2; exit 1'"),
	}
	configureElements(l, elements, "lapsed: {kind: job, via: lapsed}", "stuck: {kind: job, via: stuck}")
	renewed := l.Probe()
	renewed.Expect("lapsed", "pass")
	renewed.Expect("stuck", "unknown prober", "the issuer is down")

	// A running daemon takes up a renewed token, and a new list of revoked certificates.
	elements = []string{arcElement("ce", "token_file: pki/old-token")}
	configureElements(l, elements, "grid: {kind: job, via: ce, every: 1s}")
	l.StartDaemon()
	l.Await("grid", "unknown prober")
	l.On("outside", "cp pki/token pki/old-token")
	l.Await("grid", "pass")
	l.On("outside", `cd pki
		openssl ca -config ca.conf -revoke host.pem
		openssl ca -config ca.conf -gencrl -out "certificates/$(openssl x509 -in ca.pem -noout -hash).r0"`)
	l.Await("grid", "fail tls", "revoked")
}

func TestLabARCC1C2C3AndARestart(t *testing.T) {
	l := harness.NewLab(t, "LAB_CE=arc")
	cluster := harness.SlurmCluster + ", ce: {" + arcElement("ce", "cert: pki/user.pem, key: pki/user.key") + "}"
	cleanUp := func() {
		t.Helper()
		harness.Eventually(t, "cleanup to remove the job", func() bool { return l.Run("cleanup").Code == 0 })
		expectNothingLeftAtTheCE(l)
	}
	l.ConfigureCluster(cluster, "grid: {kind: job, via: ce, queue: debug}")
	l.On("ctl", "scontrol update PartitionName=debug State=DRAIN")
	fault := l.BeginFault("C1")
	fault.Record(l.Probe().Expect("grid", "fail rejected handoff"), "sbatch: error", "partition not available")

	// A restarted daemon follows the job that waits, and submits no other.
	l.On("ctl", "scontrol update PartitionName=debug State=DOWN")
	daemon := l.StartDaemon()
	waiting := l.AwaitCanaries(1)
	daemon.Stop("KILL")
	daemon = l.StartDaemon()
	daemon.AwaitLog("following a job that was submitted earlier")
	queued := l.Canaries()
	if !slices.Equal(queued, waiting) {
		t.Fatalf("want only %v in the queue, got %v", waiting, queued)
	}
	daemon.Stop("KILL")
	cleanUp()

	l.ConfigureCluster(cluster, "grid: {kind: job, via: ce, max_wait: 2s}", "batch: {kind: job}")
	l.StopService("ce", "arex")
	fault = l.BeginFault("C3")
	report := l.Probe()
	fault.Record(report.Expect("grid", "fail stalled handoff", "(batch)"), "The fault lies in the CE's path")
	report.Expect("batch", "pass")
	l.JSON("status", "grid").Expect("grid", "fail stalled", "The fault lies in the CE's path")
	l.StartService("ce", "arex")
	cleanUp()

	l.On("ce", "sed -i 's/^allownew.*/allownew = no/' /etc/arc.conf")
	l.StopService("ce", "arex_ws")
	l.Probe("grid").Expect("grid", "fail refused submit")
	l.StartService("ce", "arex_ws")
	fault = l.BeginFault("C2")
	fault.Record(l.Probe("grid").Expect("grid", "fail closed submit"), "not allowed")
	l.Probe("batch").ExpectAllPass()
}
