package process

import (
	"os/exec"
	"strconv"
	"syscall"
)

// endWithUs has a process group killed if this process dies before it calls release, even by SIGKILL.
// A shell waits for the end of a pipe that only this process holds open.
func endWithUs(group int) (release func()) {
	watcher := exec.Command("/bin/sh", "-c", `read -r _; kill -9 "-$1"`, "hpcanary-watcher", strconv.Itoa(group))
	watcher.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	_, err := watcher.StdinPipe() // Wait closes it
	if err == nil {
		err = watcher.Start()
	}
	if err != nil {
		return func() {} // the command matters more than its watcher
	}
	return func() {
		_ = watcher.Process.Kill()
		_ = watcher.Wait() // it says only that it was killed
	}
}
