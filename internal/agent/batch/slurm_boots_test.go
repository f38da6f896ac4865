package batch

import (
	"slices"
	"testing"
	"time"
)

func TestOnlyTheBootsOfTheLastDayAreGiven(t *testing.T) {
	const listing = `NodeName=c1 Arch=x86_64 State=IDLE BootTime=1798761000 SlurmdStartTime=1798761020
NodeName=c2 Arch=x86_64 State=IDLE BootTime=1798760990 SlurmdStartTime=1798761020
NodeName=c3 State=DOWN* BootTime=None SlurmdStartTime=None
NodeName=c4 Arch=x86_64 State=IDLE BootTime=1790000000 SlurmdStartTime=1798761020
`
	got := parseBoots(listing, time.Unix(1798761600, 0))
	if want := []Boot{{Nodes: "c[1-2]", Ago: 11 * time.Minute}}; !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestOnlyANodeThatWouldElseBeIdleIsPlanned(t *testing.T) {
	for native, want := range map[string]bool{
		"planned": true, "idle+planned": true, "plnd": true,
		"idle": false, "mixed+planned": false, "idle+drain+planned": false, "idle+reserved+planned": false,
	} {
		if isPlanned(native) != want {
			t.Errorf("%s: want %v", native, want)
		}
	}
}
