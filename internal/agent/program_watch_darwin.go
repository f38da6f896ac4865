package agent

import "os"

// watchOpenings only lets the demo run on a Mac.
func watchOpenings(string) *os.File { return nil }
