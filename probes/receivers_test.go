package probes_test

// The manual's examples have alerts, whose keys package alert reads.
