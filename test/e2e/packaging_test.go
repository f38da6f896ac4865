package e2e

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"hpcanary/test/harness"
)

// runOutsideCheckout runs a script in an empty folder, with nothing of the checkout's on PATH. $CHECKOUT names the checkout.
func runOutsideCheckout(t *testing.T, script string, env ...string) harness.Output {
	t.Helper()
	cmd := exec.Command("bash", "-euo", "pipefail", "-c", script)
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), "CHECKOUT="+harness.InCheckout("."))
	cmd.Env = append(cmd.Env, env...)
	return harness.Execute(t, cmd)
}

func TestSlowTheDemoRunsFromGoInstallInAClone(t *testing.T) {
	err := exec.Command("git", "rev-parse", "HEAD").Run()
	harness.Needs(t, "a git checkout", err == nil)
	demo := runOutsideCheckout(t, `git clone -q "file://$CHECKOUT" clone
		GOBIN=$PWD/bin go -C clone install ./cmd/...
		rm -rf clone
		HOME=$PWD bin/hpcanary demo --once --format json`)
	harness.ParseProbe(t, demo).ExpectAllPass()
}

// installDeb installs the .deb in $RELEASE over throwaway copies of the system's folders. It needs a mount namespace.
const installDeb = `layers=$PWD
	mount -t tmpfs tmpfs $layers
	for folder in etc usr var; do
		mkdir -p $layers/$folder/{upper,work}
		mount -t overlay overlay -o lowerdir=/$folder,upperdir=$layers/$folder/upper,workdir=$layers/$folder/work /$folder
	done
	mount -t tmpfs tmpfs /run
	PATH=/usr/sbin:/usr/bin:/sbin:/bin
	dpkg --force-unsafe-io --path-include='/*' -i $RELEASE/hpcanary_*_$(dpkg --print-architecture).deb >&2
	cd /var/lib/hpcanary
	as_daemon() { setpriv --reuid hpcanary --regid hpcanary --clear-groups env -i PATH=$PATH HOME=$PWD TMPDIR=$PWD "$@"; }
`

// runInstalled runs a script where the release has been installed. In it, as_daemon runs a command as the daemon's user.
func runInstalled(t *testing.T, release, script string) harness.Output {
	t.Helper()
	const inNamespace = `exec unshare --mount bash -euo pipefail -c "$INSIDE"`
	return runOutsideCheckout(t, inNamespace, "RELEASE="+release, "INSIDE="+installDeb+script)
}

// useThePackage tries each thing that the package holds, and then removes it.
//
//nolint:misspell // systemd-analyze is the program's name
const useThePackage = `! command -v systemd-analyze || systemd-analyze verify --man=no /usr/lib/systemd/system/hpcanary.service
	hpcanary version
	zcat /usr/share/man/man1/hpcanary-init.1.gz
	bash -n /usr/share/bash-completion/completions/hpcanary

	as_daemon mkdir bin .ssh
	as_daemon ssh-keygen -q -t ed25519 -N '' -f .ssh/id_ed25519
	as_daemon touch .ssh/known_hosts
	as_daemon hpcanary validate -c /etc/hpcanary/hpcanary.example.yaml

	# A web server under another user can read the public folder, and not the daemon's home.
	as_daemon touch /var/lib/hpcanary-public/index.html
	setpriv --reuid nobody --regid nogroup --clear-groups sh -c 'cat /var/lib/hpcanary-public/index.html && test ! -x /var/lib/hpcanary'
	grep -q '^ReadWritePaths=.*/var/lib/hpcanary-public$' /usr/lib/systemd/system/hpcanary.service

	# The agent that is staged for another architecture cannot run here, but must be the right one.
	printf '#!/bin/sh\n[ "$1" = -sm ] && echo Linux ppc64le || /usr/bin/uname "$@"\n' >bin/uname
	chmod 755 bin/uname
	echo '{clusters: {here: {batch: local}}, checks: {job: {kind: job}}}' >c.yaml
	PATH=$PWD/bin:$PATH as_daemon hpcanary probe -c c.yaml || true
	cmp .hpcanary/hpcanary-agent-*[0-9a-f] $RELEASE/hpcanary-linux-ppc64le
	cmp .hpcanary/hpcanary-agent-*-gpu $RELEASE/hpcanary-linux-ppc64le-gpu

	dpkg --remove hpcanary
	test ! -e /usr/bin/hpcanary
	test -e .local/state/hpcanary/hpcanary.db`

func TestSlowTheReleaseInstallsAndRuns(t *testing.T) {
	release := t.TempDir()
	built := runOutsideCheckout(t, `"$CHECKOUT/scripts/release" v1.2.3-rc1 "$OUT"
		cd "$OUT"
		sha256sum -c SHA256SUMS`, "OUT="+release)
	harness.ExpectExit(t, built, 0)

	machines := map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64, "ppc64le": elf.EM_PPC64}
	for architecture, machine := range machines {
		file, err := elf.Open(filepath.Join(release, "hpcanary-linux-"+architecture))
		if err != nil || file.Machine != machine || file.Section(".interp") != nil {
			t.Fatalf("%s is no static binary for it: %v", architecture, err)
		}
		file.Close()
	}
	for _, pattern := range []string{"*.deb", "*.rpm"} {
		packages, _ := filepath.Glob(filepath.Join(release, pattern))
		if len(packages) != 3 {
			t.Errorf("%s: %v", pattern, packages)
		}
	}

	_, err := exec.LookPath("dpkg")
	harness.Needs(t, "root on Debian", err == nil && os.Geteuid() == 0 && runtime.GOARCH != "ppc64le")
	demo := runInstalled(t, release, "as_daemon hpcanary demo --once --format json")
	harness.ParseProbe(t, demo).ExpectAllPass()
	used := runInstalled(t, release, useThePackage)
	harness.ExpectExit(t, used, 0)
	harness.Contains(t, used.Stdout, "hpcanary 1.2.3~rc1", ".SH EXAMPLES", "is valid")
}
