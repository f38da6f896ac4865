package e2e

import (
	"testing"

	"hpcanary/test/harness"
)

func TestSignaturesAreThoseOfSSHKeygen(t *testing.T) {
	t.Parallel()
	harness.NeedsProgram(t, "ssh-keygen")
	p := harness.NewProber(t, "checks: {c: {kind: command, command: 'true', every: 1s}}")
	p.Write("terms.yaml", "name: t\nduration: 2s\navailability: {c: {max_outages: 0}}\n")
	p.MustScript(`for type in ed25519 rsa ecdsa; do
			ssh-keygen -q -N '' -t $type -f $type
			echo "$type@example.org $(cat $type.pub)" >>signers
		done
		ssh-keygen -q -N '' -f stranger -t ed25519
		ssh-keygen -q -N secret -f locked -t ed25519
		ssh-keygen -q -N '' -f authority -t ed25519
		ssh-keygen -q -N '' -f certified -t ed25519
		ssh-keygen -q -s authority -I id -n ops@vendor.example.org certified.pub
		echo "*@vendor.example.org cert-authority,namespaces=\"hpcanary\" $(cat authority.pub)" >>signers
		echo "old@example.org valid-before=\"20200101\" $(cat stranger.pub)" >>signers
		ssh-keygen -q -Y sign -n hpcanary -f certified-cert.pub <terms.yaml >terms.yaml.vendor.sig`)
	for _, keyType := range []string{"ed25519", "rsa", "ecdsa"} {
		p.MustScript(`rm -f terms.yaml.sig`)
		p.MustRun("accept", "sign", "terms.yaml", "--key="+keyType)
		p.MustScript("ssh-keygen -Y verify -f signers -n hpcanary -s terms.yaml.sig -I " + keyType + "@example.org <terms.yaml")
	}
	harness.ExpectError(t, p.Run("accept", "sign", "terms.yaml", "--key=locked"), "passphrase", "ssh-agent")
	p.MustScript(`ssh-agent sh -ec 'ssh-add -q rsa; "$0" accept sign terms.yaml --key rsa.pub' ` + harness.Binary)

	p.MustScript("cp terms.yaml other.yaml; cp terms.yaml.sig other.yaml.sig; echo '# more' >>other.yaml")
	harness.ExpectError(t, p.Run("accept", "run", "--terms=other.yaml"), "other.yaml.sig", "changed since it was signed")
	p.MustRun("accept", "run", "--terms=terms.yaml")
	p.MustRun("accept", "report", "--bundle=b.tar.gz")

	verify := func(args ...string) harness.Output {
		return p.Run(append([]string{"accept", "verify", "b.tar.gz", "--allowed-signers=signers"}, args...)...)
	}
	expectRefusal := func(got harness.Output, words string) {
		t.Helper()
		harness.ExpectExit(t, got, 2)
		harness.Contains(t, got.Stderr, words)
	}
	harness.Contains(t, p.MustRun("accept", "verify", "b.tar.gz"), "A key that has no name here signed the terms")
	expectRefusal(verify(), "nobody has signed it")
	for _, keyType := range []string{"ed25519", "rsa", "ecdsa"} {
		p.MustScript("ssh-keygen -q -Y sign -n hpcanary -f " + keyType + " <b.tar.gz >b.tar.gz.sig")
		verified := verify("--terms-signed-by=ops@vendor.example.org,rsa@example.org")
		harness.ExpectExit(t, verified, 0)
		harness.Contains(t, verified.Stdout, keyType+"@example.org signed the bundle", "the trial began with that signature")
	}
	expectRefusal(verify("--terms-signed-by=ed25519@example.org"), "no signature of ed25519@example.org")
	for script, words := range map[string]string{
		"-n hpcanary -f stranger <b.tar.gz": "not among the allowed signers",
		"-n file -f rsa <b.tar.gz":          "sign again with -n hpcanary",
		"-n hpcanary -f rsa <terms.yaml":    "not of this file",
	} {
		p.MustScript("ssh-keygen -q -Y sign " + script + " >b.tar.gz.sig")
		expectRefusal(verify(), words)
	}
}
