package payload

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
)

func TestSharedMountsAreToldFromANodesOwn(t *testing.T) {
	var table []*mountinfo.Info
	for _, row := range []string{
		"/ nfs rw",
		"/data nfs4 rw",
		"/tmp ext4 rw",
		"/apps nfs ro",
		"/work gpfs rw",
		"/run/user/1/doc fuse.portal rw",
		"/gone lustre rw",
		"/gone tmpfs rw",
		"/home autofs rw",
		"/home/me nfs4 rw",
		"/projects autofs rw",
		"/net autofs rw",
		"/scratch autofs rw",
		"/scratch lustre rw",
	} {
		fields := strings.Fields(row)
		parent := holderOf(table, fields[0]).ID
		mount := &mountinfo.Info{ID: len(table) + 1, Parent: parent, Mountpoint: fields[0], FSType: fields[1], Options: fields[2]}
		table = append(table, mount)
	}
	if got := strings.Join(likelyAutomounts(table, "me"), " "); got != "/projects/me" {
		t.Errorf("it would wake %q", got)
	}
	var points []string
	for _, mount := range sharedAmong(table, "/home/me") {
		points = append(points, mount.Point)
	}
	if got := strings.Join(points, " "); got != "/home/me /scratch /work /data" {
		t.Error(got)
	}
}

func TestTheAccountsFolderIsFoundBelowAProject(t *testing.T) {
	point := t.TempDir()
	table := []*mountinfo.Info{{Mountpoint: point}}
	own := filepath.Join(point, "physics", "me")
	if err := os.MkdirAll(own, 0o700); err != nil {
		t.Fatal(err)
	}
	if got := ownFolder(table, point, "me", []string{"", "/", point + "/absent"}); got != own {
		t.Error(got)
	}
	if got := ownFolder(table, point, "me", []string{point + "/physics/"}); got != point+"/physics" {
		t.Errorf("the site's own name for it was passed over: %s", got)
	}
}
