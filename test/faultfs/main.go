// Command faultfs mounts a folder through FUSE with one fault, for the lab's tests.
//
//	faultfs FAULT BACKING MOUNTPOINT
//
// The faults are:
//
//	flip           one bit of each file reads back wrong
//	quota          each write fails with EDQUOT
//	scripted       the files of script.go say what each folder refuses, and what limits it shows
//	slow-metadata  creating a file takes six seconds
//	thrash         writes get far slower as writers are added
package main

import (
	"context"
	"log"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

var fault, backing string

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: faultfs FAULT BACKING MOUNTPOINT")
	}
	fault = os.Args[1]
	backing = os.Args[2]
	mountPoint := os.Args[3]

	root, err := fs.NewLoopbackRoot(backing)
	if err != nil {
		log.Fatal(err)
	}
	loopback, _ := root.(*fs.LoopbackNode)
	options := &fs.Options{MountOptions: fuse.MountOptions{AllowOther: true, DirectMount: true}}
	server, err := fs.Mount(mountPoint, &node{loopback}, options)
	if err != nil {
		log.Fatal(err)
	}
	server.Wait()
}

// node is a file or folder of the backing folder. What it opens has the fault.
type node struct{ *fs.LoopbackNode }

func (*node) WrapChild(_ context.Context, child fs.InodeEmbedder) fs.InodeEmbedder {
	loopback, _ := child.(*fs.LoopbackNode)
	return &node{loopback}
}

func (n *node) Create(
	ctx context.Context, name string, flags, mode uint32, out *fuse.EntryOut,
) (*fs.Inode, fs.FileHandle, uint32, syscall.Errno) {
	if fault == "slow-metadata" {
		time.Sleep(6 * time.Second)
	}
	if errno := n.scriptedErrno(); errno != 0 {
		return nil, nil, 0, errno
	}
	inode, handle, _, errno := n.LoopbackNode.Create(ctx, name, flags, mode, out)
	return inode, withFault(handle), fuse.FOPEN_DIRECT_IO, errno
}

func (n *node) Open(ctx context.Context, flags uint32) (fs.FileHandle, uint32, syscall.Errno) {
	handle, _, errno := n.LoopbackNode.Open(ctx, flags&unix.O_ACCMODE)
	return withFault(handle), fuse.FOPEN_DIRECT_IO, errno
}

// plainFile hides the handle's other methods, by which the kernel would go around this program.
type plainFile interface {
	fs.FileReader
	fs.FileWriter
	fs.FileFsyncer
	fs.FileReleaser
}

type faultyFile struct{ plainFile }

func withFault(handle fs.FileHandle) *faultyFile {
	plain, _ := handle.(plainFile)
	return &faultyFile{plain}
}

func (f *faultyFile) Read(ctx context.Context, buffer []byte, offset int64) (fuse.ReadResult, syscall.Errno) {
	result, errno := f.plainFile.Read(ctx, buffer, offset)
	if errno != 0 {
		return nil, errno
	}
	data, _ := result.Bytes(buffer)
	if fault == "flip" && offset == 0 && len(data) > 0 {
		data[len(data)/2] ^= 1
	}
	return fuse.ReadResultData(data), 0
}

func (f *faultyFile) Write(ctx context.Context, data []byte, offset int64) (uint32, syscall.Errno) {
	switch fault {
	case "quota":
		return 0, syscall.EDQUOT
	case "thrash":
		// Each writer has one file, and a write takes longer with the cube of their number.
		files, _ := filepath.Glob(backing + "/*/.hpcanary-*")
		writers := len(files)
		time.Sleep(time.Duration(writers*writers*writers) * 5 * time.Millisecond)
	}
	return f.plainFile.Write(ctx, data, offset)
}
