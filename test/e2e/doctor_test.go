package e2e

import (
	"testing"

	"hpcanary/test/harness"
)

func TestDoctorNamesMistakesOnThisHost(t *testing.T) {
	p := harness.NewProber(t, `clusters: {hawk: {login: {host: 127.0.0.1, key: absent, known_hosts: hpcanary.yaml}}}
checks: {login: {kind: ssh, evry: 1m}}`)
	found := p.Doctor()
	found.Expect("", "config unknown", "hpcanary.yaml:3", "no such file", "Fix: name a private key")
	found.Expect("", "config unknown", "hpcanary.yaml:4", "Fix: did you mean every?")

	p.MakeCertificate("127.0.0.1")
	p.Script("openssl x509 -in cert.pem -key key.pem -days -1 -out old.pem")
	p.Configure(`web: {cert: old.pem, key: key.pem}
public: {folder: key.pem/public}
checks: {port: {kind: tcp, targets: [127.0.0.1:1]}}`)
	found = p.Doctor()
	found.Expect("", "check fail", "port: ", "refused")
	found.Expect("", "credentials fail", "the page's certificate expired")
	found.Expect("", "outputs fail", "Fix: name a folder")

	p.Configure("checks: {port: {kind: tcp, targets: [127.0.0.1:1]}}")
	p.Script("rm -r state")
	p.Write("state", "not a folder")
	p.Doctor().Expect("", "state fail", "not a directory", "Fix: set state_dir")
	harness.Contains(t, p.Run("doctor").Stdout, "pass    config", "FAIL    state", "Fix: set state_dir", "1 step to mend")
}
