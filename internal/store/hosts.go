package store

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// SQLite shares memory between the processes that use a database, so they must all run on one host. On a file system that
// several hosts mount, each process therefore keeps a file fresh that names its host, and no other host opens the database.
const (
	presencePrefix = "in-use-on."
	refreshEvery   = 20 * time.Second
	presenceLasts  = 2 * time.Minute
)

// sharedFileSystems are the types that statfs gives for NFS, SMB, CIFS, SMB2, FUSE, Ceph, AFS (two), 9P, GFS2, OCFS2,
// Lustre, GPFS, BeeGFS, PanFS and Weka.
var sharedFileSystems = []uint32{
	0x6969, 0x517b, 0xff534d42, 0xfe534d42, 0x65735546, 0x00c36400, 0x5346414f, 0x6b414653, 0x01021997, 0x01161970, 0x7461636f,
	0x0bd00bd0, 0x47504653, 0x19830326, 0xaad7aaea, 0x18031977,
}

func isOnSharedFileSystem(dir string) bool {
	var stat unix.Statfs_t
	err := unix.Statfs(dir, &stat)
	return err == nil && slices.Contains(sharedFileSystems, uint32(stat.Type)) //nolint:gosec // every type has 32 bits
}

// keepOtherHostsOut does so until release is called. It fails if another host is using the folder.
func keepOtherHostsOut(dir string) (release func(), err error) {
	if !isOnSharedFileSystem(dir) {
		return func() {}, nil
	}
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	// The own file comes first, so that two hosts which start at once cannot both miss each other.
	release = announce(dir, host)
	if other := otherHostIn(dir, host); other != "" {
		release()
		const format = "the state folder %s is in use on the host %s, and using it from two hosts would damage it; " +
			"run this command there, or set state_dir to a local folder. If that host has stopped, wait 2 minutes"
		return nil, fmt.Errorf(format, dir, other)
	}
	return release, nil
}

// announce does nothing for a user who may only read the folder.
func announce(dir, host string) (withdraw func()) {
	file, err := os.CreateTemp(dir, presencePrefix+host+".*")
	if err != nil {
		return func() {}
	}
	_ = file.Close() // it is empty
	withdrawn := make(chan struct{})
	done := make(chan struct{})
	go func() {
		defer close(done)
		for {
			select {
			case <-time.After(refreshEvery):
				_ = os.WriteFile(file.Name(), nil, 0o600) // a folder that cannot be written is reported by the next commit
			case <-withdrawn:
				return
			}
		}
	}()
	return func() {
		close(withdrawn)
		<-done
		_ = os.Remove(file.Name()) // otherwise it runs out
	}
}

// otherHostIn is empty if no other host has used the folder lately. It removes the files that killed processes left.
func otherHostIn(dir, thisHost string) (other string) {
	files, _ := os.ReadDir(dir) // opening the database says what is wrong with the folder
	for _, file := range files {
		name, isPresence := strings.CutPrefix(file.Name(), presencePrefix)
		if !isPresence {
			continue
		}
		host := strings.TrimSuffix(name, filepath.Ext(name))
		info, err := file.Info()
		switch {
		case err != nil:
		case time.Since(info.ModTime()) > presenceLasts:
			_ = os.Remove(filepath.Join(dir, file.Name()))
		case host != thisHost:
			other = host
		}
	}
	return other
}
