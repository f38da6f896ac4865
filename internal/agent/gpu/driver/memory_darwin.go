package driver

// Clusters run Linux. This only lets the programs be installed together on a Mac.
func preferMemoryNear(string) (undo func()) { return func() {} }
