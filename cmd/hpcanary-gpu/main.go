// Command hpcanary-gpu runs hpcanary's kernels on a node's GPUs. The agent starts it, and looks for it beside itself.
//
// It is a program of its own because it loads the driver's library, which a static binary cannot, and which may crash or hang.
package main

import (
	"fmt"
	"os"

	"golang.org/x/term"

	"hpcanary/internal/agent/gpu/driver"
	"hpcanary/internal/agent/gpu/kernel"
)

func main() {
	if len(os.Args) > 1 || term.IsTerminal(int(os.Stdin.Fd())) {
		fmt.Fprintln(os.Stderr, "hpcanary starts this program for a check of the kind gpu. Keep the two in one folder, and run hpcanary.")
		os.Exit(2)
	}
	if err := kernel.Serve(os.Stdin, os.Stdout, driver.Find); err != nil {
		fmt.Fprintln(os.Stderr, "hpcanary-gpu:", err)
		os.Exit(1)
	}
}
