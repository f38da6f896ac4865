package agent

import "regexp"

// NeedsRoom is the cause and the fix for an agent of which LackedRoom is true.
const NeedsRoom = "its limits leave it no room to start; it needs 1 GB of address space (ulimit -v, h_vmem or pvmem) and a few threads"

var crashAtStart = regexp.MustCompile(`runtime\.(schedinit|newosproc)|failed to (reserve page summary|create new OS thread)`)

// LackedRoom reports whether the text is what Go prints when a resource limit keeps a program from starting.
func LackedRoom(printed string) bool { return crashAtStart.MatchString(printed) }
