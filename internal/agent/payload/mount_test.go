package payload

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/moby/sys/mountinfo"
)

func TestWhichMountHoldsAPath(t *testing.T) {
	table := []*mountinfo.Info{
		{ID: 1, Mountpoint: "/", FSType: "ext4"},
		{ID: 2, Parent: 1, Mountpoint: "/auto", FSType: "autofs"},
		{ID: 3, Parent: 2, Mountpoint: "/auto/work", FSType: "nfs4"},
		{ID: 4, Parent: 1, Mountpoint: "/direct", FSType: "autofs"},
		{ID: 5, Parent: 4, Mountpoint: "/direct", FSType: "lustre"},
		{ID: 6, Parent: 1, Mountpoint: "/scratch2", FSType: "lustre"},
		{ID: 7, Parent: 8, Mountpoint: "/young/moved", FSType: "gpfs"},
		{ID: 8, Parent: 1, Mountpoint: "/young", FSType: "tmpfs"},
		{ID: 9, Parent: 1, Mountpoint: "/cover", FSType: "tmpfs"},
		{ID: 10, Parent: 1, Mountpoint: "/cover/hidden", FSType: "gpfs"},
		{ID: 11, Parent: 1, Mountpoint: "/", FSType: "tmpfs"},
	}
	expect := func(storage Storage, want string) {
		t.Helper()
		err := storage.judgeMount(holderOf(table, storage.Path), storage.Mount)
		if (err == nil) != (want == "") || (err != nil && !strings.Contains(err.Error(), want)) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	expect(Storage{Path: "/auto/work/canary", Mount: "/auto/work", FSType: "nfs"}, "")
	expect(Storage{Path: "/direct/canary", FSType: "lustre"}, "")
	expect(Storage{Path: "/young/moved/canary", Mount: "/young/moved"}, "")
	expect(Storage{Path: "/cover/hidden/canary", Mount: "/cover/hidden"}, "lies on /cover (tmpfs)")
	expect(Storage{Path: "/auto/gone/canary", Mount: "/auto/gone"}, "the automounter did not mount")
	expect(Storage{Path: "/scratch/canary", Mount: "/scratch"}, "/scratch is not mounted")
	expect(Storage{Path: "/scratch/canary"}, "the node's own /")
	expect(Storage{Path: "/auto/work/canary", FSType: "lustre"}, "is nfs4 and not lustre")
}

func TestALinkThatLeadsBackToItselfIsAnError(t *testing.T) {
	link := filepath.Join(t.TempDir(), "link")
	if err := os.Symlink("missing/../link", link); err != nil {
		t.Fatal(err)
	}
	if path, err := realPath(link); !errors.Is(err, syscall.ELOOP) {
		t.Errorf("got %q, %v", path, err)
	}
}

func TestOnlyTheSharedFileSystemsOfAnFstabArePlanned(t *testing.T) {
	const fstab = "/dev/sda1 / xfs defaults 0 1\n#old:/x /old nfs ro\n" +
		"10.0.0.1@o2ib:/fs\t/scratch/\tlustre _netdev\nfiler:/home /home nfs4 rw\n"
	if got := plannedMounts(fstab); !slices.Equal(got, []string{"/scratch", "/home"}) {
		t.Errorf("got %q", got)
	}
}
