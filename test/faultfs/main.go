// Command faultfs mounts a folder through FUSE with one fault, for the lab's tests.
//
//	faultfs flip|quota|slow-metadata|thrash BACKING MOUNTPOINT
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
	fault, backing = os.Args[1], os.Args[2]
	root, err := fs.NewLoopbackRoot(backing)
	if err != nil {
		log.Fatal(err)
	}
	loopback, _ := root.(*fs.LoopbackNode)
	server, err := fs.Mount(os.Args[3], &node{loopback}, &fs.Options{MountOptions: fuse.MountOptions{AllowOther: true, DirectMount: true}})
	if err != nil {
		log.Fatal(err)
	}
	server.Wait()
}

type node struct{ *fs.LoopbackNode }

func (*node) WrapChild(_ context.Context, child fs.InodeEmbedder) fs.InodeEmbedder {
	loopback, _ := child.(*fs.LoopbackNode)
	return &node{loopback}
}

func (n *node) Create(ctx context.Context, name string, flags, mode uint32, out *fuse.EntryOut) (*fs.Inode, fs.FileHandle, uint32, syscall.Errno) {
	if fault == "slow-metadata" {
		time.Sleep(6 * time.Second)
	}
	inode, handle, _, errno := n.LoopbackNode.Create(ctx, name, flags, mode, out)
	return inode, wrap(handle), fuse.FOPEN_DIRECT_IO, errno
}

func (n *node) Open(ctx context.Context, flags uint32) (fs.FileHandle, uint32, syscall.Errno) {
	handle, _, errno := n.LoopbackNode.Open(ctx, flags&unix.O_ACCMODE)
	return wrap(handle), fuse.FOPEN_DIRECT_IO, errno
}

// plainFile hides the handle's other methods, by which the kernel would go around this program.
type plainFile interface {
	fs.FileReader
	fs.FileWriter
	fs.FileFsyncer
	fs.FileReleaser
}

type file struct{ plainFile }

func wrap(handle fs.FileHandle) *file {
	plain, _ := handle.(plainFile)
	return &file{plain}
}

func (f *file) Read(ctx context.Context, buffer []byte, offset int64) (fuse.ReadResult, syscall.Errno) {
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

func (f *file) Write(ctx context.Context, data []byte, offset int64) (uint32, syscall.Errno) {
	switch fault {
	case "quota":
		return 0, syscall.EDQUOT
	case "thrash": // each write takes longer with the cube of the number of files, which is that of writers
		files, _ := filepath.Glob(backing + "/*/.hpcanary-*")
		time.Sleep(time.Duration(len(files)*len(files)*len(files)) * 5 * time.Millisecond)
	}
	return f.plainFile.Write(ctx, data, offset)
}
