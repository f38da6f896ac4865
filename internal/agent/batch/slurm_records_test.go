package batch

import (
	"fmt"
	"slices"
	"testing"

	"hpcanary/internal/lib/ledger"
)

var firstMinutes = ledger.Query{Span: ledger.Span{From: 1800000000, To: 1800000120}, Salt: "salt"}

func TestEachRunThatEndedInTheHourIsReadOnce(t *testing.T) {
	const listing = `Welcome to the site
7|500|NODE_FAIL|1799990000|1799990000|1800000030|n[1-2]|n2
7|500|RUNNING|1800000030|1800000060|Unknown|n[3-4]|
8|501|CANCELLED by 501|1800000000|None|1800000010|None assigned|
9|501|CANCELLED by 0|1800000000|1800000000|1800000060|n1|
10|42|COMPLETED|1800000000|1800000000|1800000060|n5|
11|501|COMPLETED|1799990000|1799990000|1799999999|n6|
12|501|FAILED|1800000000|1800000110|1800000120|n6|
13|501|RESIZING|1800000000|1800000000|1800000010|n7|
`
	reading, err := parseSacct(listing, firstMinutes, "42")
	var got []string
	for _, job := range reading.Jobs {
		got = append(got, fmt.Sprint(job.ID, " ", job.State, " ", job.Width, job.FailedNode))
	}
	if err != nil || !slices.Equal(got, []string{"7 node_fail 2n2", "9 cancelled 1"}) || reading.Jobs[0].User == "500" {
		t.Errorf("got %q, %v", got, err)
	}
	if !slices.Equal(reading.UsersBusy, []int64{100, 130}) || !slices.Equal(reading.Busy, []int64{160, 130}) {
		t.Errorf("the nodes were busy for %v and %v", reading.UsersBusy, reading.Busy)
	}
	for _, row := range []string{"7|500|FAILED|2027-01-01T00:00:00|2027-01-01T00:00:00|2027-01-01T00:00:01|n1", "7|500|FAILED|1"} {
		if _, err := parseSacct(row, firstMinutes, "42"); err == nil {
			t.Errorf("%q was read", row)
		}
	}
}

func TestEventsGiveTheNodesAndTheirDrains(t *testing.T) {
	const listing = `|1799000000|Unknown||n[1-4]|Cluster Registered TRES
n1|1799990000|Unknown|DRAIN||psu | ticket 7
and a second line
n2|1799990000|Unknown|DRAIN||psu | ticket 7
n3|1800000010|1800000020|IDLE~||Powered down after SuspendTimeout
n4|1800000010|1800000020|MAINT||
`
	nodes, drains := parseEvents(listing, firstMinutes.Span)
	want := []ledger.Drain{
		{Nodes: "n[1-2]", Span: ledger.Span{From: 1799990000, To: 1800000120}, State: "drained", Reason: "psu | ticket 7"},
		{Nodes: "n4", Span: ledger.Span{From: 1800000010, To: 1800000020}, State: "maintenance", IsPlanned: true},
	}
	if nodes != "n[1-4]" || !slices.Equal(drains, want) {
		t.Errorf("got %s and %+v", nodes, drains)
	}
}
