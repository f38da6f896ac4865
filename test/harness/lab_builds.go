package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func batchSystemOf(settings []string) string {
	for _, setting := range settings {
		name, isSet := strings.CutPrefix(setting, "LAB_BATCH=")
		if isSet {
			return name
		}
	}
	return "slurm"
}

// ownBuildOf returns the prefix that HPCANARY_SLURM or HPCANARY_PBS names. Every lab of that batch system then uses it.
func ownBuildOf(batchSystem string) string {
	return os.Getenv("HPCANARY_" + strings.ToUpper(batchSystem))
}

// SlurmRelease returns the release that the labs run, such as "22.05". Releases sort as text.
func SlurmRelease(t testing.TB) string {
	t.Helper()
	prefix := ownBuildOf("slurm")
	if prefix == "" {
		prefix = "/usr"
	}
	// A client would look for a controller through DNS if it found no config, so it is the daemon that is asked.
	printed, err := exec.CommandContext(t.Context(), filepath.Join(prefix, "sbin/slurmctld"), "-V").Output()
	Needs(t, "Slurm", err == nil)
	_, version, _ := strings.Cut(string(printed), " ")
	return version[:len("22.05")]
}

// NeedsSlurm skips a test unless HPCANARY_SLURM names a build of that release or a later one.
// CI has only Debian's, so the test's name must begin with TestSlow.
func NeedsSlurm(t testing.TB, release string) {
	t.Helper()
	if SlurmRelease(t) < release {
		t.Skipf("HPCANARY_SLURM names no build of Slurm %s or later", release)
	}
}

// CurrentOpenSSH returns the setting for NewLab that gives outside the ssh, and login1 the sshd, which HPCANARY_OPENSSH names.
// It skips the test if there is none. CI always has one.
func CurrentOpenSSH(t testing.TB) string {
	t.Helper()
	prefix := os.Getenv("HPCANARY_OPENSSH")
	if prefix == "" {
		t.Skip("HPCANARY_OPENSSH names no current OpenSSH; testdata/lab/install-openssh fetches one")
	}
	return "LAB_OPENSSH=" + prefix
}

// Software is the folder that has Lmod, Environment Modules and Apptainer, or it skips the test.
func Software(t testing.TB) string {
	t.Helper()
	folder := os.Getenv("HPCANARY_SOFTWARE")
	if folder == "" {
		t.Skip("HPCANARY_SOFTWARE is not set; testdata/lab/install-software fetches what it names")
	}
	return folder
}
