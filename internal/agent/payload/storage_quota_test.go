package payload

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/moby/sys/mountinfo"

	"hpcanary/results"
)

// The tables are made up, in the forms of each program's manual.
func TestWhetherAnAccountsQuotaIsUsedUp(t *testing.T) {
	expect := func(quotas []space, want ...bool) {
		t.Helper()
		var got []bool
		for _, quota := range quotas {
			got = append(got, quota.lacksRoom(1<<20))
		}
		if !slices.Equal(got, want) {
			t.Errorf("want %v, got %v of %+v", want, got, quotas)
		}
	}
	expect(readQuotaTable("Disk quotas for user canary (uid 47001): \n"+
		"     Filesystem  blocks   quota   limit   grace   files   quota   limit   grace\n"+
		"filer:/export/home2   10100       0   10240       0       9       0       0       0\n"+
		"Disk quotas for group ops (gid 500): \n"+
		"filer:/export/home2   10100       0       0       0       9       0       0       0\n"), true, false)
	expect(readQuotaTable("/lustre/a-long-name\n     12 1000000 2000000       -   5001*   5000   6000    none\n"+
		"   /lustre 12 1000000 2000000 - 50 5000 6000 -\n"), true, false)
	expect(readQuotaTable("/lustre [12] 1000000 2000000 - 50 5000 6000 -\n")) // a target has not answered

	const header = "mmlsquota:user:HEADER:version:reserved:reserved:filesystemName:quotaType:id:name:blockUsage:blockQuota:blockLimit:" +
		"blockInDoubt:blockGrace:filesUsage:filesQuota:filesLimit:filesInDoubt:filesGrace:remarks:\n"
	expect(readGPFSQuotas(header+
		"mmlsquota:user:0:1:::fs1:USR:47001:canary:60000:0:100000:40000:none:9:0:0:0:none::\n"+
		"mmlsquota:user:0:1:::fs1:USR:47001:canary:60000:0:100000:0:none:9:0:0:0:none::\n"), true, false)
}

func TestSomeFileSystemsHaveOnlyOneKindOfQuota(t *testing.T) {
	for fstype, want := range map[string]results.Status{"beegfs": results.Unknown, "ceph": results.Fail, "fuse.ceph-fuse": results.Fail} {
		refused := refusedWrite{err: syscall.EDQUOT, mount: &mountinfo.Info{FSType: fstype}}
		if got := refused.blame(); got.Status != want {
			t.Errorf("%s gave %+v", fstype, got.Finding)
		}
	}
}

func TestAnErrnoOfTheAccountsOwnIsNoOutage(t *testing.T) {
	for errno, want := range map[syscall.Errno]results.Status{
		syscall.EFBIG: results.Unknown, syscall.EMFILE: results.Unknown, syscall.ENOTDIR: results.Unknown,
		syscall.ENFILE: results.Fail, syscall.ESHUTDOWN: results.Fail, syscall.ESTALE: results.Fail, syscall.EIO: results.Fail,
	} {
		if got := FileFault(fmt.Errorf("write: %w", errno), phaseWrite); got.Status != want {
			t.Errorf("%v gave %+v", errno, got.Finding)
		}
	}
}

func TestOtherNodesTestFilesDoNotMakeAQuotaOurOwn(t *testing.T) {
	for _, file := range []struct {
		name string
		size int
		want bool
	}{
		{name: testFilePrefix + "c1", size: 1 << 20, want: true},
		{name: testFilePrefix + "c1", size: 16 << 20, want: false},
		{name: "data", size: 1 << 20, want: false},
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, file.name), make([]byte, file.size), 0o600); err != nil {
			t.Fatal(err)
		}
		refused := refusedWrite{bytes: 1 << 20, mount: &mountinfo.Info{Mountpoint: dir}, folders: []folder{{path: dir}}}
		if got := refused.holdsNextToNothing(); got != file.want {
			t.Errorf("beside %+v, got %v", file, got)
		}
	}
}
