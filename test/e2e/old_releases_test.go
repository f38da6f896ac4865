package e2e

import (
	"path/filepath"
	"testing"

	"hpcanary/test/harness"
)

func TestEachReleasesPromisesAreKept(t *testing.T) {
	readings, _ := filepath.Glob(harness.InCheckout(harness.Releases) + "/*/readings.json")
	if len(readings) == 0 {
		t.Fatal("there is no specimen in " + harness.Releases)
	}
	for _, path := range readings {
		specimen := filepath.Dir(path)
		t.Run(filepath.Base(specimen), func(t *testing.T) { harness.ExpectSpecimenReadable(t, specimen) })
	}
}
