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

// runOutsideCheckout runs a script in an empty folder, with nothing of the checkout's on PATH.
func runOutsideCheckout(t *testing.T, script string, env ...string) harness.Output {
	t.Helper()
	cmd := exec.Command("bash", "-euo", "pipefail", "-c", script)
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), env...)
	return harness.Execute(t, cmd)
}

func checkout(t *testing.T) string {
	t.Helper()
	path, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func TestSlowTheDemoRunsFromGoInstallInAClone(t *testing.T) {
	harness.Needs(t, "a git checkout", exec.Command("git", "rev-parse", "HEAD").Run() == nil)
	harness.ParseProbe(t, runOutsideCheckout(t, `git clone -q "file://$CHECKOUT" clone; GOBIN=$PWD/bin go -C clone install ./cmd/hpcanary; rm -rf clone
		HOME=$PWD bin/hpcanary demo --once --format json`, "CHECKOUT="+checkout(t))).ExpectAllPass()
}

// runInstalled runs a script in a mount namespace in which the .deb has been installed over copies of the system's folders.
func runInstalled(t *testing.T, release, script string) harness.Output {
	t.Helper()
	return runOutsideCheckout(t, `exec unshare --mount bash -euo pipefail -c "$INSIDE"`, "RELEASE="+release, `INSIDE=layers=$PWD; mount -t tmpfs tmpfs $layers
		for folder in etc usr var; do
			mkdir -p $layers/$folder/{upper,work}
			mount -t overlay overlay -o lowerdir=/$folder,upperdir=$layers/$folder/upper,workdir=$layers/$folder/work /$folder
		done
		mount -t tmpfs tmpfs /run
		PATH=/usr/sbin:/usr/bin:/sbin:/bin
		dpkg --force-unsafe-io --path-include='/*' -i $RELEASE/hpcanary_*_$(dpkg --print-architecture).deb >&2
		cd /var/lib/hpcanary
		as_daemon() { setpriv --reuid hpcanary --regid hpcanary --clear-groups env -i PATH=$PATH HOME=$PWD TMPDIR=$PWD "$@"; }
		`+script)
}

func TestSlowTheReleaseInstallsAndRuns(t *testing.T) {
	release := t.TempDir()
	if built := runOutsideCheckout(t, `"$CHECKOUT/scripts/release" v1.2.3-rc1 "$OUT"; cd "$OUT"; sha256sum -c SHA256SUMS`, "CHECKOUT="+checkout(t), "OUT="+release); built.Code != 0 {
		t.Fatal(built)
	}
	for architecture, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64, "ppc64le": elf.EM_PPC64} {
		file, err := elf.Open(filepath.Join(release, "hpcanary-linux-"+architecture))
		if err != nil || file.Machine != machine || file.Section(".interp") != nil {
			t.Fatalf("%s is no static binary for it: %v", architecture, err)
		}
		file.Close()
	}
	for _, pattern := range []string{"*.deb", "*.rpm"} {
		if found, _ := filepath.Glob(filepath.Join(release, pattern)); len(found) != 3 {
			t.Errorf("%s: %v", pattern, found)
		}
	}
	_, err := exec.LookPath("dpkg")
	harness.Needs(t, "root on Debian", err == nil && os.Geteuid() == 0 && runtime.GOARCH != "ppc64le")
	harness.ParseProbe(t, runInstalled(t, release, "as_daemon hpcanary demo --once --format json")).ExpectAllPass()

	const checkUnit = "! command -v systemd-analyze || systemd-analyze verify --man=no /usr/lib/systemd/system/hpcanary.service\n" //nolint:misspell // it is the program's name
	// The agent that is staged for another architecture cannot run here, but must be the right one.
	rest := runInstalled(t, release, checkUnit+`hpcanary version; zcat /usr/share/man/man1/hpcanary-init.1.gz; bash -n /usr/share/bash-completion/completions/hpcanary
		as_daemon mkdir bin .ssh; as_daemon ssh-keygen -q -t ed25519 -N '' -f .ssh/id_ed25519; as_daemon touch .ssh/known_hosts
		as_daemon hpcanary validate -c /etc/hpcanary/hpcanary.example.yaml
		printf '#!/bin/sh\n[ "$1" = -sm ] && echo Linux ppc64le || /usr/bin/uname "$@"\n' >bin/uname; chmod 755 bin/uname
		echo '{clusters: {here: {batch: local}}, checks: {job: {kind: job}}}' >c.yaml
		PATH=$PWD/bin:$PATH as_daemon hpcanary probe -c c.yaml || true
		cmp .hpcanary/hpcanary-agent-* $RELEASE/hpcanary-linux-ppc64le
		dpkg --remove hpcanary; test ! -e /usr/bin/hpcanary; test -e .local/state/hpcanary/hpcanary.db`)
	if rest.Code != 0 {
		t.Fatal(rest)
	}
	harness.Contains(t, rest.Stdout, "hpcanary 1.2.3~rc1", ".SH EXAMPLES", "is valid")
}
