package driver

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// preferMemoryNear has this thread take memory from the GPU's own socket, until undo is called.
// Otherwise a copy's rate would depend on which CPU the job happened to get.
func preferMemoryNear(bus string) (undo func()) {
	text, _ := os.ReadFile("/sys/bus/pci/devices/" + bus + "/numa_node") // without it there is one socket
	var node int
	if _, err := fmt.Sscan(string(text), &node); err != nil || node < 0 {
		return func() {}
	}
	var nodes unix.CPUSet
	nodes.Set(node)
	_ = unix.SetMemPolicy(unix.MPOL_PREFERRED, &nodes) // a job may be kept from that socket
	return func() { _ = unix.SetMemPolicy(unix.MPOL_DEFAULT, &unix.CPUSet{}) }
}
