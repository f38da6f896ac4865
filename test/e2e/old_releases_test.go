package e2e

import (
	"path/filepath"
	"testing"

	"hpcanary/test/harness"
)

func TestEachReleasesPromisesAreKept(t *testing.T) {
	specimens, _ := filepath.Glob(harness.Releases + "/*/readings.json")
	if len(specimens) == 0 {
		t.Fatal("there is no specimen in " + harness.Releases)
	}
	for _, specimen := range specimens {
		t.Run(filepath.Base(filepath.Dir(specimen)), func(t *testing.T) { harness.ExpectSpecimenReadable(t, filepath.Dir(specimen)) })
	}
}
