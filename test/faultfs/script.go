package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// With the fault "scripted", these files in a folder of the backing folder apply to it and to all below it:
//
//	.errno   the number of the error with which creating a file fails
//	.statfs  the bytes in all, the free bytes, the files in all and the free files that statfs gives
//
// These apply only to the folder itself, or to the link of that name in it:
//
//	.xattr.NAME  the value of an extended attribute
//	.wake.NAME   a shell script that is run before the link is read, as an automounter would

// nearest returns the text of the nearest file of that name, in the node or above it.
func (n *node) nearest(name string) (text string, isThere bool) {
	for folder := n.Path(n.Root()); fault == "scripted"; folder = filepath.Dir(folder) {
		content, err := os.ReadFile(filepath.Join(backing, folder, name))
		if err == nil || folder == "." {
			return string(content), err == nil
		}
	}
	return "", false
}

func (n *node) scriptedErrno() (errno syscall.Errno) {
	text, _ := n.nearest(".errno")
	_, _ = fmt.Sscan(text, &errno) // without a number there is no error
	return errno
}

func (n *node) Statfs(ctx context.Context, out *fuse.StatfsOut) syscall.Errno {
	text, isScripted := n.nearest(".statfs")
	if !isScripted {
		return n.LoopbackNode.Statfs(ctx, out)
	}
	out.Bsize = 1
	_, err := fmt.Sscan(text, &out.Blocks, &out.Bavail, &out.Files, &out.Ffree)
	if err != nil {
		return syscall.EINVAL
	}
	return 0
}

func (n *node) Getxattr(_ context.Context, name string, buffer []byte) (uint32, syscall.Errno) {
	value, err := os.ReadFile(filepath.Join(backing, n.Path(n.Root()), ".xattr."+name))
	if err != nil {
		return 0, syscall.ENODATA
	}
	return uint32(copy(buffer, strings.TrimSpace(string(value)))), 0
}

func (n *node) Readlink(ctx context.Context) ([]byte, syscall.Errno) {
	folder, name := filepath.Split(n.Path(n.Root()))
	_ = exec.Command("/bin/sh", filepath.Join(backing, folder, ".wake."+name)).Run() // most links have no script
	return n.LoopbackNode.Readlink(ctx)
}
